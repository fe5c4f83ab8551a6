"""Any image to 8-bit RGB at one square size."""

import warnings

import numpy as np
from PIL import Image, ImageOps

MAX_PIXELS = 120_000_000
FILTER = Image.Resampling.BILINEAR
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP")
"""Chosen by content. Left open, Pillow would hand a PostScript file to Ghostscript."""


def decode(path: str, size: int, stretch: bool) -> np.ndarray:
    """The file's first frame, upright, as uint8 [size, size, 3]."""
    with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(
                f"{image.width:,} x {image.height:,} pixels is over the limit of "
                f"{MAX_PIXELS // 10**6} megapixels"
            )
        image.draft(None, (4 * size, 4 * size))  # A large JPEG decodes at a fraction of its size.
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(_resize(_to_rgb(image), size, stretch))


def resize_batch(images: np.ndarray, size: int, stretch: bool) -> np.ndarray:
    """uint8 [n, H, W] or [n, H, W, 3 or 4] as contiguous [n, size, size, 3]."""
    if images.shape[1:3] != (size, size) or images.shape[3:] == (4,):
        images = np.stack(
            [np.asarray(_resize(_to_rgb(Image.fromarray(one)), size, stretch)) for one in images]
        )
    if images.ndim == 3:
        return np.repeat(images[..., None], 3, axis=3)
    return np.ascontiguousarray(images)


def to_uint8(values: np.ndarray, white: float) -> np.ndarray:
    return np.rint(values.astype(np.float32) * np.float32(255 / white)).astype(np.uint8)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        image = _scale_deep_grey(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _scale_deep_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit image white."""
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its values run from {values.min()} to {values.max()}, not 0 to {white}")
    return Image.fromarray(to_uint8(values, white))


def _resize(image: Image.Image, size: int, stretch: bool) -> Image.Image:
    if not stretch and image.width != image.height:
        side = min(image.size)
        left, top = (image.width - side) // 2, (image.height - side) // 2
        image = image.crop((left, top, left + side, top + side))
    return image.resize((size, size), FILTER)
