"""Temporary folders that a later process clears away if their owner is killed."""

import fcntl
import os
import platform
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK = "in-use"


def _prefix() -> str:
    """With the host in it, since a lock may not reach another host that mounts the folder.

    It is short, since Ray keeps sockets below it.
    """
    return f"tradeoff-{zlib.crc32(platform.node().encode()):08x}-"


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """An empty folder in `parent`, by default the system's temporary folder."""
    clear_stale(parent)
    outer = Path(tempfile.mkdtemp(prefix=_prefix(), dir=parent))
    try:
        with (outer / "new").open("w") as lock:  # The kernel drops the lock if we die.
            with suppress(OSError):  # On a file system with no locks, nobody clears the folder.
                fcntl.flock(lock, fcntl.LOCK_EX)
                (outer / "new").rename(outer / LOCK)
            (outer / "files").mkdir()
            yield outer / "files"
    finally:
        shutil.rmtree(outer, ignore_errors=True)


def clear_stale(parent: Path | None = None) -> None:
    for outer in (parent or Path(tempfile.gettempdir())).glob(f"{_prefix()}*"):
        with suppress(OSError):
            if outer.lstat().st_uid == os.getuid():
                with (outer / LOCK).open("r+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(outer)
