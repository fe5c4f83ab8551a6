"""The benchmark's images: seeded noise, since no step's speed depends on what they show."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tradeoff.data.mixture import ArrayReader, Mixture, Reader
from tradeoff.seeding import generator

IMAGE_SIZE, NUM_SOURCES = 32, 4


def noise(count: int) -> np.ndarray:
    shape = count, IMAGE_SIZE, IMAGE_SIZE, 3
    return generator(0, "bench images").integers(0, 256, shape, dtype=np.uint8)


def has_ffcv() -> bool:
    return find_spec("ffcv") is not None


def mixture_of(images: np.ndarray, folder: Path) -> Mixture:
    """Four betons in `folder`, or four arrays where there is no FFCV."""
    parts = np.array_split(images, NUM_SOURCES)
    readers = [_reader(part, folder / f"{index}.beton") for index, part in enumerate(parts)]
    return Mixture([(reader, np.arange(len(reader))) for reader in readers], IMAGE_SIZE)


def _reader(images: np.ndarray, path: Path) -> Reader:
    if not has_ffcv():
        return ArrayReader(images)
    from tradeoff.data.beton import Beton, torch_threads_kept

    with torch_threads_kept():
        from data_prep.beton import write_split

        write_split(path, images, np.full(len(images), -1), 0)
    return Beton(path)
