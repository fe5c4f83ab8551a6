"""Writing a file so that it appears whole, or leaves what was there untouched."""

import ctypes
import os
import shutil
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import pyarrow.fs as pafs

COPY_BYTES = 40 * 2**20  # Four of Arrow's parts, which it sends side by side.
PIECE_BYTES = 2000 * COPY_BYTES
"""The most in one object. S3 takes 10,000 parts, and Arrow's are always 10 MiB."""
PARTIAL = ".partial"


def write_file(source: IO[bytes], path: str) -> None:
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as stream:
            shutil.copyfileobj(source, stream)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def piece(path: str, number: int) -> str:
    """A file over PIECE_BYTES is several objects. Each but the last is exactly that long."""
    return f"{path}.piece-{number}" if number else path


def pieces(path: str, size_of: Callable[[str], int | None]) -> dict[str, int]:
    """The objects that hold a file, with their sizes. None do if there is no such file."""
    found: dict[str, int] = {}
    while (size := size_of(name := piece(path, len(found)))) is not None:
        found[name] = size
        if size != PIECE_BYTES:
            break
    return found


def write_object(source: IO[bytes], fs: pafs.FileSystem, path: str) -> None:
    """In a thread, where Ctrl-C cannot fall between opening the stream and guarding it."""
    cancelled, size = threading.Event(), source.seek(0, os.SEEK_END)
    with ThreadPoolExecutor(1, "upload") as thread:
        try:
            for number in reversed(range(size // PIECE_BYTES + 1)):  # The first makes it exist.
                source.seek(number * PIECE_BYTES)
                thread.submit(_send, source, fs, piece(path, number), cancelled).result()
        finally:
            cancelled.set()


def _send(source: IO[bytes], fs: pafs.FileSystem, path: str, cancelled: threading.Event) -> None:
    stream = fs.open_output_stream(path, compression=None)
    end = source.tell() + PIECE_BYTES
    try:
        while block := source.read(min(COPY_BYTES, end - source.tell())):
            if cancelled.is_set():
                raise InterruptedError
            stream.write(block)
            stream.flush()  # Or Arrow would queue the whole file in memory.
    except BaseException:
        # PyArrow cannot abort an upload, and closing or collecting the stream would replace the
        # object with what has been sent. So this reference is never given back.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(stream))
        raise
    stream.close()
