"""Classifiers on frozen features, and their scores."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.labels import LabelPool
from tradeoff.evaluation.logistic import Scaler, fit_probe
from tradeoff.seeding import permutation

MAX_NEIGHBOURS, TEMPERATURE = 200, 0.1
CHUNK_ELEMENTS = {"cpu": 2**23, "cuda": 2**27}
RATE, MOMENTUM, BATCH_SIZE, EPOCHS = 5.0, 0.9, 256, 100
"""Of the paper's probe."""


class Prober:
    """Predicts the test images, then the validation images. It is never given a test label."""

    def __init__(self, train: Tensor, test: Tensor, pool: LabelPool) -> None:
        self.train, self.pool = train, pool
        self.queries = torch.cat([test, train[pool.validation_rows]])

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

    def linear_layer(self, rows: np.ndarray) -> tuple[np.ndarray, Tensor, Tensor]:
        """The `linear` probe with its scaling folded in: its classes, weight and bias."""
        classes, labels = np.unique(self.pool.labels[rows], return_inverse=True)
        scaler, train, _ = self._scaled
        fit = fit_probe(train[rows], labels, self.pool.groups[rows], scaler.variances)
        weights = torch.from_numpy(fit.weights).to(train.device)
        weight = weights[:, :-1] @ scaler.transform.double().T
        return classes, weight.float(), (weights[:, -1] - weight @ scaler.mean.double()).float()

    @cached_property
    def _scaled(self) -> tuple[Scaler, Tensor, Tensor]:
        """Scaled by the whole pool, which costs no label.

        By a few labelled images alone, a feature that is rarely active gets a huge scale.
        """
        scaler = Scaler.fit(self.train[self.pool.rows])
        return scaler, scaler(self.train), scaler(self.queries)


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


def score(predictions: np.ndarray, test_labels: np.ndarray, pool: LabelPool) -> dict[str, Any]:
    """The only use of test labels. `predictions` covers the test images, then validation's."""
    truth = np.concatenate([test_labels, pool.labels[pool.validation_rows]])
    if predictions.shape != truth.shape:
        raise ValueError(f"{len(predictions)} predictions for {len(truth)} images")
    test, validation = np.split(predictions == truth, [len(test_labels)])
    counts = np.bincount(test_labels)
    recalls = np.bincount(test_labels, weights=test)[counts > 0] / counts[counts > 0]
    return {
        "num_test": len(test),
        "accuracy": float(test.mean()),
        "balanced_accuracy": float(recalls.mean()),
        "val_accuracy": float(validation.mean()) if len(validation) else None,
    }


def describe_labels(budget: Budget, draw: int, pool: LabelPool) -> dict[str, Any]:
    num_labels = budget.num_labels(pool.counts)
    return {
        "label_fraction": budget.fraction or num_labels / len(pool.rows),
        "labels_per_class": budget.per_class,
        "label_draw": draw,
        "num_labels": num_labels,
    }
