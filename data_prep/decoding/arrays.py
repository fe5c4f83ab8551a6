"""Arrays of images in npy, npz and HDF5 files or in memory, read a run of rows at a time."""

import math
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import archives
from data_prep.decoding.files import Decoded
from data_prep.decoding.hdf5 import datasets_in, files_of
from data_prep.errors import DataError, MissingPackageError
from data_prep.images.bands import BandsError
from data_prep.images.form import MOST_CHANNELS, Form, channels_lead
from data_prep.images.geometry import MAX_PIXELS
from data_prep.images.scratch import CHUNK_BYTES
from data_prep.images.values import Seen
from data_prep.job import Progress, parsing
from data_prep.tree import Entry, Home

HDF5_SUFFIXES = ("h5", "hdf5")
SUFFIXES = ("npz", "npy", *HDF5_SUFFIXES)


@dataclass(frozen=True)
class Array:
    key: str
    """Its name in its file, or the stem of an npy."""
    shown: str
    shape: tuple[int, ...]
    read: Callable[[Any], np.ndarray]
    """Takes an index. Nothing stays open or mapped, so the process does not grow with the file."""
    rows_a_chunk: int = 1
    """The rows that are compressed together."""

    @classmethod
    def of(cls, key: str, values: np.ndarray) -> "Array":
        return cls(key, key, values.shape, values.__getitem__)

    @property
    def may_be_images(self) -> bool:
        sides = sorted(self.shape[1:])[-2:]
        return len(self.shape) in (3, 4) and min(self.shape) > 0 and sides[0] > MOST_CHANNELS

    def rows(self) -> list[Entry]:
        """Each image as if it were a file in a folder that is named as the array is."""
        if not self.may_be_images or min(self._sides) <= MOST_CHANNELS:
            raise DataError(
                f"The images in {self} have the shape {self.shape}, which does not show where "
                "their channels are. Save [N, H, W] or [N, H, W, 3], at least 5 x 5."
            )
        if math.prod(self._sides) > MAX_PIXELS:
            raise DataError(
                f"The images in {self} are over {MAX_PIXELS:,} pixels. Scale them down."
            )
        home = Home(self.shown, self.shown)
        return [Entry((name,), home, name) for name in map(str, range(self.shape[0]))]

    def images(self, rows: np.ndarray) -> np.ndarray:
        """The values of some rows, which must ascend."""
        is_run = rows[-1] - rows[0] < 4 * len(rows)
        values = (
            self.read(slice(rows[0], rows[-1] + 1))[rows - rows[0]] if is_run else self.read(rows)
        )
        if values.dtype.kind not in "buif":
            raise DataError(f"The images in {self} are {values.dtype}. Save them as uint8.")
        return values

    @property
    def _sides(self) -> tuple[int, ...]:
        return self.shape[2:] if channels_lead(self.shape) else self.shape[1:3]

    def __str__(self) -> str:
        return self.shown


def open_arrays(file: Entry, scratch: Path, progress: Progress) -> list[Array]:
    """All the arrays of a file. An npz is a zip, and is unpacked so that they can be mapped."""
    if file.suffix == "npy":
        return [_npy(file.stem, str(file), file.path)]
    if file.suffix == "npz":
        target = Path(tempfile.mkdtemp(dir=scratch))
        archives.unpack(
            Path(file.path), str(file), target, partial(progress, f"Unpacking {file.name}")
        )
        return [_npy(x.stem, f"{file}/{x.stem}", str(x)) for x in sorted(target.glob("*.npy"))]
    with _hdf5(file) as opened:
        return [
            Array(
                key, f"{file}/{key}", x.shape, partial(_read_hdf5, file, key), (x.chunks or (1,))[0]
            )
            for key, x in datasets_in(opened, file)
        ]


def linked_files(file: Entry) -> set[Path]:
    """The other files from which an HDF5 file takes arrays."""
    if file.suffix not in HDF5_SUFFIXES:
        return set()
    with _hdf5(file) as opened:
        found = {path for _, array in datasets_in(opened, file) for path in files_of(array)}
    return found - {Path(file.path).resolve()}


def decode_rows(
    arrays: Sequence[Array], rows: Sequence[Entry], form: Form
) -> Generator[Decoded, None, None]:
    """As `decode_files`, for what `Array.rows` gives."""
    by_name, start = {array.shown: array for array in arrays}, 0
    for home, entries in groupby(rows, key=lambda entry: entry.home):
        array, index = by_name[home.path], np.array([int(entry.name) for entry in entries])
        step = max(1, CHUNK_BYTES // 8 // max(math.prod(array.shape[1:]), form.size**2))
        # A compressed chunk is unpacked whole, however few of its rows are read.
        block = max(step, min(array.rows_a_chunk, 128 * step))
        ends = np.flatnonzero((np.diff(index // block) != 0) | (np.diff(index) < 0)) + 1
        for values in map(array.images, np.split(index, ends)):
            for first in range(0, len(values), step):
                yield (run := _decode_run(array, values[first : first + step], start, form))
                start += len(run.positions)


def _decode_run(array: Array, values: np.ndarray, start: int, form: Form) -> Decoded:
    seen = Seen()
    try:
        images = form.from_values(values, seen)
    except BandsError as error:
        raise error.of(array) from None
    except ValueError as error:
        raise DataError(f"Cannot read {array}: {error}.") from None
    return Decoded(images, start + np.arange(len(values)), {}, seen)


def _npy(key: str, shown: str, path: str) -> Array:
    def read(index: Any) -> np.ndarray:
        with parsing(shown, "an array of numbers or strings"):
            try:
                return np.load(path, mmap_mode="r", allow_pickle=False)[index]
            except ValueError as error:
                if "Python objects" not in str(error):
                    raise
        raise DataError(
            f"{shown} holds Python objects, and loading them could run code. Save labels with "
            "`.astype(str)`, and images as uint8."
        )

    try:
        return Array(key, shown, read(...).shape, read)
    except DataError:  # It is refused if it is wanted.
        return Array(key, shown, (), read)


@contextmanager
def _hdf5(file: Entry) -> Iterator[Any]:
    try:
        import h5py
    except ImportError:
        raise MissingPackageError(f"Cannot read {file}: HDF5", "h5py") from None
    with parsing(file, "an HDF5 file"), h5py.File(file.path, "r", locking=False) as opened:
        yield opened


def _read_hdf5(file: Entry, key: str, index: Any) -> np.ndarray:
    with _hdf5(file) as opened:
        return np.asarray(opened[key][index])
