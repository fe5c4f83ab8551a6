"""Checked local paths for files in the store, through a cache that a node's trials share."""

import fcntl
import os
import platform
import shutil
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from data_prep.manifest import File
from tradeoff.errors import DamagedError, InputError, StoreError
from tradeoff.store.files import Files

FILES = "files"
DEFAULT_LIMIT_GB = 20
KEPT_FREE_BYTES = 2**30
"""For checkpoints, compiled kernels and whatever else shares the disk."""


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tradeoff"
    return Path(os.environ.get("TRADEOFF_CACHE") or default).expanduser()


def share_compile_cache() -> Path:
    """Keeps compiled steps for later trials and runs, unless the user has named another folder.

    Inductor's default is a temporary folder that torch may already have put in the variable.
    """
    if "torchinductor_" in os.environ.get("TORCHINDUCTOR_CACHE_DIR", "torchinductor_"):
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache_root() / "inductor")
    return Path(os.environ["TORCHINDUCTOR_CACHE_DIR"])


def limit_bytes() -> float:
    text = os.environ.get("TRADEOFF_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"TRADEOFF_CACHE_GB is `{text}`. Set it to a number, such as 20.")


@lru_cache(maxsize=256)
def _sha256(path: Path, *identity: int) -> str:
    return File.of(path).sha256


def _is_whole(path: Path, expected: File) -> bool:
    """A process hashes a file once, unless it changes."""
    try:
        stat = path.stat()
        identity = stat.st_ino, stat.st_mtime_ns
        return stat.st_size == expected.num_bytes and _sha256(path, *identity) == expected.sha256
    except FileNotFoundError:
        return False


class Cache:
    """While it is entered, no process evicts a file that it has handed out.

    A folder store is read in place, unless `shared_folder` says that it may be across a network.
    """

    def __init__(self, files: Files, shared_folder: bool = False) -> None:
        self.files, self.shared_folder = files, shared_folder
        self.folder = cache_root() / FILES
        self._pins, self._used = ExitStack(), False

    def fetch(self, folder: str, file: File, remedy: str) -> Path:
        name = f"{folder}/{file.name}"
        try:
            found = (self._in_place if self._read_in_place() else self._cached)(name, file)
        except OSError as error:
            raise StoreError(
                f"Cannot use {error.filename or self.folder}: {error.strerror or error}. Check the "
                "free space and the permissions, or set TRADEOFF_CACHE to another folder."
            ) from error
        if not found:
            raise DamagedError(f"{self.files.uri(name)} is missing or damaged. {remedy}")
        return found

    def __enter__(self) -> "Cache":
        return self

    def __exit__(self, *_: object) -> None:
        self._pins.close()
        if self._used:  # Files in use may have taken the cache over its limit.
            with suppress(OSError):
                _evict(self.folder, limit_bytes())

    def _in_place(self, name: str, file: File) -> Path | None:
        path = Path(self.files.path(name))
        return path if _is_whole(path, file) else None

    def _cached(self, name: str, file: File) -> Path | None:
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{file.sha256}.data"
        with FileLock(path.with_suffix(".lock")):
            self._pin(path)
            return path if _is_whole(path, file) or self._copy(name, path, file) else None

    def _read_in_place(self) -> bool:
        if not (self.files.is_folder and self.shared_folder):
            return self.files.is_folder
        self.folder.mkdir(parents=True, exist_ok=True)
        return Path(self.files.root).stat().st_dev == self.folder.stat().st_dev

    def _copy(self, name: str, path: Path, file: File) -> bool:
        _evict(self.folder, limit_bytes() - file.num_bytes, file.num_bytes + KEPT_FREE_BYTES)
        if (free := shutil.disk_usage(self.folder).free) < file.num_bytes:
            raise StoreError(
                f"{self.files.uri(name)} takes {file.num_bytes / 1e6:,.1f} MB, and "
                f"{platform.node()} has {free / 1e6:,.1f} MB free in {self.folder}. Make room, or "
                "set TRADEOFF_CACHE to a larger disk."
            )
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
        pin, self._used = self._pins.enter_context(path.with_suffix(".pin").open("a")), True
        fcntl.flock(pin, fcntl.LOCK_SH)
        os.utime(pin.fileno())


def make_room() -> None:
    """Evicts the files that are not in use, if their disk is nearly full."""
    folder = cache_root() / FILES
    if folder.exists() and shutil.disk_usage(folder).free < KEPT_FREE_BYTES:
        _evict(folder, limit_bytes(), KEPT_FREE_BYTES)


def _evict(folder: Path, room: float, free: float = 0) -> None:
    """Deletes files until the cache holds `room` bytes at most, and the disk has `free` free.

    The least recently used go first. Files in use stay, even over the limit.
    """
    with FileLock(folder / "evict.lock"):
        sizes = {}
        for path in [*folder.glob("*.data"), *folder.glob("*.partial")]:
            with suppress(FileNotFoundError):
                sizes[path] = path.with_suffix(".pin").stat().st_mtime, path.stat().st_size
        total = sum(size for _, size in sizes.values())
        for path in sorted(sizes, key=sizes.__getitem__):
            if total <= room and shutil.disk_usage(folder).free >= free:
                return
            with path.with_suffix(".pin").open("a") as pin, suppress(BlockingIOError):
                fcntl.flock(pin, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink(missing_ok=True)
                total -= sizes[path][1]
