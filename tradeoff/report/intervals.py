"""The one engine for intervals. A pair of entries gets the same interval wherever it is shown."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tradeoff.evaluation.kinds import TRUTH_OF
from tradeoff.evaluation.labels import FOLDS
from tradeoff.evaluation.task import Truth
from tradeoff.report.scores import Scores

CONFIDENCE, MOST_SEEDS = 0.95, 50
ERROR_WITH_ALL_FOLDS = (1 - 1 / FOLDS) ** 0.5
"""The share of a fold's error that is left, if errors fall with the square root of the labels."""
INTERVAL_HEADER = "difference", "95% from", "95% to"
INTERVALS = (
    "Differences are in points. Each 95% interval holds for its own pair, and allows for the "
    "seeds, the label draws and the scored images. From one label draw, it holds for those labels."
)


@dataclass(frozen=True)
class Gap:
    difference: float
    margin: float | None
    """Half the width of its interval. None when a side has one seed, whose variance is unknown."""
    seeds_to_settle: int | None = None
    """How many seeds would make a gap of this size clear. None when no number would."""

    @property
    def clear(self) -> bool:
        """Whether the interval lies above zero."""
        return self.margin is not None and self.difference > self.margin

    @property
    def apart(self) -> bool:
        """Whether it lies on either side of zero."""
        return self.margin is not None and abs(self.difference) > self.margin

    def cells(self) -> list[str]:
        """The difference in points, and the two ends of its interval."""
        if self.margin is None:
            return [points(self.difference), "", ""]
        return [points(self.difference + side * self.margin) for side in (0, -1, 1)]


def gap(first: Scores, second: Scores | None = None) -> Gap:
    """Adds the variances from seeds, and from the label draws and the images that both share.

    Their interactions are counted more than once, so the interval errs on the wide side. Runs of
    the same encoders are paired by seed too: pass their difference alone.
    """
    sides = [(first, 1), *([(second, -1)] if second else [])]
    difference = sum(sign * side.mean for side, sign in sides)
    seeds = [side.by_seed for side, _ in sides if side.seeded]
    if any(len(scores) < 2 for scores in seeds):
        return Gap(difference, None)
    shared = _shared_variances(sides)
    if shared is None:
        return Gap(difference, None)

    def margin(num_seeds: int | None) -> float:
        counts = [num_seeds or len(scores) for scores in seeds]
        own = [(s.var(ddof=1) / count, count) for s, count in zip(seeds, counts, strict=True)]
        return _margin([*shared, *own])

    more = range(max(map(len, seeds), default=MOST_SEEDS) + 1, MOST_SEEDS + 1)
    enough = next((count for count in more if margin(count) < abs(difference)), None)
    return Gap(difference, margin(None), enough)


def standard_error(first: Scores, second: Scores) -> float:
    """Returns the standard error of the difference between their mean scores.

    What cannot be known, such as one seed's variance, counts as 0.
    """
    seeds = (side.by_seed for side in (first, second) if side.seeded and len(side.by_seed) > 1)
    shared = _shared_variances([(first, 1), (second, -1)]) or []
    return math.sqrt(sum(v for v, _ in shared) + sum(s.var(ddof=1) / len(s) for s in seeds))


def _shared_variances(sides: Sequence[tuple[Scores, int]]) -> list[tuple[float, int]] | None:
    """The variances of a signed sum of means, from the label draws and from each task's images.

    Each comes with the number of things that it is a mean over. None if a task has one group.
    """
    draws = np.sum([sign * side.test[side.finished].mean(axis=0) for side, sign in sides], axis=0)
    shared = [(draws.var(ddof=1) / len(draws), len(draws))] if len(draws) > 1 else []
    for task in sides[0][0].influence:
        influence = np.sum([sign * side.influence[task] for side, sign in sides], axis=0)
        if len(influence) < 2:
            return None
        shared.append((len(influence) * influence.var(ddof=1), len(influence)))
    return shared


def _margin(means: list[tuple[float, int]]) -> float:
    """Returns half the width of the 95% interval of a sum of means.

    It takes each mean's variance and count, and uses Satterthwaite's degrees of freedom.
    """
    from scipy.special import stdtrit

    total = sum(variance for variance, _ in means)
    if not total > 1e-20:  # Rounding error must not pass for a clear difference.
        return 1e-9
    freedom = total**2 / sum(variance**2 / (count - 1) for variance, count in means)
    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(total)


