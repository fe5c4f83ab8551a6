"""Turning a linear model's scores into calibrated logits, from the scores of held-out images."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.evaluation.labels import ranks_in_stratum
from tradeoff.evaluation.logistic import class_weights

NEWTON_STEPS = 8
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
        """Fits logits = a * scores + b * rarity, by Newton's method on the balanced log-loss.

        `scores` are [n, classes], and `counts` are the labels of each class. A class's rarity is
        the mean of log(counts) less its own. As in Platt's scaling the labels are softened, so a
        few right answers give no certainty.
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
        matrix = float(point[0]) / spread * torch.eye(len(counts), device=scores.device)
        return cls(matrix, (point[1] * rarity).float(), losses, accuracy)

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
