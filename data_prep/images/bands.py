"""Which bands of an image are its colours, and whether the last one is transparency."""

from enum import Enum, auto

import numpy as np
from PIL import Image

from data_prep.errors import DataError
from data_prep.images.values import Scale, Seen, to_bytes, to_uint8, white_for


class BandsError(DataError):
    """The image is whole, but --bands does not fit it. Skipping it would not help."""

    def of(self, file: object) -> DataError:
        return DataError(
            f"Cannot make a picture of {file}: {self}. Choose red, green and blue with "
            "--bands R,G,B, or one band for grey. The first band is 1."
        )


class Alpha(Enum):
    """What a container says of one band after the colours."""

    YES = auto()
    MAYBE = auto()
    """Programs tag infrared as alpha, and arrays have no tags, so the set's values decide."""
    NO = auto()


def to_pixels(
    values: np.ndarray, scale: Scale, seen: Seen, alpha: Alpha, is_grey: bool = False
) -> np.ndarray:
    """[..., H, W, bands] of any kind of number as uint8 [..., H, W, 1, 3 or 4]."""
    count, colours = values.shape[-1], 1 if is_grey or values.shape[-1] == 1 else 3
    if scale.bands:
        if max(scale.bands) > count:
            raise BandsError(f"--bands asks for band {max(scale.bands)}, and its last is {count}")
        return to_bytes(values[..., [band - 1 for band in scale.bands]], scale, seen)
    has_alpha = count == colours + 1 and alpha != Alpha.NO
    if count != colours and not has_alpha:
        if count not in (3, colours + 1) or count < 3:
            raise BandsError(f"it has {count} bands")
        seen.remarks[f"have {count} bands, of which 1,2,3 were read as RGB (see --bands)"] += 1
        colours = 3
    pixels = to_bytes(values[..., :colours], scale, seen)
    if not has_alpha or (alpha == Alpha.MAYBE and scale.alpha_is_band):
        return pixels
    band = values[..., -1]
    opaque = (
        255 if band.dtype == np.uint8 else 65535 if alpha == Alpha.YES else white_for(band.max())
    )
    if alpha == Alpha.MAYBE:  # Transparency is nearly all clear or opaque, and never all clear.
        between = np.mean((band != 0) & (band != opaque), axis=(-2, -1))
        seen.alphas.update(np.ravel((between > 0.5) | ~band.any(axis=(-2, -1))).tolist())
    band = band >> 8 if opaque == 65535 and band.dtype.kind != "f" else to_uint8(band, opaque)
    colour = np.broadcast_to(pixels, (*band.shape, 3))
    return np.concatenate([colour, band[..., None].astype(np.uint8)], axis=-1)


def to_image(pixels: np.ndarray) -> Image.Image:
    """From what `to_pixels` gives for one image."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
