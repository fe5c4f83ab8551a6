"""The kind of label in which each image has any number of tags."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from data_prep.label_kinds import TagLabels
from tradeoff.evaluation.task import Answers
from tradeoff.evaluation.values import Values, without_confidence

if TYPE_CHECKING:
    from torch import Tensor

SLOPES = 1.0, 50.0
"""Of a logit on a regression's estimate. It is never negative, which would reverse the ranking."""


@dataclass(frozen=True)
class Tags(Values):
    """A label is 1 or 0 for each tag. Outputs are logits, and answers are probabilities."""

    kind = TagLabels.name
    metrics = ("mean_average_precision",)
    default_metric = metrics[0]

    @cached_property
    def strata(self) -> np.ndarray:
        return TagLabels.strata(self.labels)

    @cached_property
    def scored(self) -> np.ndarray:
        labels = self.labels[self.counted]
        return np.flatnonzero((labels == 1).any(axis=0) & (labels == 0).any(axis=0))

    def known(self, tag: int) -> np.ndarray:
        """The rows that count in that tag's score."""
        return np.flatnonzero(self.counted & ~np.isnan(self.labels[:, tag]))

    def weights(self, metric: str) -> np.ndarray:
        """Each tag has the same share of the score, which the images that have it divide."""
        has = (self.labels[:, self.scored] == 1) & self.counted[:, None]
        return (has / has.sum(axis=0)).mean(axis=1) if has.size else super().weights(metric)

    def score(self, predicted: np.ndarray, metric: str) -> float | None:
        each = [self._of_tag(tag, predicted)[0] for tag in self.scored]
        return float(np.mean(each)) if each else None

    def chance(self, metric: str) -> float:
        return self.score(np.zeros(self.labels.shape), metric) or 0.0

    def influence(self, runs: np.ndarray, metric: str) -> np.ndarray:
        total = np.zeros(len(self.labels))
        for tag in self.scored:
            total[self.known(tag)] += np.mean([self._of_tag(tag, run)[1] for run in runs], axis=0)
        return self.by_group(total / max(len(self.scored), 1))

    def _of_tag(self, tag: int, predicted: np.ndarray) -> tuple[float, np.ndarray]:
        rows = self.known(tag)
        return average_precision(self.labels[rows, tag], predicted[rows, tag])

    def label_counts(self, rows: np.ndarray) -> np.ndarray:
        return (self.labels[rows] == 1).sum(axis=0)

    def targets(self, rows: np.ndarray) -> np.ndarray:
        return self.labels[rows].astype(np.float32)

    @staticmethod
    def loss(outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """The binary cross-entropy of the tags that are known. It smooths no label."""
        from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

        each = cross_entropy(outputs, targets.nan_to_num(), reduction="none")
        return (each * ~targets.isnan()).mean(dim=1)

    def answers(self, outputs: np.ndarray, offset: np.ndarray) -> Answers:
        return without_confidence(_sigmoid(outputs + offset).astype(np.float32))

    def prior_offset(self, rows: np.ndarray | None) -> np.ndarray:
        """Returns each tag's log-odds here, less its log-odds in the fit."""

        def log_odds(labels: np.ndarray) -> np.ndarray:
            return np.log(((labels == 1).sum(axis=0) + 0.5) / ((labels == 0).sum(axis=0) + 0.5))

        return log_odds(self.labels) - log_odds(self.labels if rows is None else self.labels[rows])

    def calibration(self, estimates: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        """Platt's scaling, whose softened labels keep a few right answers from giving certainty."""
        from scipy.optimize import minimize

        ones, zeros = targets.sum(), (1 - targets).sum()
        soft, x = (
            np.where(targets, (ones + 1) / (ones + 2), 1 / (zeros + 2)),
            estimates.astype(float),
        )

        def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
            logits = line[0] * x + line[1]
            errors = _sigmoid(logits) - soft
            total = (np.logaddexp(0, logits) - soft * logits).sum()
            return total, np.array([errors @ x, errors.sum()])

        factor, shift = minimize(loss, [4.0, -2.0], jac=True, bounds=[SLOPES, (None, None)]).x
        return factor, shift

    def outputs_for(self, means: np.ndarray) -> np.ndarray:
        return np.log((means + 1e-4) / (1 - means + 1e-4))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def average_precision(has: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """Returns AP, the mean precision at the images that have the tag, and each image's influence.

    That is the derivative of AP by the image's weight. With y for `has`, P for its sum, and n and p
    for the number and the precision of the images that score at least as high as a given one, it is
    (y_j (p_j - AP) + the sum of y_i (y_j - p_i) / n_i over the i that score at most as j does) / P.
    """
    _, level, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    hits, above = np.bincount(level, has), counts.cumsum()
    precision = hits.cumsum() / above
    mean = float(hits @ precision / hits.sum())
    gains, losses = ((hits * x / above)[::-1].cumsum()[::-1][level] for x in (1, precision))
    return mean, (has * (precision[level] - mean + gains) - losses) / hits.sum()
