"""The kind of label in which each image has a number, such as a severity or an age."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from data_prep.label_kinds import NumberLabels
from tradeoff.evaluation.task import Answers
from tradeoff.evaluation.values import Values, without_confidence

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Number(Values):
    """A model's output is standardised. Its `unit` and its offset bring back the user's units."""

    kind = NumberLabels.name
    metrics = ("r2",)
    default_metric = metrics[0]
    scores_are_shares = False

    @cached_property
    def strata(self) -> np.ndarray:
        return NumberLabels.strata(self.labels)

    @property
    def scored(self) -> np.ndarray:
        return np.arange(int(len(np.unique(self.labels[self.counted])) > 1))

    def score(self, predicted: np.ndarray, metric: str) -> float | None:
        """R², the share of the labels' variance that the answers explain."""
        if not len(self.scored):
            return None
        errors = (predicted - self.labels)[self.counted]
        return float(1 - np.mean(errors**2) / self.labels[self.counted].var())

    def details(self, predicted: np.ndarray) -> dict[str, float | None]:
        errors = np.abs(predicted - self.labels)[self.counted]
        return {"mean_absolute_error": float(errors.mean()) if len(errors) else None}

    def chance(self, metric: str) -> float:
        return 0.0

    def influence(self, runs: np.ndarray, metric: str) -> np.ndarray:
        """Sums ((1 - R²) d² - e²) / sum(d²) over each group.

        Here e is an image's error, and d is its label's distance from the mean.
        """
        if not len(self.scored):
            return self.by_group(np.zeros(len(self.labels)))
        labels, counted = self.labels[:, 0], self.counted
        errors = np.mean((runs[..., 0] - labels) ** 2, axis=0)
        spreads = (labels - labels[counted].mean()) ** 2
        total = spreads[counted].sum()
        return self.by_group((errors[counted].sum() / total * spreads - errors) / total)

    def label_counts(self, rows: np.ndarray) -> np.ndarray:
        return np.array([len(rows)])

    @property
    def unit(self) -> float:
        return float(self.labels.std()) or 1.0

    def targets(self, rows: np.ndarray) -> np.ndarray:
        return ((self.labels[rows] - self.labels.mean()) / self.unit).astype(np.float32)

    @staticmethod
    def loss(outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return (outputs - targets).square().mean(dim=1) / 2

    def answers(self, outputs: np.ndarray, offset: np.ndarray) -> Answers:
        return without_confidence(outputs + offset)

    def prior_offset(self, rows: np.ndarray | None) -> np.ndarray:
        return self.labels.mean(axis=0)

    def calibration(self, estimates: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        return 1.0, 0.0

    def outputs_for(self, means: np.ndarray) -> np.ndarray:
        return means
