"""Least squares that learns from its own answers, which is the arithmetic of `self_trained`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.evaluation import ridge
from tradeoff.evaluation.logistic import class_weights

ROUNDS, CONFIDENCE_POWER = 24, 4
SHARPNESS, PENALTY = (2.5, 4.0), (0.3, 0.1)
"""In the first round and in the last. Early answers are often wrong, and are followed loosely."""
POOL_WEIGHT, FEWEST_POOL_LABELS, POOL_IMAGE_WEIGHT = 4, 400, 0.15
"""The pool counts as so many times the labels, or as so many labels if that is more. But its mean
image counts as at most this share of a label, or the errors in a long tail would outweigh them."""
MOMENTS_FROM = 2000


class Pool(NamedTuple):
    """Unlabeled images' features, in random order."""

    x: Tensor
    moments: Tensor
    """The mean of x'x, from a sample."""

    @classmethod
    def of(cls, x: Tensor) -> "Pool":
        sample = x[:MOMENTS_FROM]
        return cls(x, sample.T @ sample / len(sample))

    def first(self, count: int) -> "Pool":
        return self._replace(x=self.x[:count])


def self_train(x: Tensor, y: Tensor, pool: Pool) -> Iterator[Tensor]:
    """Yields ridge weights [features, classes]: from the labels alone, and then after each round.

    A round gives the pool soft labels, and takes one step towards the ridge regression on those and
    the true labels. Its direction is Newton's for a pool of equal weights, and its length is exact.
    That does as well as solving the regression, and needs no new Gram matrix.
    """
    weighted, identity = class_weights(y)[:, None] * x, torch.eye(x.shape[1], device=x.device)
    gram, moments = weighted.T @ x, weighted.T @ ridge.targets(y, int(y.max()) + 1)
    weight = torch.cholesky_solve(moments, torch.linalg.cholesky(gram + PENALTY[0] * identity))
    yield weight
    total = min(max(POOL_WEIGHT * len(y), FEWEST_POOL_LABELS), POOL_IMAGE_WEIGHT * len(pool.x))
    curvature = gram + total * pool.moments + float(np.mean(PENALTY)) * identity
    inverse, scores = torch.cholesky_inverse(torch.linalg.cholesky(curvature)), pool.x @ weight
    schedule = np.linspace(*SHARPNESS, ROUNDS).tolist(), np.geomspace(*PENALTY, ROUNDS).tolist()
    for sharpness, penalty in zip(*schedule, strict=True):
        wanted, shares = _soft_labels(scores, sharpness)
        weights = total * shares[:, None]
        of_pool = (weights * (wanted - scores)).T @ pool.x
        slope = moments - gram @ weight - penalty * weight + of_pool.T
        step = inverse @ slope
        moved = pool.x @ step
        bend = (step * (gram @ step + penalty * step)).sum(0) + (weights * moved.square()).sum(0)
        length = (slope * step).sum(0) / bend.clamp(min=1e-30)
        weight, scores = weight + length * step, scores + length * moved
        yield weight


def _soft_labels(scores: Tensor, sharpness: float) -> tuple[Tensor, Tensor]:
    """Returns the targets that the scores suggest, and each image's share of the pool's weight.

    A share is the image's confidence to a power, over the total of its predicted class. So every
    class gets the same weight however common it is, and none is forced to any number of images.
    """
    soft = F.softmax(sharpness * scores.T / (scores.std() + 1e-12), dim=0)  # Faster this way up.
    confidence, predicted = soft.max(dim=0)
    shares = confidence**CONFIDENCE_POWER
    shares /= shares.new_zeros(len(soft)).index_add_(0, predicted, shares)[predicted]
    return soft.T - 1 / len(soft), shares / shares.sum()
