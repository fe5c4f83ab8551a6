"""Reading a beton's images without FFCV, which planning and reporting must not load."""

from collections.abc import Iterator

import numpy as np

from data_prep.catalog import prepare_command
from data_prep.images.photos import central_square
from tradeoff.store.cache import Cache
from tradeoff.store.datasets import Dataset
from tradeoff.store.store import Store

ALLOCATION = np.dtype([("sample", "<u8"), ("start", "<u8"), ("size", "<u8")])
"""The table that ends the file has one of these for each image."""
CHUNK_BYTES = 2**24


def read_images(
    store: Store, dataset: Dataset, split: str, rows: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """uint8 chunks [n, S, S, 3] of those rows, or of all. A photograph gives its middle."""
    manifest, remedy = dataset.manifest, f"Run `{prepare_command(dataset.name)}` again."
    count, size = manifest.splits[split].num_images, manifest.image_size
    with Cache(store.files) as cache:
        file = np.memmap(
            cache.fetch(dataset.folder, manifest.splits[split].beton, remedy), mode="r"
        )
    data = file.data
    table = np.frombuffer(data[-count * ALLOCATION.itemsize :], ALLOCATION)
    places = table[np.argsort(table["sample"])][slice(None) if rows is None else rows]
    length = max(1, CHUNK_BYTES // (3 * size**2))
    for first in range(0, len(places), length):
        stored = [data[at : at + n] for _, at, n in places[first : first + length].tolist()]
        if manifest.keep_aspect:
            yield np.stack([central_square(bytes(jpeg)) for jpeg in stored])
        else:
            yield np.frombuffer(bytearray().join(stored), np.uint8).reshape(-1, size, size, 3)
