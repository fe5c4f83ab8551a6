"""Photographs that keep their shape: JPEGs whose shorter side is the data set's size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from data_prep.images.geometry import photo_square


@dataclass(frozen=True)
class ScratchPhotos:
    """JPEGs that wait in a file. They index as an array of their squares does."""

    path: str
    size: int
    spans: np.ndarray
    """[N, 2]: where each starts in the file, and its length."""
    dtype = np.dtype(np.uint8)

    @classmethod
    def write(cls, file: IO[bytes], jpegs: Iterable[bytes], size: int) -> "ScratchPhotos":
        lengths = np.fromiter(map(file.write, jpegs), np.int64)
        file.flush()
        return cls(file.name, size, np.column_stack([lengths.cumsum() - lengths, lengths]))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.size, self.size, 3

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        squares = [photo_square(jpeg) for jpeg in self.select(index).jpegs()]
        return np.array(squares, np.uint8).reshape(-1, *self.shape[1:])

    def jpegs(self) -> Iterator[bytes]:
        with Path(self.path).open("rb") as file:
            for start, length in self.spans:
                file.seek(start)
                yield file.read(length)

    def select(self, index: slice | np.ndarray) -> "ScratchPhotos":
        return replace(self, spans=self.spans[index])

    def delete(self) -> None:
        Path(self.path).unlink()
