"""Turning a linear model's scores into calibrated logits, from the scores of held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.evaluation.labels import ranks_in_stratum
from tradeoff.evaluation.logistic import class_weights

NEWTON_STEPS, HALVINGS = 8, 8
DISCRIMINANT_FOLDS, SHRINKAGE = 5, 0.01
MASKED_BELOW = 0.5
CLEARLY, FEWEST_POINTS = 2.0, 0.03
"""The standard errors of log-loss, and the accuracy, by which discriminants must lead."""


@dataclass(frozen=True)
class Calibration:
    """The affine map from scores to logits, and how well the held-out images then fare."""

    matrix: Tensor
    """[classes, classes]."""
    shift: Tensor
    losses: Tensor
    """Each held-out image's log-loss, weighted by its class."""
    accuracy: float
    """Balanced, on the same images."""
    masked: bool = False
    """Whether the plain scores were found to mask a class, which this map makes up for."""

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    def applied(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and the bias that give logits, from those that give scores."""
        return weight @ self.matrix, bias @ self.matrix + self.shift

    @classmethod
    def blind(cls, own_scores: Tensor, y: Tensor) -> "Calibration":
        """Calibrates on the very images that were fitted, for when none can be held out.

        A class that is masked fits even its own images badly. The nearest class then answers.
        """
        members = F.one_hot(y).float()
        means = members.T @ own_scores / members.sum(dim=0)[:, None]
        matrix, shift = torch.eye(len(means), device=y.device), torch.zeros_like(means[0])
        if masked := bool(means.diagonal().min() < MASKED_BELOW * means.diagonal().max()):
            matrix, shift = means.T, -means.square().sum(dim=1) / 2
        factor = len(means) ** 0.5
        return cls(factor * matrix, factor * shift, torch.zeros(0), 0, masked)

    @classmethod
    def fit(cls, scores: Tensor, y: Tensor, counts: Tensor) -> "Calibration":
        """Calibrates on `scores` [n, classes], as `fit_each` does."""
        return cls.fit_each([scores], y, counts)[0]

    @classmethod
    def fit_each(cls, each: Sequence[Tensor], y: Tensor, counts: Tensor) -> list["Calibration"]:
        """Fits logits = a * scores + b * rarity for each of several scores of the same images.

        `counts` are the labels of each class. A class's rarity is the mean of log(counts) less
        its own.
        """
        scores = torch.stack([one.T for one in each]).double()  # A softmax is faster this way up.
        spreads = scores.flatten(1).std(dim=1)
        spreads = spreads.where(spreads > 0, 1)
        rarity = (counts.log().mean() - counts.log()).double()
        terms = torch.stack(
            [scores / spreads[:, None, None], rarity[:, None].expand(scores.shape)], dim=1
        )
        weights, points = class_weights(y).double(), _least_loss(terms, y)
        points[:, 0].clamp_(min=1e-2)  # Scores that tell nothing must not be turned upside down.
        logits = _logits(points, terms)
        losses = weights * F.cross_entropy(logits, y.expand(len(each), -1), reduction="none")
        accuracies = (weights * (logits.max(dim=1).indices == y)).mean(dim=1).tolist()
        identity = torch.eye(len(counts), device=y.device)
        return [
            cls(float(a / spread) * identity, (b * rarity).float(), own, accuracy)
            for (a, b), spread, own, accuracy in zip(
                points, spreads, losses, accuracies, strict=True
            )
        ]

    def unmasked(self, scores: Tensor, y: Tensor, counts: Tensor) -> "Calibration":
        """Returns linear discriminants on the scores if they are clearly better, and else itself.

        Least squares masks a class that lies between others, as a middle grade does: its score is
        never the largest. The scores still hold the direction that orders the classes, and linear
        discriminant analysis on them recovers it (Hastie, Tibshirani and Buja's optimal scoring).
        """
        if self.accuracy > 1 - FEWEST_POINTS or int(y.bincount(minlength=len(counts)).min()) < 2:
            return self
        ranks = torch.from_numpy(ranks_in_stratum(y.cpu().numpy(), 0, "discriminants")).to(y.device)
        held_out = torch.empty_like(scores)
        for fold in (ranks % DISCRIMINANT_FOLDS).unique():
            held = ranks % DISCRIMINANT_FOLDS == fold
            matrix, shift = discriminants(scores[~held], y[~held])
            held_out[held] = scores[held] @ matrix + shift
        centred = held_out - held_out.mean(dim=1, keepdim=True)
        found = Calibration.fit(centred, y, torch.ones_like(counts))
        gains = self.losses - found.losses
        is_clear = gains.mean() > CLEARLY * gains.std() / np.sqrt(len(gains))
        if not is_clear or found.accuracy < self.accuracy + FEWEST_POINTS:
            return self
        matrix, shift = found.applied(*discriminants(scores, y))
        return replace(found, matrix=matrix, shift=shift, masked=True)


def _logits(points: Tensor, terms: Tensor) -> Tensor:
    return (points[:, None] @ terms.flatten(2)).view(terms[:, 0].shape)


def _least_loss(terms: Tensor, y: Tensor) -> Tensor:
    """Returns the factors [fits, 2] of terms [fits, 2, classes, n] with the least balanced loss.

    It takes Newton's steps for all fits at once. As in Platt's scaling the labels are softened, so
    a few right answers give no certainty.
    """
    (num_fits, _, num_classes, _), weights = terms.shape, class_weights(y).double()
    doubt, priors = 1 / (len(y) + 2), terms.new_tensor([0.01, 1.0])
    wanted = (1 - doubt) * F.one_hot(y, num_classes).T.double() + doubt / num_classes
    of_labels = terms.flatten(2) @ (weights * wanted).flatten()

    def at(points: Tensor) -> tuple[Tensor, Tensor]:
        """The loss of each fit, and its probabilities."""
        logits = _logits(points, terms)
        top = logits.amax(dim=1, keepdim=True)
        totals = logits.sub_(top).exp_().sum(dim=1, keepdim=True)
        loss = (top + totals.log())[:, 0] @ weights - (points * of_labels).sum(dim=1)
        return loss + points.square() @ priors / 2, logits.div_(totals)

    points = terms.new_tensor([1.0, 0.0]).repeat(num_fits, 1)
    loss, p = at(points)
    for _ in range(NEWTON_STEPS):
        weighted = terms * p[:, None]
        means = weighted.sum(dim=2)
        slope = means @ weights - of_labels + priors * points
        squares = weighted.mul_(weights).flatten(2) @ terms.flatten(2).mT
        steps = torch.linalg.solve(squares - means * weights @ means.mT + priors.diag(), slope)
        steps *= steps.abs().amax(dim=1, keepdim=True) >= 1e-2
        if not steps.any():
            break
        for halvings in range(HALVINGS + 1):
            new_loss, p = at(points - steps)
            if not (is_worse := new_loss > loss).any():
                break
            steps[is_worse] *= 0.5 if halvings < HALVINGS - 1 else 0
        points, loss = points - steps, new_loss
    return points


def discriminants(scores: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Returns C^-1 m and -m'C^-1 m / 2 for each class's mean m, which give its logit.

    C is the covariance within the classes, shrunk towards a multiple of the identity.
    """
    x, members = scores.double(), F.one_hot(y, scores.shape[1]).double()
    means = members.T @ x / members.sum(dim=0)[:, None]
    within = x - means[y]
    covariance = within.T @ within / len(x)
    floor = (
        (SHRINKAGE + len(means) / len(x)) * covariance.diagonal().mean() + 1e-4 * x.var() + 1e-12
    )
    covariance.diagonal().add_(floor)
    matrix = torch.linalg.solve(covariance, means.T)
    return matrix.float(), -(means * matrix.T).sum(dim=1).float() / 2
