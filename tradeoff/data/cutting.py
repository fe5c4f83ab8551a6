"""The feed for photographs of uneven shapes, whose views are cut as they are decoded."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tradeoff.data.augment import draw_boxes
from tradeoff.data.feed import Batch, one_ahead
from tradeoff.data.mixture import Mixture
from tradeoff.data.order import SampleOrder
from tradeoff.data.views import Crops, resize
from tradeoff.seeding import generator


@dataclass(frozen=True)
class CuttingFeed:
    """Its images are uint8 [B, views, S, S, 3]. A smaller view lies in its slot's top left."""

    mixture: Mixture
    order: SampleOrder
    crops: tuple[Crops, ...]
    device: torch.device
    threads: int

    def __call__(self, start: int, stop: int) -> Iterator[Batch]:
        """The batches of steps `start` to `stop` - 1. Each is cut while the one before trains."""
        steps = enumerate(self.order.batches(start, stop), start)
        with ThreadPoolExecutor(self.threads, "cut") as cutters:
            cut = ((self._cut(n, rows, cutters), torch.from_numpy(rows)) for n, rows in steps)
            yield from one_ahead(cut, self.device)

    def boxes(self, step: int, shapes: np.ndarray) -> np.ndarray:
        """[B, views, 4]: the top, left, height and width of each view of each (height, width)."""
        rng = generator(self.order.seed, "boxes", step)
        each = [draw_boxes(rng, shapes, c.augment) for c in self.crops for _ in range(c.count)]
        return np.stack(each, axis=1).astype(int)

    def _cut(self, step: int, positions: np.ndarray, cutters: Executor) -> Tensor:
        images = self.mixture.uncut(positions, cutters)
        sizes = [crops.size for crops in self.crops for _ in range(crops.count)]
        views = np.zeros((len(images), len(sizes), max(sizes), max(sizes), 3), np.uint8)

        def cut(image: np.ndarray, boxes: np.ndarray, slots: np.ndarray) -> None:
            for (top, left, height, width), slot, size in zip(boxes, slots, sizes, strict=True):
                box = np.ascontiguousarray(image[top : top + height, left : left + width])
                slot[:size, :size] = resize(torch.from_numpy(box)[None], size)[0].numpy()

        shapes = np.array([image.shape[:2] for image in images])
        list(cutters.map(cut, images, self.boxes(step, shapes), views))
        return torch.from_numpy(views)
