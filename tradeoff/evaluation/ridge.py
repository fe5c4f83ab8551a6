"""Class-weighted least squares as a classifier, and the calibration of held-out scores.

With few labels it is as accurate as logistic regression, and one decomposition gives every image's
score without that image, for every penalty.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.evaluation.logistic import class_weights

NEWTON_STEPS = 8


def targets(y: Tensor, num_classes: int) -> Tensor:
    return F.one_hot(y, num_classes) - 1 / num_classes


def leave_groups_out(
    kernel: Tensor, y: Tensor, groups: np.ndarray, penalties: Sequence[float]
) -> Iterator[Tensor]:
    """For each penalty, each image's scores [n, classes] from a fit without its group."""
    roots = class_weights(y).sqrt().double()[:, None]
    values, axes = torch.linalg.eigh(roots * kernel.double() * roots.T)
    wanted = roots * targets(y, int(y.max()) + 1)
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group, kind="stable")
    blocks = [order[sizes[group[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
    for penalty in penalties:
        shrunk = axes / (values + penalty)
        dual, scores = shrunk @ (axes.T @ wanted), wanted.clone()
        for rows in blocks:  # All the groups of one size at once.
            scores[rows] -= torch.linalg.solve(shrunk[rows] @ axes[rows].mT, dual[rows])
        yield (scores / roots).float()


def solve(blocks: Iterable[Tensor], y: Tensor, penalties: Sequence[float]) -> Iterator[Tensor]:
    """The weights [F, classes] for each penalty, from the features in blocks of rows."""
    roots, blocks = class_weights(y).sqrt()[:, None], iter(blocks)
    wanted, first = roots * targets(y, int(y.max()) + 1), next(blocks)
    if few := len(y) <= first.shape[1]:
        x = roots * torch.cat([first, *blocks])
        gram, moments = x @ x.T, wanted
    else:
        gram, done = first.new_zeros(first.shape[1], first.shape[1]), 0
        moments = first.new_zeros(first.shape[1], wanted.shape[1])
        for block in chain([first], blocks):
            rows, done = slice(done, done + len(block)), done + len(block)
            x = roots[rows] * block
            gram.addmm_(x.T, x)
            moments.addmm_(x.T, wanted[rows])
    for penalty in penalties:
        system = gram.double()
        system.diagonal().add_(penalty)
        found = torch.cholesky_solve(moments.double(), torch.linalg.cholesky(system)).float()
        yield x.T @ found if few else found


@dataclass(frozen=True)
class Calibration:
    """The logits are `scale` times the scores, plus `shift`, which makes up for rare classes."""

    scale: float
    shift: Tensor
    losses: Tensor
    """Each held-out image's log-loss, weighted by its class."""
    accuracy: float
    """Balanced, on the same images."""

    @classmethod
    def fit(cls, scores: Tensor, y: Tensor, counts: Tensor) -> "Calibration":
        """From held-out scores [n, classes], and the number of labels of each class.

        As in Platt's scaling the labels are softened, so a few right answers give no certainty.
        """
        weights, spread = class_weights(y).double(), float(scores.std()) or 1.0
        rarity = (counts.log().mean() - counts.log()).double()
        terms = torch.stack([scores.double() / spread, rarity.expand(scores.shape)])
        doubt = 1 / (len(y) + 2)
        wanted = (1 - doubt) * F.one_hot(y, len(counts)) + doubt / len(counts)

        def loss(point: Tensor) -> Tensor:
            each = F.cross_entropy(
                torch.tensordot(point, terms, 1), wanted.double(), reduction="none"
            )
            return weights @ each + (point[1] ** 2 + 0.01 * point[0] ** 2) / 2

        point, priors = terms.new_tensor([1.0, 0.0]), terms.new_tensor([0.01, 1.0])
        for _ in range(NEWTON_STEPS):
            p = torch.tensordot(point, terms, 1).softmax(dim=1)
            centred = (terms - (p * terms).sum(dim=2, keepdim=True)).flatten(1)
            slope = centred @ (weights[:, None] * -wanted).flatten() + priors * point
            curvature = centred * (weights[:, None] * p).flatten() @ centred.T + priors.diag()
            step = torch.linalg.solve(curvature, slope)
            if step.abs().max() < 1e-2:
                break
            before = loss(point)
            point = next(
                (new for n in range(8) if loss(new := point - step / 2**n) <= before), point
            )
        point[0].clamp_(min=1e-2)  # Scores that tell nothing must not be turned upside down.
        logits = torch.tensordot(point, terms, 1)
        losses = weights * F.cross_entropy(logits, y, reduction="none")
        accuracy = float((weights * (logits.argmax(dim=1) == y)).mean())
        return cls(float(point[0]) / spread, (point[1] * rarity).float(), losses, accuracy)
