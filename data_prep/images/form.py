"""The one road from a file or an array to the pixels that a data set stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from PIL import Image

from data_prep.images.bands import Alpha, to_image, to_pixels
from data_prep.images.geometry import photo_square, square, to_photo
from data_prep.images.pixels import read_image, to_rgb
from data_prep.images.values import Scale, Seen

MOST_CHANNELS = 4
"""Of an array, without --bands. A side is longer than this."""
StoredImages = np.ndarray | list[bytes]
"""uint8 [n, size, size, 3], or the JPEGs of photographs that keep their shape."""


@dataclass(frozen=True)
class Form:
    """How a set's images are stored. The methods tell `seen` of the values that they meet."""

    size: int
    stretch: bool
    keep_aspect: bool
    scale: Scale

    @classmethod
    def of(cls, card: Mapping[str, Any]) -> "Form":
        """Reads the `classifier` section of an export's card."""
        span, bands = (tuple(card[name]) if card.get(name) else None for name in ("range", "bands"))
        scale = Scale(span, bands, **card.get("scale", {}))
        return cls(card["stored_size"], card["stretch"], card.get("keep_aspect", False), scale)

    def from_file(self, file: IO[bytes], seen: Seen) -> StoredImages:
        """Decodes one image file of any format."""
        return self._shaped([read_image(file, self.size, self.scale, seen)])

    def from_values(self, values: np.ndarray, seen: Seen) -> StoredImages:
        """Converts an array [n, H, W], [n, H, W, bands] or [n, bands, H, W] of any numbers."""
        if values.ndim == 3:
            values = values[..., None]
        elif channels_lead(values.shape):
            values = np.moveaxis(values, 1, -1)
        seen.sides[min(values.shape[1:3])] += len(values)
        return self.from_pixels(to_pixels(values, self.scale, seen, Alpha.MAYBE))

    def from_pixels(self, pixels: np.ndarray) -> StoredImages:
        """Resizes uint8 [n, H, W] or [n, H, W, 1, 3 or 4], whose values need no scaling."""
        pixels = pixels[..., None] if pixels.ndim == 3 else pixels
        if self.keep_aspect or pixels.shape[1:3] != (self.size, self.size) or pixels.shape[3] == 4:
            return self._shaped([to_rgb(to_image(one)) for one in pixels])
        return np.ascontiguousarray(pixels if pixels.shape[3] == 3 else pixels.repeat(3, axis=3))

    def _shaped(self, images: Sequence[Image.Image]) -> StoredImages:
        if self.keep_aspect:
            return [to_photo(image, self.size, self.stretch) for image in images]
        return np.stack([square(image, self.size, self.stretch) for image in images])


def channels_lead(shape: Sequence[int]) -> bool:
    """Whether an array of images is [n, bands, H, W]."""
    return len(shape) == 4 and shape[1] < min(shape[2:])


def as_squares(images: StoredImages) -> np.ndarray:
    """What a model sees of stored images, as uint8 [n, size, size, 3]."""
    return np.stack([photo_square(x) for x in images]) if isinstance(images, list) else images
