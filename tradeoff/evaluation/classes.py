"""The kind of label in which each image has exactly one class."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from data_prep.label_kinds import CLASSES
from tradeoff.evaluation.task import Answers, Truth

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Classes(Truth):
    """A label is an index into the task's classes. A model's outputs are logits."""

    kind = CLASSES
    metrics = "accuracy", "balanced_accuracy"
    default_metric = "balanced_accuracy"

    @property
    def strata(self) -> np.ndarray:
        return self.labels

    @property
    def scored(self) -> np.ndarray:
        return np.unique(self.labels[self.counted])

    def weights(self, metric: str) -> np.ndarray:
        """Each image's share of the score. Balanced accuracy gives each class the same."""
        weights = self.counted.astype(float)
        if metric == "balanced_accuracy":
            weights /= np.bincount(self.labels, weights).clip(min=1)[self.labels]
        return weights / (weights.sum() or 1)

    def score(self, predicted: np.ndarray, metric: str) -> float | None:
        if not len(self):
            return None
        right, labels = (predicted == self.labels)[self.counted], self.labels[self.counted]
        if metric == "accuracy":
            return float(right.mean())
        counts = np.bincount(labels)
        return float((np.bincount(labels, right)[counts > 0] / counts[counts > 0]).mean())

    def chance(self, metric: str) -> float:
        return float(np.bincount(self.labels, self.weights(metric)).max())

    def influence(self, runs: np.ndarray, metric: str) -> np.ndarray:
        """Sums w * (r - score) over each group, where r is how often an image is answered rightly.

        Each image is set against the whole score, not its class's, so that a class of one group
        still adds to the variance.
        """
        weights, right = self.weights(metric), np.mean(runs == self.labels, axis=0)
        shares = (weights * (right - weights @ right))[self.counted]
        return np.bincount(np.unique(self.groups[self.counted], return_inverse=True)[1], shares)

    @cached_property
    def present(self) -> np.ndarray:
        """The classes that have an image here. A model has an output for each."""
        return np.unique(self.labels)

    def label_counts(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.targets(rows))

    def targets(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.present, self.labels[rows])

    @staticmethod
    def loss(outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets, reduction="none", label_smoothing=smoothing)

    def answers(self, outputs: np.ndarray, offset: np.ndarray) -> Answers:
        best = outputs.argmax(axis=1)
        log_p = _log_softmax(outputs + offset)
        return Answers(self.present[best], np.exp(log_p[np.arange(len(best)), best]))

    def prior_offset(self, rows: np.ndarray | None) -> np.ndarray:
        """Returns log(a class's share here / its share in the fit), by Bayes' rule.

        A fit that weights all classes alike finds the rare ones, but takes them for as common as
        the others. Adding this to its logits gives the probabilities that hold for these images.
        """
        counts = np.bincount(self.labels)[self.present]
        fitted = np.ones(len(counts)) if rows is None else np.bincount(self.targets(rows))
        return np.log(counts / counts.sum() / (fitted / fitted.sum()))

    def sharpening(self, outputs: np.ndarray, offset: np.ndarray, rows: np.ndarray) -> float:
        """Temperature scaling: the factor on the logits that gives the least log-loss.

        As in Platt's scaling the labels are softened, so a few right answers give no certainty.
        """
        from scipy.optimize import minimize_scalar

        doubt, spread = 1 / (len(rows) + 2), float(outputs.std()) or 1.0
        own = np.arange(len(rows)), self.targets(rows)

        def loss(log_factor: float) -> float:
            log_p = _log_softmax(np.exp(log_factor) * outputs / spread + offset)
            return -((1 - doubt) * log_p[own].mean() + doubt * log_p.mean())

        return float(np.exp(minimize_scalar(loss, bounds=(-5, 5), method="bounded").x) / spread)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
