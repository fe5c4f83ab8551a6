"""Images that wait on disk between reading and writing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from data_prep.images.photos import ScratchPhotos

CHUNK_BYTES = 1 << 24


@dataclass(frozen=True)
class ScratchImages:
    """Raw images in a file, which index as an array of uint8 [N, size, size, 3] does.

    The file is mapped only during a read, so the process does not grow with the data set.
    """

    path: str
    size: int
    starts: np.ndarray
    """Where each lies in the file."""
    dtype = np.dtype(np.uint8)

    @classmethod
    def filling(cls, path: str, size: int, count: int) -> "ScratchImages":
        """The images of a file that holds nothing else."""
        return cls(path, size, np.arange(count) * 3 * size**2)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.size, self.size, 3

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        content = np.asarray(np.memmap(self.path, np.uint8, "r"))
        windows = np.lib.stride_tricks.sliding_window_view(content, 3 * self.size**2)
        return windows[self.starts[index]].reshape(-1, *self.shape[1:])

    def select(self, index: np.ndarray) -> "ScratchImages":
        return replace(self, starts=self.starts[index])

    def delete(self) -> None:
        Path(self.path).unlink()


Scratch = ScratchImages | ScratchPhotos


def chunks(images: np.ndarray | Scratch) -> Iterator[np.ndarray]:
    """Contiguous runs of the images, in order."""
    step = max(1, CHUNK_BYTES // int(np.prod(images.shape[1:])))
    for start in range(0, len(images), step):
        yield np.ascontiguousarray(images[start : start + step])


def as_stored(images: np.ndarray | Scratch) -> Iterator[np.ndarray | bytes]:
    """Each image as a beton holds it: its pixels, or a photograph's JPEG."""
    if isinstance(images, ScratchPhotos):
        return images.jpegs()
    return chain.from_iterable(chunks(images))
