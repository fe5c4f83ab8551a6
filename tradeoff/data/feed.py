"""Batches on the device, from a resident copy of the mixture or streamed. Both give the same."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from tradeoff.data.mixture import CHUNK_BYTES, Mixture
from tradeoff.data.order import SampleOrder

# On the CPU the page cache already holds the beton, once for all the trials of a node.
CPU_RESIDENT_BYTES = 2**29
GPU_RESIDENT_SHARE = 0.25

Batch = tuple[Tensor, Tensor]
"""uint8 images [B, S, S, 3], and their positions [B] in the mixture."""


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """A copy that does not wait for the device."""
    tensor = torch.as_tensor(array)
    pinned = tensor.pin_memory() if device.type == "cuda" else tensor
    return pinned.to(device, non_blocking=True)


def gpu_room(device: torch.device) -> float:
    """The bytes that this process may still take, within its share of the card."""
    free, total = torch.cuda.mem_get_info(device)
    share = torch.cuda.get_per_process_memory_fraction(device) * total
    return min(free + torch.cuda.memory_reserved(device), share) - torch.cuda.memory_allocated(
        device
    )


def fits(mixture: Mixture, device: torch.device) -> bool:
    room = GPU_RESIDENT_SHARE * gpu_room(device) if device.type == "cuda" else CPU_RESIDENT_BYTES
    return len(mixture) * mixture.image_bytes <= room


def one_ahead(batches: Iterator[Batch], device: torch.device) -> Iterator[Batch]:
    """Moves batches to the device. A thread makes and copies the next while this one is in use."""
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def fetch() -> Batch | None:
        batch = next(batches, None)
        if batch is None or stream is None:
            return batch
        with torch.cuda.stream(stream):
            batch = to_device(batch[0], device), to_device(batch[1], device)
        stream.synchronize()  # Only this thread waits.
        return batch

    with ThreadPoolExecutor(1, "feed") as thread:
        ahead = thread.submit(fetch)
        while batch := ahead.result():
            ahead = thread.submit(fetch)
            if stream is not None:
                for tensor in batch:  # Or the allocator may reuse it while a step reads it.
                    tensor.record_stream(torch.cuda.current_stream(device))
            yield batch


class Feed:
    def __init__(
        self,
        mixture: Mixture,
        order: SampleOrder,
        device: torch.device,
        resident: bool | None = None,
    ) -> None:
        self.mixture, self.order, self.device = mixture, order, device
        if resident is None:
            resident = fits(mixture, device)
        self._images = self._load() if resident else None

    def __call__(self, start: int, stop: int) -> Iterator[Batch]:
        """The batches of steps `start` to `stop` - 1."""
        order = self.order.batches(start, stop)
        if self._images is None:
            yield from self._stream(order)
            return
        for batch in order:
            positions = to_device(batch, self.device)
            yield self._images.index_select(0, positions), positions

    def _load(self) -> Tensor:
        size = self.mixture.image_size
        shape = (len(self.mixture), size, size, 3)
        images, filled = torch.empty(shape, dtype=torch.uint8, device=self.device), 0
        for chunk in self.mixture.chunks():
            images[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
        return images

    def _stream(self, order: Iterator[np.ndarray]) -> Iterator[Batch]:
        batch_size = self.order.batch_size
        batches_a_chunk = max(1, CHUNK_BYTES // (batch_size * self.mixture.image_bytes))

        def chunks() -> Iterator[Batch]:
            while batches := list(islice(order, batches_a_chunk)):
                positions = np.concatenate(batches)
                yield self.mixture.read(positions), torch.from_numpy(positions)

        for chunk in one_ahead(chunks(), self.device):
            yield from zip(*(tensor.split(batch_size) for tensor in chunk), strict=True)
