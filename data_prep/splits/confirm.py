"""Which of the pairs that look alike are compared in detail, which is a thousand times slower."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from data_prep.splits.detail import greys

Confirm = Callable[[int, int], bool]
"""Takes the rows of two images, and says whether they are the same in detail."""

MOST_REFUSALS = 2
"""An image that differs from this many of those most like it is taken to differ from the rest."""
ENOUGH_CONFIRMED = 8
"""A test image with this many copies is lost to the score, and its others are taken on trust."""
IN_MEMORY_BYTES = 1 << 24


class Greys:
    """The brightness of images that have streamed past, kept in a temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.size = file, 0

    def add(self, images: np.ndarray) -> None:
        """All must be added before any is read."""
        self.size = images.shape[1]
        self._file.write(greys(images).tobytes())

    def __getitem__(self, row: int) -> np.ndarray:
        self._file.seek(row * self.size**2)
        return np.frombuffer(self._file.read(self.size**2), np.uint8).reshape(self.size, -1)


@contextmanager
def keeping_greys(folder: Path | None = None) -> Iterator[Greys]:
    with tempfile.SpooledTemporaryFile(
        IN_MEMORY_BYTES, dir=str(folder) if folder else None
    ) as file:
        yield Greys(file)


def confirmed_links(pairs: np.ndarray, confirm: Confirm) -> np.ndarray:
    """Enough confirmed `pairs` [2, n] to join their groups. An image's likeliest come first."""
    parent: dict[int, int] = {}
    refusals, links = Counter[int](), []

    def root(row: int) -> int:
        while (above := parent.get(row, row)) != row:
            parent[row], row = parent.get(above, above), above
        return row

    for row, other in pairs.T.tolist():
        if refusals[row] >= MOST_REFUSALS or root(row) == root(other):
            continue
        if confirm(row, other):
            parent[root(row)] = root(other)
            links.append((row, other))
        else:
            refusals[row] += 1
    return np.array(links, int).reshape(-1, 2).T


def confirmed_matches(pairs: np.ndarray, confirm: Confirm, counts: np.ndarray) -> np.ndarray:
    """The confirmed `pairs` [2, n] of a source over a test image, a source's likeliest first.

    `counts` has the copies confirmed so far for each test image, and is brought up to date.
    """
    refusals, kept = Counter[int](), np.zeros(pairs.shape[1], bool)
    for index, (source, test) in enumerate(pairs.T.tolist()):
        if counts[test] >= ENOUGH_CONFIRMED:
            kept[index] = True
        elif refusals[source] < MOST_REFUSALS:
            kept[index] = confirm(source, test)
            refusals[source] += not kept[index]
            counts[test] += kept[index]
    return pairs[:, kept]
