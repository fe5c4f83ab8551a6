"""The probes that read only an encoder's output: `linear`, `linear_paper` and `knn`."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.evaluation.fit import Model, SplitName
from tradeoff.evaluation.frozen import Linear, LinearModel, Probe
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.logistic import WIDE, Scaler, fit_probe, mean_and_scale
from tradeoff.models.classifier import Classifier
from tradeoff.seeding import permutation

MAX_NEIGHBOURS, TEMPERATURE = 200, 0.1
CHUNK_ELEMENTS = {"cpu": 2**23, "cuda": 2**27}
RATE, MOMENTUM, BATCH_SIZE, EPOCHS = 5.0, 0.9, 256, 100
"""Of the paper's probe."""


class Logistic(Probe):
    """`linear`: logistic regression on standardised features, with C chosen inside the labels."""

    def train(self, rows: np.ndarray, split: LabelSplit) -> Model:
        x = self.read(self.features.output, rows)
        few = len(x) < x.shape[1] and x.shape[1] > WIDE
        scaler = Scaler.fit(x, self._moments) if few else self._scaler
        fit, _ = fit_probe(
            scaler(x), self.truth.targets(rows), split.groups[rows], scaler.variances
        )
        linear = Linear(self.features.output, scaler.mean, *scaler.unscaled(fit))
        columns = {"probe_c": fit.c, "converged": bool(fit.converged)}
        return LinearModel(self.frozen, linear, self.truth.prior_offset(rows), False, **columns)

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        return mean_and_scale(self.read(self.features.output, self.frozen.scaled_by))

    @cached_property
    def _scaler(self) -> Scaler:
        return Scaler.fit(self.read(self.features.output, self.frozen.scaled_by))


class PaperProbe(Probe):
    """`linear_paper`: SGD at one fixed rate on unscaled features, scored at its last epoch."""

    def train(self, rows: np.ndarray, split: LabelSplit) -> Model:
        x = self.read(self.features.output, rows)
        weight, bias = paper_sgd(x, self.targets(rows), self.truth.num_outputs, split.seed)
        linear = Linear(self.features.output, torch.zeros_like(x[0]), weight, bias)
        return LinearModel(self.frozen, linear, self.truth.prior_offset(rows), False)


class Neighbours(Probe):
    """`knn`: the weighted votes of the nearest labelled images."""

    def train(self, rows: np.ndarray, split: LabelSplit) -> Model:
        return Votes(self, rows)


class Votes(Model):
    def __init__(self, probe: Probe, rows: np.ndarray) -> None:
        super().__init__(probe.truth, probe.truth.prior_offset(rows), calibrated=False)
        self.probe, self.rows = probe, rows

    @property
    def labelled(self) -> tuple[Tensor, Tensor]:
        """Read at each use, since many draws' models are alive at once."""
        return self._read("train", self.rows), self.probe.targets(self.rows)

    def _read(self, split: SplitName, rows: np.ndarray) -> Tensor:
        """Each encoder's output at unit length, so that joined ones count alike."""
        features = self.probe.frozen.features[split]
        each = [F.normalize(features.read([part], rows)) for part in features.output]
        return torch.cat(each, dim=1).to(self.probe.device)

    def outputs(self, split: SplitName, rows: np.ndarray) -> np.ndarray:
        queries = self._read(split, rows)
        return knn_votes(*self.labelled, queries, self.truth.num_outputs).cpu().numpy()

    def network(self) -> Classifier:
        raise TypeError("`knn` keeps its labelled images, and has no layer to save")


def num_neighbours(num_labels: int, num_classes: int) -> int:
    """Chooses k, at most an average class's size, or most votes would have to be wrong."""
    return max(1, min(MAX_NEIGHBOURS, num_labels // num_classes))


def knn_votes(x: Tensor, y: Tensor, queries: Tensor, num_classes: int) -> Tensor:
    """Sums the weighted votes [queries, classes] of the nearest neighbours by cosine."""
    votes = [
        weights.new_zeros(len(weights), num_classes).scatter_add_(1, y[nearest], weights)
        for weights, nearest in nearest_neighbours(x, queries, num_neighbours(len(x), num_classes))
    ]
    return torch.cat(votes)


def nearest_neighbours(x: Tensor, queries: Tensor, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields the weights and the rows [queries, count] of the neighbours, for runs of queries."""
    bank = F.normalize(x, dim=1)
    for chunk in F.normalize(queries, dim=1).split(max(1, CHUNK_ELEMENTS[x.device.type] // len(x))):
        similarity, nearest = (chunk @ bank.T).topk(count, dim=1, sorted=False)
        yield (similarity / TEMPERATURE).exp(), nearest


def paper_sgd(x: Tensor, y: Tensor, num_classes: int, seed: int) -> tuple[Tensor, Tensor]:
    """Runs SGD at the paper's fixed rate, and returns the last weight [F, classes] and bias."""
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
    return weights[:, :-1].T, weights[:, -1]
