"""A folder or a URI as a set of files that appear whole or not at all."""

import hashlib
import io
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import quote

import pyarrow.fs as pafs

from data_prep.manifest import File
from tradeoff.errors import DamagedError, InputError, StoreError
from tradeoff.store.credentials import redact, refuse_credentials
from tradeoff.store.outages import NO_RETRY, Retry
from tradeoff.store.writing import COPY_BYTES, pieces, write_file, write_object

T = TypeVar("T")
ONE_REQUEST = "allow_delayed_open=true"  # Without it, even an empty file is a multipart upload.


def unique_name() -> str:
    """Sorts by time, and differs between writers."""
    return f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}"


class Files:
    def __init__(self, location: str, retry: Retry = NO_RETRY) -> None:
        self.retry = retry
        self.fs: pafs.FileSystem
        if "://" in location:
            self.fs, root = _open_uri(location, retry)
        else:
            self.fs, root = pafs.LocalFileSystem(), str(Path(location).expanduser().resolve())
        self.root = root.rstrip("/")
        self.is_folder = isinstance(self.fs, pafs.LocalFileSystem)
        self.location = self.root if self.is_folder else location

    @contextmanager
    def waiting(self, retry: Retry) -> Iterator[None]:
        before, self.retry = self.retry, retry
        try:
            yield
        finally:
            self.retry = before

    def path(self, name: str) -> str:
        """As `self.fs` names it."""
        return f"{self.root}/{name}"

    def uri(self, name: str) -> str:
        """As a user would type it."""
        if self.is_folder:
            return self.path(name)
        base, _, query = self.location.partition("?")
        return f"{base.rstrip('/')}/{quote(name, '/+@')}" + (f"?{query}" if query else "")

    def size(self, name: str) -> int | None:
        """None when there is no such file."""
        found = self._request("read", name, self._pieces)
        return sum(found.values()) if found else None

    def names(self, folder: str, recursive: bool = False) -> list[str]:
        """What a folder holds, sorted, relative to it. If recursive, only the files."""
        return list(self.sizes(folder, recursive))

    def sizes(self, folder: str, recursive: bool = False) -> dict[str, int]:
        """As `names`, with each file's bytes."""
        base = self.path(folder).rstrip("/")
        selector = pafs.FileSelector(base, True, recursive)
        found = self._request("list", folder, lambda _: self.fs.get_file_info(selector))
        return dict(
            sorted(
                (info.path[len(base) + 1 :], info.size or 0)
                for info in found
                if (info.is_file or not recursive)
                and not info.base_name.startswith(".")  # Unfinished writes, and Finder's files.
            )
        )

    def sizer(self, folder: str) -> Callable[[str], int | None]:
        """A `size` for many names below the folder. An object store is listed once for them all."""
        if self.is_folder:
            return lambda name: self._request("read", name, _file_size)
        listed = {f"{folder}/{name}": size for name, size in self.sizes(folder, True).items()}
        return lambda name: sum(pieces(name, listed.get).values()) if name in listed else None

    def read(self, name: str, num_bytes: int | None = None) -> bytes:
        """All of it, or its start. Raises FileNotFoundError when there is no such file."""

        def read(path: str) -> bytes:
            with self._open(path) as stream:
                return stream.read() if num_bytes is None else stream.read(num_bytes)

        return self._request("read", name, read)

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError:
            raise DamagedError(f"{self.uri(name)} is damaged. Delete it and run again.") from None

    def read_checked(self, name: str, expected: File, remedy: str) -> bytes:
        with suppress(FileNotFoundError):
            data = self.read(name)
            if hashlib.sha256(data).hexdigest() == expected.sha256:
                return data
        raise DamagedError(f"{self.uri(name)} is missing or damaged. {remedy}")

    def write(self, name: str, data: bytes) -> None:
        self._write(io.BytesIO(data), name)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=1, allow_nan=False).encode())

    def upload(self, source: Path, name: str) -> None:
        with source.open("rb") as stream:
            self._write(stream, name)

    def download(self, name: str, target: Path) -> None:
        def copy(path: str) -> None:
            with target.open("wb") as out:
                for part in self._pieces(path) or [path]:
                    with self._open(part) as stream:
                        shutil.copyfileobj(stream, out, COPY_BYTES)

        self._request("copy", name, copy, to=f" to {target.parent}")

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._request("delete", name, self.fs.delete_file)

    def delete_folder(self, name: str) -> None:
        """Only tidies, so a failure is no error."""
        with suppress(OSError):
            self.fs.delete_dir(self.path(name))

    def _pieces(self, path: str) -> dict[str, int]:
        return pieces(path, lambda part: self.fs.get_file_info(part).size)

    def _open(self, path: str) -> IO[bytes]:
        """Not Arrow's input stream, which reads a whole object in requests of 256 KiB."""
        return open(path, "rb") if self.is_folder else self.fs.open_input_file(path)  # noqa: PTH123

    def _write(self, source: IO[bytes], name: str) -> None:
        def write(path: str) -> None:
            source.seek(0)
            write_file(source, path) if self.is_folder else write_object(source, self.fs, path)

        self._request("write", name, write)

    def _request(self, verb: str, name: str, action: Callable[[str], T], to: str = "") -> T:
        """`action` takes the path, and must be safe to repeat."""
        path = self.path(name)
        try:
            return action(path) if self.is_folder else self.retry(lambda: action(path))
        except OSError as error:
            if verb != "write" and isinstance(error, FileNotFoundError):
                raise
            raise StoreError(
                f"Cannot {verb} {self.uri(name)}{to}: {redact(str(error.strerror or error))}. "
                "Check the free space, the permissions and the connection, then run again."
            ) from error


def _file_size(path: str) -> int | None:
    try:
        return os.stat(path).st_size  # noqa: PTH116 (a Path takes longer to make than this call)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _open_uri(location: str, retry: Retry) -> tuple[pafs.FileSystem, str]:
    refuse_credentials(location)
    uri = location
    if location.startswith("s3://"):
        uri = f"{location.rstrip('?&')}{'&' if '?' in location.rstrip('?') else '?'}{ONE_REQUEST}"
    try:
        return retry(lambda: pafs.FileSystem.from_uri(uri))  # It may ask for the region.
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot open the store {location}: {error}. "
            "Give a folder, or a URI such as s3://bucket/path."
        ) from None
