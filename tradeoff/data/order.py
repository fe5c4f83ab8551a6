"""Which images a source holds, and which of them each step sees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np

from tradeoff.fields import Count, Fraction, Positive, Seed
from tradeoff.seeding import permutation


@dataclass(frozen=True)
class Source:
    """The images of one data set that enter a mixture: all or some of its training images."""

    dataset: str
    fraction: Fraction = 1.0
    images: Count | None = None
    classes: Count | None = None
    weight: Positive | None = None
    """This source's share of the samples, relative to the other weights."""
    subset_seed: Seed | None = None
    """Fixes which images and classes are drawn. Without it they follow the sweep's seeds."""
    if_short: Literal["error", "repeat", "all"] = "error"
    nearest: str | None = None
    """A data set. The `images` are then those nearest to its training images, not random ones."""
    by: str | None = None
    """The encoder that judges what is near."""
    readout: str = "output"
    """What is read of that encoder, such as `stage2+stage3`."""

    def __post_init__(self) -> None:
        if self.images is not None and self.fraction != 1:
            raise ValueError("give `images` or `fraction`, not both")
        if self.nearest and self.images is None:
            raise ValueError("`nearest` needs `images`, the number to pick")
        if self.nearest and (self.classes or self.if_short != "error"):
            raise ValueError("`nearest` picks from the whole pool. Remove `classes` and `if_short`")
        if (self.by is not None or self.readout != "output") and not self.nearest:
            raise ValueError("`by` and `readout` say what judges `nearest`. Add it, or remove them")

    @property
    def needs_subset(self) -> bool:
        return self.images is not None or self.classes is not None


def draw_classes(class_counts: Sequence[int], count: int, seed: int) -> np.ndarray:
    """`count` of the classes that have images. A larger count keeps those of a smaller one."""
    shuffled = permutation(len(class_counts), seed, "classes")
    return np.sort(shuffled[np.asarray(class_counts)[shuffled] > 0][:count])


def source_rows(
    labels: np.ndarray, classes: int | None, images: int | None, fraction: float, seed: int
) -> np.ndarray:
    """The rows that a source takes, ascending. A larger number keeps those of a smaller one."""
    rows = permutation(len(labels), seed, "images")
    if classes is not None:
        drawn = draw_classes(np.bincount(labels[labels >= 0]).tolist(), classes, seed)
        rows = rows[np.isin(labels[rows], drawn)]
    return np.sort(rows[: images or share(fraction, len(rows))])


def repeat_rows(available: int, count: int, seed: int) -> np.ndarray:
    """`count` indices below `available`, each as often as any other to within one."""
    return np.sort(np.resize(permutation(available, seed, "repeats"), count))


def share(fraction: float, total: int) -> int:
    return round(fraction * total)


def quotas(sizes: Sequence[int], weights: Sequence[float] | None) -> list[int]:
    """Each source's samples in one epoch. They add up to the sum of the sizes."""
    if weights is None:
        return list(sizes)
    edges = [round(sum(sizes) * edge / sum(weights)) for edge in accumulate(weights)]
    return np.diff(edges, prepend=0).tolist()


@dataclass(frozen=True)
class SampleOrder:
    """Batches as positions in the sources laid end to end: a function of the seed and the step.

    Each source is an endless run of shuffles. An epoch takes the next quota from each, shuffles
    them together, and drops the last partial batch.
    """

    sizes: tuple[int, ...]
    weights: tuple[float, ...] | None
    batch_size: int
    seed: int

    @property
    def steps_per_epoch(self) -> int:
        return sum(self.sizes) // self.batch_size

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        while start < stop:
            epoch, first = divmod(start, self.steps_per_epoch)
            batches = self._epoch(epoch)[first : first + stop - start]
            yield from batches
            start += len(batches)

    def _epoch(self, epoch: int) -> np.ndarray:
        offsets = [0, *accumulate(self.sizes)]
        positions = np.concatenate(
            [
                offsets[source] + self._run(source, epoch * quota, quota)
                for source, quota in enumerate(quotas(self.sizes, self.weights))
            ]
        )
        shuffled = positions[permutation(len(positions), self.seed, "epoch", epoch)]
        return shuffled[: self.steps_per_epoch * self.batch_size].reshape(-1, self.batch_size)

    def _run(self, source: int, start: int, count: int) -> np.ndarray:
        size = self.sizes[source]
        first, last = start // size, (start + max(count, 1) - 1) // size
        passes = [permutation(size, self.seed, "pass", source, n) for n in range(first, last + 1)]
        return np.concatenate(passes)[start - first * size :][:count]
