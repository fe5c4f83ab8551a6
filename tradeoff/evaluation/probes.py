"""Classifiers on frozen features."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.features import Features
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.logistic import WIDE, Scaler, fit_probe, mean_and_scale
from tradeoff.evaluation.tuned import Linear, Tuner
from tradeoff.seeding import permutation

MAX_NEIGHBOURS, TEMPERATURE = 200, 0.1
CHUNK_ELEMENTS = {"cpu": 2**23, "cuda": 2**27}
RATE, MOMENTUM, BATCH_SIZE, EPOCHS = 5.0, 0.9, 256, 100
"""Of the paper's probe."""


OUTPUT = ["output"]
Queries = list[tuple[Features, np.ndarray]]


@dataclass(frozen=True)
class Answers:
    """One evaluation's, for the test images and then the validation images."""

    predicted: np.ndarray
    columns: dict[str, Any] = field(default_factory=dict)
    confidences: np.ndarray | None = None
    classifier: Linear | None = None


class Prober:
    """Fits classifiers on a task's frozen features. It is never given a test label.

    Features are scaled by the `unlabeled` rows, by default all that may be labelled: by a few
    labelled images alone, a feature that is rarely active gets a huge scale.
    """

    def __init__(
        self,
        train: Features,
        test: Features | None,
        split: LabelSplit,
        device: torch.device,
        unlabeled: np.ndarray | None = None,
    ) -> None:
        self.train, self.split, self.device = train, split, device
        self._test: Queries = [(test, np.arange(len(test)))] if test else []
        self._unlabeled = split.rows if unlabeled is None else unlabeled

    def answer(self, evaluation: str, budget: Budget, draw: int) -> Answers:
        """Under cross-validation, each fold draws the budget from the other folds' labels."""
        split, rows = self.split, self.split.draw(budget, draw)
        if not split.cross_validated:
            return self._fit(evaluation, rows, [*self._test, (self.train, split.validation_rows)])
        whole = self._fit(evaluation, rows, [*self._test, (self.train, rows[:0])])
        folds = split.folds()
        held = [
            self._fit(evaluation, fold.draw(budget, draw), [(self.train, fold.validation_rows)])
            for fold in folds
        ]
        order = np.argsort(np.concatenate([fold.validation_rows for fold in folds]))

        def joined(name: str) -> np.ndarray:
            validation = np.concatenate([getattr(each, name) for each in held])[order]
            return np.concatenate([getattr(whole, name), validation])

        confidences = None if whole.confidences is None else joined("confidences")
        return replace(whole, predicted=joined("predicted"), confidences=confidences)

    def _fit(self, evaluation: str, rows: np.ndarray, queries: Queries) -> Answers:
        classes, labels = np.unique(self.split.labels[rows], return_inverse=True)
        groups, columns = self.split.groups[rows], dict[str, Any]()
        if evaluation == "tuned":
            linear = self._tuner.fit(rows, self.split.labels[rows], groups)
            best = torch.cat([linear.logits(*each) for each in queries]).softmax(dim=1).cpu().max(1)
            columns = {"readout": "+".join(linear.readout)}
            return Answers(classes[best.indices.numpy()], columns, best.values.numpy(), linear)
        x, y = self._output(self.train, rows), torch.from_numpy(labels).to(self.device)
        if evaluation == "linear":
            few = len(x) < x.shape[1] and x.shape[1] > WIDE
            scaler = Scaler.fit(x, self._moments) if few else self._scaler
            fit, _ = fit_probe(scaler(x), labels, groups, scaler.variances)
            linear = Linear(OUTPUT, classes, scaler.mean, *scaler.unscaled(fit))
            scores = torch.cat([linear.logits(*each) for each in queries])
            columns = {"probe_c": fit.c, "converged": bool(fit.converged)}
        else:
            asked = torch.cat([self._output(*each) for each in queries])
            if evaluation == "linear_paper":
                scores = paper_logits(x, y, asked, len(classes), self.split.seed)
            else:
                scores = knn_votes(x, y, asked, len(classes))
        return Answers(classes[scores.argmax(dim=1).cpu().numpy()], columns)

    def _output(self, features: Features, rows: np.ndarray) -> Tensor:
        return features.read(OUTPUT, rows).to(self.device)

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        return mean_and_scale(self._output(self.train, self._unlabeled))

    @cached_property
    def _scaler(self) -> Scaler:
        return Scaler.fit(self._output(self.train, self._unlabeled))

    @cached_property
    def _tuner(self) -> Tuner:
        return Tuner(self.train, self._unlabeled, self.device)


def num_neighbours(num_labels: int, num_classes: int) -> int:
    """No more than an average class has, or most of the votes would have to be wrong."""
    return max(1, min(MAX_NEIGHBOURS, num_labels // num_classes))


def knn_votes(x: Tensor, y: Tensor, queries: Tensor, num_classes: int) -> Tensor:
    """[queries, classes]: the weighted votes of the nearest neighbours by cosine similarity."""
    bank, k = F.normalize(x, dim=1), num_neighbours(len(x), num_classes)
    votes = []
    for chunk in F.normalize(queries, dim=1).split(max(1, CHUNK_ELEMENTS[x.device.type] // len(x))):
        similarity, nearest = (chunk @ bank.T).topk(k, dim=1, sorted=False)
        empty = chunk.new_zeros(len(chunk), num_classes)
        votes.append(empty.scatter_add_(1, y[nearest], (similarity / TEMPERATURE).exp()))
    return torch.cat(votes)


def paper_logits(x: Tensor, y: Tensor, queries: Tensor, num_classes: int, seed: int) -> Tensor:
    """The paper's probe: SGD at one fixed rate on unscaled features, scored at its last epoch."""
    x = F.pad(x, (0, 1), value=1.0)
    weights = x.new_zeros(num_classes, x.shape[1])
    velocity, one_hot = torch.zeros_like(weights), torch.eye(num_classes, device=x.device)
    step, num_steps = 0, EPOCHS * math.ceil(len(x) / BATCH_SIZE)
    for epoch in range(EPOCHS):
        order = torch.from_numpy(permutation(len(x), seed, "paper probe", epoch)).to(x.device)
        for rows in order.split(BATCH_SIZE):
            batch = x[rows]
            errors = (batch @ weights.T).softmax(dim=1).sub_(one_hot[y[rows]])
            velocity.addmm_(errors.T, batch, beta=MOMENTUM, alpha=1 / len(rows))
            weights.sub_(velocity, alpha=RATE * (1 + math.cos(math.pi * step / num_steps)) / 2)
            step += 1
    if not weights.isfinite().all():
        raise FloatingPointError("the paper's probe diverged on these features; use `linear`")
    return queries @ weights[:, :-1].T + weights[:, -1]
