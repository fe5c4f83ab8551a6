"""Reading a beton's images without FFCV, which planning and reporting must not load."""

from collections.abc import Iterator

import numpy as np

from data_prep.beton import BetonFile
from data_prep.catalog import prepare_command
from tradeoff.store.cache import Cache
from tradeoff.store.datasets import Dataset
from tradeoff.store.store import Store

CHUNK_BYTES = 2**24


def read_images(
    store: Store, dataset: Dataset, split: str, rows: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """uint8 chunks [n, S, S, 3] of those rows, or of all. A photograph is made square."""
    manifest, remedy = dataset.manifest, f"Run `{prepare_command(dataset.name)}` again."
    with Cache(store.files) as cache:
        beton = BetonFile(cache.fetch(dataset.folder, manifest.splits[split].beton, remedy))
    rows = np.arange(len(beton)) if rows is None else rows
    length = max(1, CHUNK_BYTES // (3 * beton.image_size**2))
    for first in range(0, len(rows), length):
        yield np.stack([beton.square(row) for row in rows[first : first + length].tolist()])
