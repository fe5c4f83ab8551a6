"""Several sources read as one array of images of one size."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Protocol, TypeGuard, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from tradeoff.data.views import resize

CHUNK_BYTES = 2**24


class Reader(Protocol):
    def __len__(self) -> int: ...

    def read(self, rows: np.ndarray) -> np.ndarray:
        """uint8 [len(rows), S, S, 3], in the order of `rows`."""
        ...


@runtime_checkable
class PhotoReader(Protocol):
    has_photos: bool

    def photo(self, row: int) -> np.ndarray:
        """uint8 [H, W, 3], if it has photographs."""
        ...


@dataclass(frozen=True)
class ArrayReader:
    """Images already in memory, for hosts without FFCV."""

    images: np.ndarray

    def __len__(self) -> int:
        return len(self.images)

    def read(self, rows: np.ndarray) -> np.ndarray:
        return self.images[rows]


def _has_photos(reader: object) -> TypeGuard[PhotoReader]:
    return isinstance(reader, PhotoReader) and reader.has_photos


class Mixture:
    """Chosen rows of each reader, laid end to end and resized to `image_size`."""

    def __init__(self, parts: Sequence[tuple[Reader, np.ndarray]], image_size: int) -> None:
        self.parts = parts
        self.image_size = image_size
        self.image_bytes = 3 * image_size**2
        self.sizes = tuple(len(rows) for _, rows in parts)
        self.has_photos = any(_has_photos(reader) for reader, _ in parts)
        self._starts = np.cumsum([0, *self.sizes])

    @classmethod
    def whole(cls, reader: Reader, image_size: int) -> "Mixture":
        return cls([(reader, np.arange(len(reader)))], image_size)

    def __len__(self) -> int:
        return sum(self.sizes)

    def read(self, positions: np.ndarray) -> Tensor:
        """uint8 [len(positions), S, S, 3] on the CPU."""
        images = np.empty((len(positions), self.image_size, self.image_size, 3), np.uint8)
        for reader, rows, wanted in self._by_source(positions):
            images[wanted] = resize(torch.from_numpy(reader.read(rows)), self.image_size).numpy()
        return torch.from_numpy(images)

    def uncut(self, positions: np.ndarray, threads: Executor) -> list[np.ndarray]:
        """Photographs whole, and other images as `read` gives them."""
        found: dict[int, np.ndarray] = {}
        for reader, rows, wanted in self._by_source(positions):
            if _has_photos(reader):
                found.update(zip(wanted, threads.map(reader.photo, rows), strict=True))
            else:
                found.update(zip(wanted, self.read(positions[wanted]).numpy(), strict=True))
        return [found[index] for index in range(len(positions))]

    def _by_source(self, positions: np.ndarray) -> Iterator[tuple[Reader, np.ndarray, np.ndarray]]:
        """Each reader, the rows to read from it, and their places among `positions`."""
        sources = np.searchsorted(self._starts, positions, side="right") - 1
        for source in np.unique(sources):
            reader, rows = self.parts[source]
            wanted = np.flatnonzero(sources == source)
            yield reader, rows[positions[wanted] - self._starts[source]], wanted

    def chunks(self) -> Iterator[Tensor]:
        """Every image once, in order, a few thousand at a time."""
        length = min(4096, max(1, CHUNK_BYTES // self.image_bytes))
        for start in range(0, len(self), length):
            yield self.read(np.arange(start, min(start + length, len(self))))
