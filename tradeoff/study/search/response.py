"""How a score responds to a mixture's weights: a ridge regression on their square roots.

The root gives each source diminishing returns, so the best mixture can lie inside the simplex.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tradeoff.seeding import generator
from tradeoff.study.search.weights import whole_percents

MIN_RUNS = 3
PENALTIES = np.logspace(-3, 1, 9)
SHUFFLES = 1999
LEVEL = 0.025
"""Half of the 5% of false alarms that is promised, since some mixtures vary more than others."""
MIN_DISTANCE = 10
"""The percent of the samples in which any two of the best mixtures differ."""


@dataclass(frozen=True)
class Effect:
    size: float
    margin: float
    """Half the width of its 95% interval."""


@dataclass(frozen=True)
class Response:
    percents: np.ndarray
    """[runs, sources]."""
    scores: np.ndarray

    @cached_property
    def penalty(self) -> float:
        """The one with the least error on runs left out."""
        return float(PENALTIES[self._errors(self.scores[:, None]).argmin()])

    @cached_property
    def slopes(self) -> np.ndarray:
        left, values, right = self._decomposed
        centred = self.scores - self.scores.mean()
        return right.T @ (values / (values**2 + self.penalty) * (left.T @ centred))

    def predict(self, percents: np.ndarray) -> np.ndarray:
        offsets = _roots(percents) - _roots(self.percents).mean(axis=0)
        return self.scores.mean() + offsets @ self.slopes

    def best(self, count: int, first: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The rows of `first`, then the best `candidates`, that differ from those before them."""
        ranked = candidates[np.argsort(-self.predict(candidates).round(12), kind="stable")]
        chosen, left = [first[0]], np.concatenate([first, ranked])
        while len(chosen) < count:
            left = left[np.abs(left - chosen[-1]).sum(axis=1) >= 2 * MIN_DISTANCE]
            chosen.append(left[0])
        return np.array(chosen)

    @cached_property
    def held_out(self) -> np.ndarray:
        """Each run's score as a fit to the other runs predicts it, with its own penalty."""
        others = ~np.eye(len(self.scores), dtype=bool)
        fits = (Response(self.percents[rows], self.scores[rows]) for rows in others)
        return np.array([fit.predict(own) for fit, own in zip(fits, self.percents, strict=True)])

    @property
    def quality(self) -> float:
        """The cross-validated R squared: 1 is perfect, and 0 or less no better than the mean."""
        if not np.ptp(self.scores):
            return 0.0
        return float(1 - np.mean((self.scores - self.held_out) ** 2) / self.scores.var())

    @cached_property
    def p_value(self) -> float:
        """How often the scores are predicted as well after they are shuffled among the runs."""
        copies = np.repeat(self.scores[:, None], SHUFFLES, axis=1)
        shuffled = generator(0, "shuffled scores").permuted(copies, axis=0)
        errors = self._errors(np.column_stack([self.scores, shuffled])).min(axis=0)
        return float(np.mean(errors <= errors[0] * (1 + 1e-9)))

    @property
    def tells_apart(self) -> bool:
        return self.p_value <= LEVEL and self.quality > 0

    def effects(self) -> list[Effect]:
        """What an equal share of each source adds to equal shares of all the others."""
        count = self.percents.shape[1]
        return self._estimates(np.sqrt(1 / count) - (1 - np.eye(count)) * np.sqrt(1 / (count - 1)))

    def proven_peak(self) -> np.ndarray:
        """The peak over the best source, and those whose slope is clearly above zero.

        A root is steepest at zero, so the plain peak gives a share to any lucky source.
        """
        proven = np.arange(len(self.slopes)) == self.slopes.argmax()
        for source, slope in enumerate(self._estimates(np.eye(len(proven)))):
            proven[source] |= slope.size > slope.margin
        percents = np.zeros(len(proven), int)
        percents[proven] = peak(self.slopes[proven])
        return percents

    def clearly_better(self, source: int, other: int) -> bool:
        """Whether a source's slope is above another's by more than the interval."""
        sources = np.eye(len(self.slopes))
        leads = self._estimates(sources[[source]] - sources[other])
        return any(lead.size > lead.margin for lead in leads)

    def _estimates(self, contrasts: np.ndarray) -> list[Effect]:
        """Estimates each source's effect.

        By least squares with no penalty, whose intervals are exact. Empty with too few runs.
        """
        from scipy.special import stdtrit

        runs, count = self.percents.shape
        left, values, right = self._decomposed
        if runs < count + 2 or values.min() < 1e-8:
            return []
        centred, freedom = self.scores - self.scores.mean(), runs - count - 1
        deviation = np.linalg.norm(centred - left @ (left.T @ centred)) / np.sqrt(freedom)
        loads = contrasts @ right.T / values
        margins = stdtrit(freedom, 0.975) * deviation * np.linalg.norm(loads, axis=1)
        return [Effect(*pair) for pair in zip(loads @ (left.T @ centred), margins, strict=True)]

    @cached_property
    def _decomposed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        roots = _roots(self.percents)
        return np.linalg.svd(roots - roots.mean(axis=0), full_matrices=False)

    def _errors(self, scores: np.ndarray) -> np.ndarray:
        """Cross-validates ridge regression by leaving out one run at a time.

        [penalties, n] squared errors on runs left out, for [runs, n] scores, in closed form.
        """
        left, values, _ = self._decomposed
        centred, errors = scores - scores.mean(axis=0), []
        for penalty in PENALTIES:
            kept = left * values**2 / (values**2 + penalty)
            leverage = 1 / len(scores) + (kept * left).sum(axis=1, keepdims=True)
            residuals = (centred - kept @ (left.T @ centred)) / (1 - leverage)
            errors.append((residuals**2).sum(axis=0))
        return np.array(errors)


def peak(slopes: np.ndarray) -> np.ndarray:
    """The percents with the largest sum of slope x root. By Cauchy-Schwarz, the squared slopes."""
    if np.abs(slopes).max() < 1e-12:
        return whole_percents(np.ones(len(slopes)))
    if slopes.max() < 1e-12:
        return 100 * (np.arange(len(slopes)) == slopes.argmax())
    return whole_percents(slopes.clip(min=0) ** 2)


def _roots(percents: np.ndarray) -> np.ndarray:
    return np.sqrt(percents / 100)
