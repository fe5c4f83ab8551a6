"""Reads new images exactly as `prepare` stored a data set's, for a model that was fitted on it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from data_prep.errors import DataError
from data_prep.images.form import Form, StoredImages, as_squares
from data_prep.images.values import FLOAT, INTEGER, Scale, Seen, check_range, white_for

Source = TypeVar("Source")
Range = tuple[float, float] | None
SAMPLE_IMAGES = 64
"""So many are read first, to judge the values."""


def images_like_stored(
    images: Iterable[Any], card: Mapping[str, Any], value_range: Range = None
) -> np.ndarray:
    """Reads each image, which is a path or an array, and gives uint8 [n, size, size, 3].

    Raises ValueError for an image that cannot be read, and for values that do not fit the model.
    """

    def look_at(image: Any, form: Form) -> Seen:
        _read_one(image, form, seen := Seen())
        return seen

    given = [images] if isinstance(images, str | os.PathLike) else list(images)
    try:
        form = form_for(card, given, look_at, value_range)
    except DataError as error:
        raise ValueError(f"{error} In Python, --range LO:HI is value_range=(LO, HI).") from None
    return np.concatenate([as_squares(_read_one(image, form, Seen())) for image in given])


def form_for(
    card: Mapping[str, Any],
    images: Sequence[Source],
    look_at: Callable[[Source, Form], Seen],
    value_range: Range,
) -> Form:
    """The form in which to read new images for the model that has this card.

    `value_range` is their black and white. Without it, `look_at` decodes a sample of them, and
    DataError is raised if their values plainly do not fit those of the stored set.
    """
    check_range(value_range)
    form = Form.of(card)
    if not value_range:
        sample = (look_at(image, form) for image in spread(images, SAMPLE_IMAGES))
        scale = _fitting(form.scale, _extremes(sample))
    elif not form.scale.range and value_range == (0, 65535):  # Colour is rounded as when stored.
        scale = replace(form.scale, float_white=65535)
    else:
        scale = replace(form.scale, range=value_range, range_is_found=False)
    return replace(form, scale=scale)


def spread(images: Sequence[Source], count: int) -> Sequence[Source]:
    """At most `count` of them, evenly spaced."""
    return images[:: -(-len(images) // count) or 1]


def _read_one(image: Any, form: Form, seen: Seen) -> StoredImages:
    is_path = isinstance(image, str | os.PathLike)
    try:
        if is_path:
            with Path(image).open("rb") as file:
                return form.from_file(file, seen)
        if isinstance(image, Image.Image):  # Pillow has already cut any colour to 8 bits.
            raise ValueError("give its file's path, or an array, in place of a Pillow image")
        if (values := np.asarray(image)).ndim not in (2, 3):
            raise ValueError(f"its shape is {values.shape}, and not [H, W] or [H, W, bands]")
        return form.from_values(values[None], seen)
    except (DataError, ValueError) as error:
        raise ValueError(f"Cannot read {image if is_path else 'an image'}: {error}") from None


def _extremes(sample: Iterable[Seen]) -> dict[str, np.ndarray]:
    """By kind of number deeper than a byte: the lowest and highest value of each image, [n, 2]."""
    found: dict[str, list[tuple[float, float]]] = {}
    for seen in sample:
        for kind in seen.spans.keys() & {INTEGER, FLOAT}:
            found.setdefault(kind, []).append(seen.spans[kind])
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
