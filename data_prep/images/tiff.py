"""TIFF of every kind: compressed, deep, planar, with many bands, or a microscope's stack."""

from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from data_prep.errors import MissingPackageError
from data_prep.images.bands import Alpha, to_image, to_pixels
from data_prep.images.geometry import check_pixels
from data_prep.images.values import Scale, Seen, to_uint8

GREYS = ("MINISBLACK", "MINISWHITE")
MODES = {"SEPARATED": "CMYK", "YCBCR": "YCbCr", "CIELAB": "LAB"}
"""Pillow's name for each of TIFF's other photometric interpretations."""
MAX_BYTES = 1 << 31


def read_tiff(file: IO[bytes], scale: Scale, seen: Seen) -> Image.Image:
    """The first picture, in 8 bits, with its orientation as an EXIF tag."""
    try:
        import tifffile
    except ImportError:
        raise MissingPackageError("TIFF", "tifffile imagecodecs") from None
    with tifffile.TiffFile(file) as tiff:
        page = tiff.series[0].keyframe
        check_pixels(page.imagewidth, page.imagelength)
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        is_jpeg = "JP" in tifffile.COMPRESSION(page.compression).name
        values = _colours(_first_picture(tiff, scale, seen), page, kind, is_jpeg)
        extra = page.extrasamples[0] if page.extrasamples else None
        is_grey = kind in GREYS
        may_be_alpha = bool(extra) or (extra is None and not is_grey)
        pixels = to_pixels(values, scale, seen, Alpha.MAYBE if may_be_alpha else Alpha.NO, is_grey)
        if kind == "MINISWHITE":
            pixels = np.dstack([255 - pixels[..., :3], pixels[..., 3:]])
        if extra == tifffile.EXTRASAMPLE.ASSOCALPHA and pixels.shape[2] == 4:
            image = Image.frombytes("RGBa", pixels.shape[1::-1], pixels.tobytes()).convert("RGBA")
        else:
            image = to_image(pixels)
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        return image


def _first_picture(tiff: Any, scale: Scale, seen: Seen) -> np.ndarray:
    """[H, W, bands]. Pages are bands along a channel axis, in a saved array, or on request."""
    series = tiff.series[0]
    page, axes = series.keyframe, series.axes
    numbers = np.arange(series.size // page.size)
    if page.samplesperpixel > 1:
        numbers, remark = numbers[:1], "the first was read"
    elif "C" in axes[:-2]:
        first = tuple(slice(None) if axis == "C" else 0 for axis in axes[:-2])
        numbers = numbers.reshape(series.shape[:-2])[first]
        remark = "the channels of the first depth and time were read"
    else:
        is_array = series.ndim == 3 and series.kind == "shaped"
        numbers = numbers if scale.bands or is_array else numbers[:1]
        remark = "the first was read (see --bands)"
    if len(numbers) * page.nbytes > MAX_BYTES:
        raise ValueError(f"it unpacks to over {MAX_BYTES >> 30} GiB")
    if len(numbers) * page.size < series.size:
        seen.remarks[f"have several pages, of which {remark}"] += 1
    if len(numbers) == 1:
        values, axes = page.asarray(), page.axes
    elif series.ndim == 3:
        values = series.asarray()
    else:
        values, axes = tiff.asarray(numbers.tolist(), series=0), "CYX"
    if values.ndim == 2:
        return values[..., None]
    if values.ndim != 3:
        raise ValueError(f"it is a volume of the shape {values.shape}")
    # tifffile saves a bare [H, W, bands] array as H pages, and calls their axes QYX.
    is_last = axes[0] == "Y" or (axes[0] == "Q" and values.shape[2] < min(values.shape[:2]))
    return values if is_last else np.moveaxis(values, 0, -1)


def _colours(values: np.ndarray, page: Any, kind: str, is_jpeg: bool) -> np.ndarray:
    """Grey or RGB in at least 8 bits, from a palette, fewer bits or another colour space."""
    bits = int(np.max(page.bitspersample))
    if kind == "PALETTE" and page.colormap is not None:
        return (page.colormap.T >> 8).astype(np.uint8)[values[..., 0].astype(int)]
    if bits < 8:
        values = to_uint8(values, 2**bits - 1)
    if kind in (*GREYS, "RGB") or (kind == "YCBCR" and is_jpeg):  # JPEG's decoder gives RGB.
        return values
    if kind not in MODES or values.dtype.kind != "u":
        raise ValueError(f"its colours are {kind} in {values.dtype}; save it as RGB")
    inks = values[..., : Image.getmodebands(MODES[kind])] >> 8 * (values.itemsize - 1)
    image = Image.frombytes(MODES[kind], values.shape[1::-1], inks.astype(np.uint8).tobytes())
    return np.asarray(image.convert("RGB"))
