"""Every evaluation, label budget and label draw of one encoder on one task."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tradeoff.evaluation.knn import knn_votes
from tradeoff.evaluation.labels import LabelPool
from tradeoff.evaluation.logistic import Scaler, fit_probe
from tradeoff.evaluation.paper_probe import paper_logits
from tradeoff.evaluation.scores import describe_labels
from tradeoff.evaluation.settings import Budget


class Prober:
    """Predicts the test images, then the validation images. It is never given a test label."""

    def __init__(self, train: Tensor, test: Tensor, pool: LabelPool) -> None:
        self.train, self.pool = train, pool
        self.queries = torch.cat([test, train[pool.validation_rows]])

    def run(
        self, evaluations: Sequence[str], budgets: Sequence[Budget], num_draws: int
    ) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        """The description of each fit, with its predictions."""
        for budget in budgets:
            for draw in range(budget.num_draws(self.pool.counts, num_draws)):
                rows = self.pool.draw(budget, draw)
                for evaluation in evaluations:
                    predictions, details = self.predict(evaluation, rows)
                    labels = describe_labels(budget, draw, self.pool)
                    yield {"evaluation": evaluation, **labels, **details}, predictions

    def predict(self, evaluation: str, rows: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        classes, labels = np.unique(self.pool.labels[rows], return_inverse=True)
        details: dict[str, Any] = {}
        y = torch.from_numpy(labels).to(self.train.device)
        if evaluation == "linear":
            scaler, train, queries = self._scaled
            fit = fit_probe(train[rows], labels, self.pool.groups[rows], scaler.variances)
            scores = fit.logits(queries)
            details = {"probe_c": fit.c, "converged": bool(fit.converged)}
        elif evaluation == "linear_paper":
            scores = paper_logits(self.train[rows], y, self.queries, len(classes), self.pool.seed)
        else:
            scores = knn_votes(self.train[rows], y, self.queries, len(classes))
        return classes[scores.argmax(dim=1).cpu().numpy()], details

    @cached_property
    def _scaled(self) -> tuple[Scaler, Tensor, Tensor]:
        """Scaled by the whole pool, which costs no label.

        By a few labelled images alone, a feature that is rarely active gets a huge scale.
        """
        scaler = Scaler.fit(self.train[self.pool.rows])
        return scaler, scaler(self.train), scaler(self.queries)