class Estimate(NamedTuple):
    """A score with its 95% interval."""

    score: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.score:.1%} (95% interval {self.low:.1%} to {self.high:.1%})"


def wilson(score: float, variance: float, effective_size: float) -> Estimate:
    """Wilson's interval for a share of right answers, which also holds near 0 and 1.

    Its sample size is the one that would give this variance, and at most `effective_size`.
    """
    score, z = min(max(score, 0.0), 1.0), 1.959964
    spread = score * (1 - score)
    count = (
        min(effective_size, spread / variance) if min(variance, spread) > 1e-20 else effective_size
    )
    centre, half = score + z**2 / 2 / count, z * math.sqrt(spread / count + (z / 2 / count) ** 2)
    low, high = ((centre + side * half) / (1 + z**2 / count) for side in (-1, 1))
    return Estimate(score, max(low, 0.0), min(high, 1.0))


def log_interval(score: float, variance: float, effective_size: float) -> Estimate:
    """The interval for R². It is symmetric in log(1 - R²), the log of a ratio of two variances.

    A few large errors can make most of that ratio, and a sample may lack them. So its variance is
    taken to be at least what normal errors and labels would give, and Student's t has a fifth of
    the usual degrees of freedom.
    """
    from scipy.special import stdtrit

    rest, size = max(1 - score, 1e-12), max(effective_size, 2)
    error = math.sqrt(max(variance / rest**2, 4 * max(score, 0) / size))
    factor = math.exp(min(stdtrit(max(size / 5, 1), (1 + CONFIDENCE) / 2) * error, 10))
    return Estimate(score, 1 - rest * factor, 1 - rest / factor)


def interval(
    metric: str, score: float, variance: float, effective_size: float, optimism: float | None = None
) -> Estimate:
    """Gives a score the interval that suits its metric. One from validation has an `optimism`.

    That is a guess and may be nothing, so it lowers only the score and the lower end. The upper end
    rises, since the final model has more labels than those that were validated.
    """
    method = wilson if TRUTH_OF[metric].scores_are_shares else log_interval
    plain = Estimate(*map(float, method(score, variance, effective_size)))
    if optimism is None:
        return plain
    lowered = method(score - optimism, variance, effective_size)
    high = 1 - (1 - plain.high) * ERROR_WITH_ALL_FOLDS
    return Estimate(float(lowered.score), min(float(lowered.low), plain.low), high)


def usual_variance(metric: str, score: float) -> float:
    """The variance of such a score, times the effective number of images."""
    if TRUTH_OF[metric].scores_are_shares:
        return score * (1 - score)
    return 4 * (1 - score) ** 2


def estimate(
    truth: Truth, predicted: np.ndarray, metric: str, optimism: float | None = None
) -> Estimate:
    """Scores one model's answers, less any `optimism`. Images of one group count as one."""
    influence, score = truth.influence(predicted[None], metric), truth.score(predicted, metric)
    assert score is not None
    return interval(metric, score, influence @ influence, truth.effective_size(metric), optimism)


def mean_estimate(
    scores: Scores, metric: str, effective_size: float, optimism: float | None = None
) -> Estimate:
    """Gives the mean score over seeds and label draws, with an interval that allows for both."""
    variance = sum(v for v, _ in _shared_variances([(scores, 1)]) or ())
    if len(seeds := scores.by_seed) > 1:
        variance += seeds.var(ddof=1) / len(seeds)
    return interval(metric, scores.mean, variance, effective_size, optimism)


class Comparison:
    """Named entries under one protocol, of which the finished ones can be compared."""

    def __init__(self, scores: Mapping[str, Scores]) -> None:
        self.scores = {name: found for name, found in scores.items() if found.finished.any()}
        self.absent = [name for name in scores if name not in self.scores]

    def holds(self, *names: str) -> bool:
        return self.scores.keys() >= set(names)

    @property
    def has_intervals(self) -> bool:
        return all(len(found.by_seed) > 1 for found in self.scores.values() if found.seeded)

    def gap(self, first: str, second: str) -> Gap:
        return gap(self.scores[first], self.scores[second])

    def ahead(self, first: str, second: str) -> bool:
        """Tells whether the first leads by more than the interval."""
        return self.gap(first, second).clear

    def higher(self, first: str, second: str) -> bool:
        """Tells whether the first leads by any amount."""
        return self.scores[first].mean > self.scores[second].mean


def points(difference: float) -> str:
    return f"{100 * difference:+z.2f}"
