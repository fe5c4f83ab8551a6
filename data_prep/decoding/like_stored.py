"""Reads a folder or an array file of new images, in batches, as a data set's were stored."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.decoding import arrays
from data_prep.decoding.collect import Decoder, look_at
from data_prep.decoding.files import decode_files
from data_prep.errors import DataError
from data_prep.images.form import as_squares
from data_prep.images.like_stored import form_for
from data_prep.job import counted, listing
from data_prep.temporary import scratch
from data_prep.tree import Entry, Tree


@dataclass(frozen=True)
class Batch:
    names: list[str]
    """Each image's path. A row of an array is named as in `set.npz/images/17` or `images/17`."""
    pixels: np.ndarray
    """uint8 [len(names), size, size, 3]. There may be none."""
    unreadable: dict[str, str]
    """The files of this batch that could not be read, each with the reason."""
    done: int
    total: int
    """The images so far and in all, unreadable ones included."""


def read_like_stored(
    source: Path | np.ndarray,
    card: Mapping[str, Any],
    value_range: tuple[float, float] | None = None,
    warn: Callable[[str], None] = lambda message: None,
) -> Iterator[Batch]:
    """The images of a folder, an image file, an npz, npy or HDF5 file, or an array.

    `card` has a manifest's `stored_size`, `stretch`, `keep_aspect`, `range`, `bands` and `scale`.
    `value_range` is black and white of these images. Without it, DataError is raised before the
    first batch if their values plainly do not fit the stored set's.
    """
    with scratch() as folder:
        files, decode = _images(source, folder, warn)
        form = form_for(card, files, partial(look_at, decode), value_range)
        done = 0
        for run in decode(files, form):
            done += len(run.positions) + len(run.failures)
            unreadable = {files[i].shown: reason for i, reason in run.failures.items()}
            names = [files[i].shown for i in run.positions]
            yield Batch(names, as_squares(run.images), unreadable, done, len(files))


def _images(
    source: Path | np.ndarray, folder: Path, warn: Callable[[str], None]
) -> tuple[list[Entry], Decoder]:
    if not isinstance(source, Path):
        found = [arrays.Array.of("images", source)]
    elif source.is_file() and Entry.of(source).suffix in arrays.SUFFIXES:
        every = arrays.open_arrays(Entry.of(source), folder, lambda what, done, total: None)
        found = [array for array in every if array.may_be_images] or every[:1]
        if len(found) > 1:
            warn(f"Reading the images of several arrays: {listing(x.key for x in found)}.")
    else:
        try:
            files = Tree.at(source).files if source.exists() else []
        except OSError as error:
            raise DataError(f"Cannot list {source}: {error}") from None
        if others := [file for file in files if not file.is_image]:
            warn(
                f"Passed over {counted(len(others), 'file')} not named as images: "
                f"{listing(others, 3)}."
            )
        if len(others) < len(files):
            return [file for file in files if file.is_image], decode_files
        found = []
    if not found:
        raise DataError(
            f"There are no images in {source}. Give a folder of them, an npz or an npy."
        )
    return [row for array in found for row in array.rows()], partial(arrays.decode_rows, found)
