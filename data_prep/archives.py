"""Unpacks zip and tar archives. Only regular files are written, and only inside the target."""

import re
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO

from data_prep.errors import DataError
from data_prep.job import parsing

SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
MAX_MEMBERS = 5_000_000
MAX_EXPANSION = 500
"""Unpacked over packed size. Images stay far below it; deflated zeros reach 1,000."""
ALWAYS_ALLOWED_BYTES = 1 << 28
ZIP_UTF8_FLAG = 1 << 11

Member = tuple[str, int, IO[bytes]]


def unpack(archive: Path, shown: str, target: Path, progress: Callable[[int, int], None]) -> None:
    """`shown` is the archive's name in messages. Progress counts the archive's bytes."""
    packed_bytes = archive.stat().st_size
    allowed_bytes = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_bytes)
    with archive.open("rb") as file:
        for count, (name, num_bytes, content) in enumerate(_members(file, shown)):
            allowed_bytes -= num_bytes
            if allowed_bytes < 0 or count >= MAX_MEMBERS:
                raise DataError(
                    f"{shown} unpacks to over {MAX_EXPANSION} times its size, or to over "
                    f"{MAX_MEMBERS:,} files. If you trust it, unpack it and pass the folder."
                )
            _copy(content, target / _relative(name, shown), shown)
            if count % 256 == 0:
                progress(min(file.tell(), packed_bytes), packed_bytes)
    progress(packed_bytes, packed_bytes)


def _members(file: IO[bytes], shown: str) -> Iterator[Member]:
    with parsing(shown, "an archive"):
        is_zip = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
        file.seek(0)
        yield from _zip_members(file, shown) if is_zip else _tar_members(file, shown)


def _zip_members(file: IO[bytes], shown: str) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            if stat.S_ISLNK(info.external_attr >> 16):
                raise _link_error(shown, info.filename)
            name = _zip_name(info).replace("\\", "/")  # as PowerShell writes them
            if not name.endswith("/"):
                with archive.open(info) as content:
                    yield name, info.file_size, content


def _zip_name(info: zipfile.ZipInfo) -> str:
    """The Finder and Linux's zip write UTF-8 without its flag, and Python then assumes cp437."""
    if not info.flag_bits & ZIP_UTF8_FLAG:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _tar_members(file: IO[bytes], shown: str) -> Iterator[Member]:
    if not tarfile.is_tarfile(file):
        raise ValueError("it is neither a zip nor a tar file")
    with tarfile.open(fileobj=file) as archive:
        for info in archive:
            if not (info.isfile() or info.issym() or info.islnk()):
                continue
            try:
                content = archive.extractfile(info)  # a link reads as the member that it names
            except KeyError:
                raise _link_error(shown, info.name) from None
            if content is not None:
                num_bytes = info.size if info.isfile() else content.seek(0, 2)
                content.seek(0)
                yield info.name, num_bytes, content


def _relative(name: str, shown: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise DataError(
            f"{shown} holds {name}, which would land outside its folder. "
            "Pack the images again, with relative paths."
        )
    return path


def _link_error(shown: str, name: str) -> DataError:
    return DataError(f"{shown} holds the link {name}. Pack the files themselves, not links.")


def _copy(content: IO[bytes], path: Path, shown: str) -> None:
    with parsing(shown, "an archive"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
