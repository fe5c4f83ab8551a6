"""Scientific TIFF: deep, planar or with many bands, which Pillow scrambles or refuses."""

from typing import IO

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT

from data_prep.images.values import BandsError, Scale, Seen, pick_bands, to_bytes, to_uint8
from data_prep.known.catalog import check_pixels

COLOURS = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.RGB: 3}
MAX_BYTES = 1 << 31


def read_tiff(file: IO[bytes], scale: Scale, seen: Seen) -> Image.Image | None:
    """The first image, in 8 bits. None for an everyday TIFF, which Pillow reads best."""
    with tifffile.TiffFile(file) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        bands_are_pages = _bands_are_pages(series, scale)
        if len(series) > 1 and not bands_are_pages:
            seen.remarks["have several pages, of which the first was read (see --bands)"] += 1
        if page.photometric not in COLOURS or (_is_everyday(page) and not bands_are_pages):
            return None
        check_pixels(page.imagewidth, page.imagelength)
        source = series if bands_are_pages else page
        if source.nbytes > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES >> 30} GiB")
        image = _to_image(_bands_last(source.asarray(), source.axes), page, scale, seen)
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        return image


def _is_everyday(page: tifffile.TiffPage) -> bool:
    is_bytes = np.max(page.bitspersample) <= 8 and page.sampleformat == SAMPLEFORMAT.UINT
    return bool(is_bytes and page.samplesperpixel == COLOURS[PHOTOMETRIC(page.photometric)])


def _bands_are_pages(series: tifffile.TiffPageSeries, scale: Scale) -> bool:
    """Microscopes name a channel axis, and an array saved with tifffile records its shape."""
    if series.ndim != 3 or "S" in series.axes:
        return False
    return bool(scale.bands) or "C" in series.axes or series.kind == "shaped"


def _bands_last(values: np.ndarray, axes: str) -> np.ndarray:
    if values.ndim == 2:
        return values[..., None]
    if values.ndim != 3:
        raise ValueError(f"it is a volume of the shape {values.shape}")
    # tifffile saves a bare [H, W, bands] array as H pages, and calls their axes QYX.
    is_last = axes[0] == "Y" or (axes[0] == "Q" and values.shape[2] < min(values.shape[:2]))
    return values if is_last else np.moveaxis(values, 0, -1)


def _to_image(values: np.ndarray, page: tifffile.TiffPage, scale: Scale, seen: Seen) -> Image.Image:
    count, colours = values.shape[2], COLOURS[PHOTOMETRIC(page.photometric)]
    extra = page.extrasamples[0] if page.extrasamples else None
    tagged_alpha = extra in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
    has_alpha = count == colours + 1 and (tagged_alpha or (colours == 3 and extra is None))
    if scale.bands:
        chosen = pick_bands(values, scale.bands)
    elif count == colours or has_alpha:
        chosen = values[..., :colours]
    elif count == 3 or (colours, count) == (3, 4):
        seen.remarks[f"have {count} bands, of which 1,2,3 were read as RGB (see --bands)"] += 1
        chosen = values[..., :3]
    else:
        raise BandsError(f"it has {count} bands")
    pixels = to_bytes(chosen, scale, seen)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = 255 - pixels
    if scale.bands or not has_alpha or scale.alpha_is_band:
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    rgba = np.dstack([np.broadcast_to(pixels, (*pixels.shape[:2], 3)), _alpha(values, seen)])
    mode = "RGBa" if extra == EXTRASAMPLE.ASSOCALPHA else "RGBA"
    return Image.frombytes(mode, rgba.shape[1::-1], rgba.tobytes()).convert("RGBA")


def _alpha(values: np.ndarray, seen: Seen) -> np.ndarray:
    """Transparency is nearly all clear or opaque, and a measurement lies in between."""
    band = values[..., -1]
    opaque = 1 if band.dtype.kind == "f" else np.iinfo(band.dtype).max
    seen.alphas[bool(np.mean((band != 0) & (band != opaque)) > 0.5)] += 1
    return (band >> 8).astype(np.uint8) if band.dtype == np.uint16 else to_uint8(band, opaque)
