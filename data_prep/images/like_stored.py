"""Reads new images exactly as `prepare` stored a data set's, for a model that was fitted on it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import DataError
from data_prep.images import arrays
from data_prep.images.collect import Decoder, spread
from data_prep.images.decoding import Form, decode_files
from data_prep.images.photos import central_square
from data_prep.images.values import FLOAT, INTEGER, Scale, white_for
from data_prep.job import counted, listing
from data_prep.options import Options
from data_prep.temporary import scratch
from data_prep.tree import Entry, Tree

SAMPLE_IMAGES = 64
"""So many are read first, to judge the values."""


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
    span, bands = (tuple(card[name]) if card.get(name) else None for name in ("range", "bands"))
    scale = Scale(span, bands, **card.get("scale", {}))
    form = Form(card["stored_size"], card["stretch"], card.get("keep_aspect", False), scale)
    with scratch() as folder:
        files, decode = _images(source, folder, warn)
        if not Options(range=value_range).range:
            form = replace(form, scale=_fitting(scale, _extremes(files, decode, form)))
        elif not span and value_range == (0, 65535):  # Colour is rounded as it was when stored.
            form = replace(form, scale=replace(scale, float_white=65535))
        else:
            form = replace(form, scale=replace(scale, range=value_range, range_is_found=False))
        done = 0
        for run in decode(files, form):
            done += len(run.positions) + len(run.failures)
            pixels = run.images
            if isinstance(pixels, list):
                pixels = np.stack([central_square(jpeg) for jpeg in pixels])
            unreadable = {files[i].shown: reason for i, reason in run.failures.items()}
            yield Batch(
                [files[i].shown for i in run.positions], pixels, unreadable, done, len(files)
            )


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


def _extremes(files: Sequence[Entry], decode: Decoder, form: Form) -> dict[str, np.ndarray]:
    """By kind of number deeper than a byte: the lowest and highest value of some images, [n, 2]."""
    found: dict[str, list[tuple[float, float]]] = {}
    for run in (run for file in spread(files, SAMPLE_IMAGES) for run in decode([file], form)):
        for kind in run.seen.spans.keys() & {INTEGER, FLOAT}:
            found.setdefault(kind, []).append(run.seen.spans[kind])
    return {kind: np.array(spans) for kind, spans in found.items()}


def _fitting(scale: Scale, extremes: Mapping[str, np.ndarray]) -> Scale:
    """The model's scale, or that of bytes for bytes in a wider type. Other misfits are refused."""
    stored = np.array([scale.spans[kind] for kind in scale.spans.keys() & {INTEGER, FLOAT}])
    is_deep = bool(stored.size or scale.range or scale.float_white > 1)
    for kind, spans in extremes.items():
        (black, white), low, high = scale.span(kind), spans.min(), spans.max()
        is_new = not is_deep or (not scale.range and kind not in (scale.spans or {FLOAT}))
        if is_new and low >= 0 and 64 <= high <= 255 and len(extremes) == 1:
            return replace(scale, range=(0, 255), range_is_found=True)
        # A window clips by design, so the stored set's own values count as fitting.
        least, most = stored.min(initial=black), stored.max(initial=white)
        room = most - least
        overflows = (spans[:, 1] > most + room) | (spans[:, 0] < least - room / 2)
        if is_new:  # Nothing but the values says what these images' white is.
            misfits = low < 0 or white_for(high) != white
        else:
            usual = min(max(-black, white), np.abs(stored).max() if stored.size else np.inf)
            misfits = overflows.mean() > 0.1 or max(-low, high) <= usual / 8
        if misfits:
            model = f"reads {black:g} as black and {white:g} as white"
            model = "was fitted on 8-bit images" if scale.spans and not is_deep else model
            own = (
                f"{low:g}:{high + (low == high):g}"
                if low < 0 or high > 65535
                else f"0:{white_for(high)}"
            )
            raise DataError(
                f"These {kind} images run from {low:g} to {high:g}, and the model {model}. Pass "
                f"their own black and white, as --range {own} does. If they are on the scale of "
                f"its training images after all, pass --range {black:g}:{white:g}."
            )
    return scale
