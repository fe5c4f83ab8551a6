"""The gap between any two encoders' accuracies, also where one of them has no seeds."""

import math
from dataclasses import dataclass

import numpy as np

from tradeoff.report.paired import CONFIDENCE, MOST_SEEDS


@dataclass(frozen=True)
class Hits:
    """How often an entry is right on the test images, as means over all but one thing."""

    by_seed: np.ndarray | None
    """None for weights that no seed made."""
    by_draw: np.ndarray
    by_image: np.ndarray | None
    """None when its predictions cannot be read."""
    num_images: int
    """That are independent of one another."""

    @property
    def mean(self) -> float:
        return float(self.by_draw.mean())


@dataclass(frozen=True)
class Gap:
    difference: float
    margin: float | None
    """Half the width of its interval. None when a side has one seed, whose luck is unknown."""
    seeds_to_settle: int | None
    """How many seeds would make a gap of this size clear. None when no number would."""

    @property
    def clear(self) -> bool:
        return self.margin is not None and self.difference > self.margin


def gap(first: Hits, second: Hits) -> Gap:
    """Adds the variances from seeds, and from the label draws and test images that both share.

    Their interactions are counted more than once, so the interval errs on the wide side.
    """
    difference = first.mean - second.mean
    seeds = [side.by_seed for side in (first, second) if side.by_seed is not None]
    if any(len(scores) < 2 for scores in seeds):
        return Gap(difference, None, None)
    draws = first.by_draw - second.by_draw
    shared = [(draws.var(ddof=1), len(draws))] if len(draws) > 1 else []
    if first.by_image is None or second.by_image is None:
        each = sum(side.mean * (1 - side.mean) for side in (first, second))
    else:
        each = (first.by_image - second.by_image).var(ddof=1)
    shared.append((each, first.num_images))

    def margin(num_seeds: int | None) -> float:
        return _margin([*shared, *((s.var(ddof=1), num_seeds or len(s)) for s in seeds)])

    more = range(max(map(len, seeds), default=MOST_SEEDS) + 1, MOST_SEEDS + 1)
    enough = next((count for count in more if margin(count) < abs(difference)), None)
    return Gap(difference, margin(None), enough)


def _margin(samples: list[tuple[float, int]]) -> float:
    """For a sum of means, from each one's variance and count, with Satterthwaite's freedom."""
    from scipy.special import stdtrit

    total = sum(variance / count for variance, count in samples)
    if not total > 0:
        return 0.0
    freedom = total**2 / sum((variance / count) ** 2 / (count - 1) for variance, count in samples)
    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(total)
