"""Paired comparisons of entries that were run with the same seeds and the same label draws."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

CONFIDENCE, POWER = 0.95, 0.8
MOST_SEEDS = 50
ROUNDING = 1e-9
"""A standard error below this is floating-point noise: the runs did not vary."""


@dataclass(frozen=True)
class Comparison:
    means: np.ndarray
    num_seeds: int
    margin: float | None = None
    """Half the width of every difference's interval. None when the runs cannot show one."""
    detectable: float | None = None
    """The true gap between two entries that would be found four times in five."""
    seed_share: float = 1.0
    """Of the variance. The rest comes from the label draws, and more seeds do not shrink it."""

    def difference(self, first: int, second: int) -> float:
        return float(self.means[first] - self.means[second])

    def ahead(self, first: int, second: int) -> bool:
        return self.margin is not None and self.difference(first, second) > self.margin

    def apart(self, first: int, second: int) -> bool:
        return self.ahead(first, second) or self.ahead(second, first)

    def seeds_to_settle(self, first: int, second: int) -> int | None:
        """With how many seeds a gap of this size would be clear. None if 50 would not do."""
        if self.margin is None or self.detectable is None:
            return None
        entries = len(self.means)
        error = self.margin / _thresholds(entries, (entries - 1) * (self.num_seeds - 1))[0]
        for count in (n for n in (3, 4, 5, 6, 8, 10, 15, 20, 30, MOST_SEEDS) if n > self.num_seeds):
            shrunk = error * math.sqrt(1 - self.seed_share * (1 - self.num_seeds / count))
            gap = abs(self.difference(first, second))
            # No threshold is under 1.96, which spares most of the slow exact ones.
            if (
                gap > 1.96 * shrunk
                and gap > _thresholds(entries, (entries - 1) * (count - 1))[0] * shrunk
            ):
                return count
        return None

    def rivals(self, entry: int) -> list[int]:
        """The other entries that it is not shown to be ahead of."""
        return [n for n in range(len(self.means)) if n != entry and not self.ahead(entry, n)]


def compare(scores: np.ndarray) -> Comparison:
    """Tukey's simultaneous intervals for all differences, from [entries, seeds, draws] scores."""
    num_entries, num_seeds, _ = scores.shape
    means = scores.mean(axis=(1, 2))
    if num_entries < 2 or num_seeds < 2:
        return Comparison(means, num_seeds)
    error, freedom = _standard_error(scores)
    if error == 0:
        return Comparison(means, num_seeds)
    critical, noncentrality = _thresholds(num_entries, freedom)
    of_seeds = 2 * _interaction(scores.mean(axis=2))[0] / num_seeds / error**2
    return Comparison(means, num_seeds, critical * error, noncentrality * error, of_seeds)


def complete_block(finished: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From [entries, seeds] flags: the most entries that share a seed, and all that they share."""
    blocks = [(entries, finished[entries].all(axis=0)) for entries in finished.T if entries.any()]
    empty = np.zeros(0, bool), np.zeros(0, bool)
    entries, seeds = max(blocks, key=lambda block: (block[0].sum(), block[1].sum()), default=empty)
    return np.flatnonzero(entries), np.flatnonzero(seeds)


def _standard_error(scores: np.ndarray) -> tuple[float, int]:
    """Of a difference between two entries' means, with its degrees of freedom (Satterthwaite's).

    A label draw that suits one entry does so under every seed, so the seeds cannot reveal it. Its
    share is added when the draws show one. It can only widen an interval.
    """
    _, num_seeds, num_draws = scores.shape
    by_seed, freedom = _interaction(scores.mean(axis=2))
    variance = by_seed / num_seeds
    if math.sqrt(variance) < ROUNDING:
        return 0.0, freedom
    if num_draws > 1:
        by_draw, draw_freedom = _interaction(scores.mean(axis=1))
        extra = max(by_draw - _interaction(scores)[0] / num_seeds, 0) / num_draws
        blended = (variance + extra) ** 2 / (variance**2 / freedom + extra**2 / draw_freedom)
        variance, freedom = variance + extra, min(freedom, round(blended))
    return math.sqrt(2 * variance), freedom


def _interaction(table: np.ndarray) -> tuple[float, int]:
    """The mean square of a table's highest interaction, and its degrees of freedom."""
    for axis in range(table.ndim):
        table = table - table.mean(axis=axis, keepdims=True)
    freedom = math.prod(size - 1 for size in table.shape)
    return float((table**2).sum() / freedom), freedom


@cache
def _thresholds(num_entries: int, freedom: int) -> tuple[float, float]:
    """In standard errors: the gap that is significant, and the one that is detectable."""
    from scipy import special, stats  # Most of a second, which a report on one seed is spared.

    critical = stats.studentized_range.ppf(CONFIDENCE, num_entries, freedom) / math.sqrt(2)
    return float(critical), float(special.nctdtrinc(freedom, 1 - POWER, critical))
