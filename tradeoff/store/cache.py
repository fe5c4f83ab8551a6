"""Checked local paths for files in the store, through a cache that a node's trials share."""

import fcntl
import os
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from data_prep.manifest import File
from tradeoff.errors import InputError, StoreError
from tradeoff.store.files import Files
from tradeoff.store.keys import describe_file

DEFAULT_LIMIT_GB = 20


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tradeoff"
    return Path(os.environ.get("TRADEOFF_CACHE") or default).expanduser()


def limit_bytes() -> float:
    text = os.environ.get("TRADEOFF_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(
            f"TRADEOFF_CACHE_GB is `{text}`. Set it to a number, such as 20."
        ) from None


@lru_cache(maxsize=256)
def _sha256(path: Path, *identity: int) -> str:
    return describe_file(path).sha256


def _is_whole(path: Path, expected: File) -> bool:
    """A process hashes a file once, unless it changes."""
    try:
        stat = path.stat()
        identity = stat.st_ino, stat.st_mtime_ns
        return stat.st_size == expected.num_bytes and _sha256(path, *identity) == expected.sha256
    except FileNotFoundError:
        return False


class Cache(ExitStack):
    """While it is entered, no process evicts a file that it has handed out.

    A folder store is read in place, unless `shared_folder` says that it may be across a network.
    """

    def __init__(self, files: Files, shared_folder: bool = False) -> None:
        super().__init__()
        self.files, self.shared_folder = files, shared_folder
        self.folder = cache_root() / "files"

    def fetch(self, folder: str, file: File, remedy: str) -> Path:
        name = f"{folder}/{file.name}"
        damaged = StoreError(f"{self.files.uri(name)} is missing or damaged. {remedy}")
        if self._read_in_place():
            if not _is_whole(path := Path(self.files.path(name)), file):
                raise damaged
            return path
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{file.sha256}.data"
        with FileLock(path.with_suffix(".lock")):
            self._pin(path)
            if not _is_whole(path, file) and not self._copy(name, path, file):
                raise damaged
        return path

    def _read_in_place(self) -> bool:
        if not (self.files.is_folder and self.shared_folder):
            return self.files.is_folder
        self.folder.mkdir(parents=True, exist_ok=True)
        return Path(self.files.root).stat().st_dev == self.folder.stat().st_dev

    def _copy(self, name: str, path: Path, file: File) -> bool:
        self._evict(limit_bytes() - file.num_bytes)
        partial = path.with_suffix(".partial")
        try:
            with suppress(FileNotFoundError):
                self.files.download(name, partial)
            if whole := _is_whole(partial, file):
                partial.replace(path)
            return whole
        finally:
            partial.unlink(missing_ok=True)

    def _pin(self, path: Path) -> None:
        """A shared lock, which the kernel drops if we die. Its file's time records the last use."""
        pin = self.enter_context(path.with_suffix(".pin").open("a"))
        fcntl.flock(pin, fcntl.LOCK_SH)
        os.utime(pin.fileno())

    def _evict(self, room: float) -> None:
        """Least recently used first. Files in use stay, even over the limit."""
        with FileLock(self.folder / "evict.lock"):
            sizes = {}
            for path in [*self.folder.glob("*.data"), *self.folder.glob("*.partial")]:
                with suppress(FileNotFoundError):
                    sizes[path] = path.with_suffix(".pin").stat().st_mtime, path.stat().st_size
            total = sum(size for _, size in sizes.values())
            for path in sorted(sizes, key=sizes.__getitem__):
                if total <= room:
                    return
                with path.with_suffix(".pin").open("a") as pin, suppress(BlockingIOError):
                    fcntl.flock(pin, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink(missing_ok=True)
                    total -= sizes[path][1]
