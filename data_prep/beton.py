"""Reads the index of a beton, which is FFCV's file format. It does not need FFCV."""

from pathlib import Path

import numpy as np

from data_prep.images.geometry import photo_square
from data_prep.images.photos import ScratchPhotos
from data_prep.images.scratch import Scratch, ScratchImages

# The records of `ffcv.types`. The header is followed by 1,041 bytes for each of our two fields,
# and then by a SAMPLE for each image. The header says where the table of ALLOCATIONs starts.
HEADER = np.dtype(
    [("version", "<u2"), ("fields", "<u2"), ("page", "<u4"), ("samples", "<u8"), ("table", "<u8")]
)
SAMPLES_START = HEADER.itemsize + 2 * 1041
IMAGE_FIELD = np.dtype([("mode", "u1"), ("width", "<u2"), ("height", "<u2"), ("start", "<u8")])
SAMPLE = np.dtype([("image", IMAGE_FIELD), ("label", "<i8")], align=True)
ALLOCATION = np.dtype([("sample", "<u8"), ("start", "<u8"), ("size", "<u8")])
JPEG_MODE = 0


class BetonFile:
    """The labels and images of one beton. It maps the file at once, so it outlives its deletion."""

    def __init__(self, path: Path) -> None:
        self.path, self._content = path, np.asarray(np.memmap(path, mode="r"))
        [header] = np.frombuffer(self._content, HEADER, 1)
        count = int(header["samples"])
        samples = np.frombuffer(self._content, SAMPLE, count, SAMPLES_START)
        table = np.frombuffer(self._content, ALLOCATION, count, int(header["table"]))
        self._images, self._lengths = samples["image"], table["size"][np.argsort(table["sample"])]
        self.labels: np.ndarray = samples["label"].astype(np.int64)
        self.image_size = min(self.shape(0))
        self.has_photos = bool(self._images[0]["mode"] == JPEG_MODE)

    def __len__(self) -> int:
        return len(self.labels)

    def shape(self, row: int) -> tuple[int, int]:
        """The height and width of an image."""
        return int(self._images[row]["height"]), int(self._images[row]["width"])

    def jpeg(self, row: int) -> bytes:
        return self._stored(row).tobytes()

    def square(self, row: int) -> np.ndarray:
        """An image as uint8 [S, S, 3]. A photograph is made square as its set was prepared."""
        if self.has_photos:
            return photo_square(self.jpeg(row))
        return self._stored(row).reshape(self.image_size, self.image_size, 3)

    def as_scratch(self) -> Scratch:
        """The images in the form in which `prepare` handles them. The file must stay in place."""
        starts = self._images["start"].astype(np.int64)
        if self.has_photos:
            spans = np.column_stack([starts, self._lengths.astype(np.int64)])
            return ScratchPhotos(str(self.path), self.image_size, spans)
        return ScratchImages(str(self.path), self.image_size, starts)

    def _stored(self, row: int) -> np.ndarray:
        start = int(self._images["start"][row])
        return self._content[start : start + int(self._lengths[row])]
