"""Reading a beton by index through FFCV's Loader. The only module here that imports FFCV."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

LOADER_BATCH_BYTES = 2**21


@contextmanager
def torch_threads_kept() -> Iterator[None]:
    """FFCV resets torch's thread count when it is imported, and when a loader is made or run."""
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Beton:
    """Random access to the images of one file. `labels` holds all its labels."""

    def __init__(self, path: Path) -> None:
        with torch_threads_kept():
            from ffcv.fields.decoders import SimpleRGBImageDecoder
            from ffcv.loader import Loader, OrderOption, epoch_iterator

            # Else each read would start CUDA and draw from the streams that the step captures on.
            epoch_iterator.IS_CUDA = False
            self._loader = Loader(
                str(path),
                batch_size=1,
                num_workers=1,
                order=OrderOption.SEQUENTIAL,
                pipelines={"image": [SimpleRGBImageDecoder()], "label": None},
                drop_last=False,
                os_cache=True,
                seed=0,
            )
        metadata = self._loader.reader.metadata
        self.image_size = int(metadata["f0"]["height"][0])
        self.labels: np.ndarray = metadata["f1"].astype(np.int64)
        self._loader.batch_size = LOADER_BATCH_BYTES // (3 * self.image_size**2)
        self._lock = threading.Lock()
        self.read(np.arange(1))  # Maps the file, so that it outlives its eviction from the cache.

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, rows: np.ndarray) -> np.ndarray:
        """uint8 [len(rows), S, S, 3], in the order of `rows`."""
        images = np.empty((len(rows), self.image_size, self.image_size, 3), np.uint8)
        if len(rows) == 0:
            return images
        if rows.min() < 0 or rows.max() >= len(self):  # FFCV does not check.
            raise IndexError(f"rows {rows.min()} to {rows.max()} of a beton of {len(self)}")
        with self._lock, torch_threads_kept():
            # A new Loader would compile again, so the one that we have gets a new order.
            order = rows.astype(np.uint64)
            self._loader.traversal_order.indices = self._loader.first_traversal_order = order
            filled = 0
            for (batch,) in self._loader:
                images[filled : filled + len(batch)] = batch  # FFCV reuses its buffers.
                filled += len(batch)
        return images


@lru_cache(maxsize=8)
def open_beton(path: Path) -> Beton:
    """Shared by the trials that one process runs. A path in the store names its content."""
    return Beton(path)
