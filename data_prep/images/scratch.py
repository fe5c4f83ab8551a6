"""Images that wait on disk between reading and writing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from data_prep.images.photos import ScratchPhotos

CHUNK_BYTES = 1 << 24


@dataclass(frozen=True)
class ScratchImages:
    """Rows of a file of uint8 [N, size, size, 3], which index as such an array does.

    The file is mapped only during a read, so the process does not grow with the data set.
    """

    path: str
    size: int
    rows: np.ndarray
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.size, self.size, 3

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        images = np.memmap(self.path, np.uint8, "r").reshape(-1, *self.shape[1:])
        return np.asarray(images[self.rows[index]])

    def select(self, index: np.ndarray) -> "ScratchImages":
        return replace(self, rows=self.rows[index])

    def delete(self) -> None:
        Path(self.path).unlink()


Scratch = ScratchImages | ScratchPhotos


def chunks(images: np.ndarray | Scratch) -> Iterator[np.ndarray]:
    """Contiguous runs of the images, in order."""
    step = max(1, CHUNK_BYTES // int(np.prod(images.shape[1:])))
    for start in range(0, len(images), step):
        yield np.ascontiguousarray(images[start : start + step])
