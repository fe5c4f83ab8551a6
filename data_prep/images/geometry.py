"""Which part of an image is kept, and how it is brought to a data set's size."""

import io

import numpy as np
from PIL import Image

FILTER = Image.Resampling.BILINEAR
QUALITY = 90
MAX_PIXELS = 120_000_000
MAX_ASPECT = 4
"""A longer panorama is brought to this shape, so that its JPEG fits one of FFCV's pages."""
WHOLE = b"whole"
"""The comment of a stored JPEG that is to be squeezed to a square, and not cut to one."""


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"{width:,} x {height:,} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def kept_box(
    width: int, height: int, stretch: bool = False, max_aspect: int = 1
) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of the part of an image that is kept.

    That is all of an image that is to be stretched. Of any other it is the largest central part
    whose sides differ by a factor of at most `max_aspect`: by default, the central square.
    """
    longest = max(width, height) if stretch else max_aspect * min(width, height)
    kept_width, kept_height = min(width, longest), min(height, longest)
    left, top = (width - kept_width) // 2, (height - kept_height) // 2
    return left, top, left + kept_width, top + kept_height


def square(image: Image.Image, size: int, stretch: bool) -> np.ndarray:
    """An RGB image as uint8 [size, size, 3]."""
    return np.asarray(image.crop(kept_box(*image.size, stretch)).resize((size, size), FILTER))


def to_photo(image: Image.Image, size: int, stretch: bool) -> bytes:
    """An RGB image as a JPEG of the same shape, whose shorter side is `size`."""
    left, top, right, bottom = box = kept_box(*image.size, max_aspect=MAX_ASPECT)
    short = min(image.size)
    shape = round((right - left) * size / short), round((bottom - top) * size / short)
    resized = image.resize(shape, FILTER, None if stretch else box)
    resized.info = {}  # Or a comment in the file would enter the digest.
    if stretch and image.width != image.height:
        resized.info["comment"] = WHOLE
    resized.save(jpeg := io.BytesIO(), "JPEG", quality=QUALITY, optimize=True)
    return jpeg.getvalue()


def open_photo(jpeg: bytes) -> Image.Image:
    return Image.open(io.BytesIO(jpeg), formats=("JPEG",))


def photo_square(jpeg: bytes) -> np.ndarray:
    """What a probe and `predict` see of a stored photograph, as uint8 [size, size, 3]."""
    photo = open_photo(jpeg)
    return square(photo, min(photo.size), stretch=photo.info.get("comment") == WHOLE)
