"""Algorithms 1 and 2. Both end in a linear layer on a frozen representation."""

from dataclasses import dataclass

import numpy as np

from tradeoff.seeding import permutation
from tradeoff.theory.linalg import RCOND, least_squares
from tradeoff.theory.pretext.data import Pairs
from tradeoff.theory.pretext.extractors import Extractor, Linear
from tradeoff.theory.pretext.problem import Model
from tradeoff.theory.pretext.training import train


@dataclass(frozen=True)
class Predictor:
    f: Extractor
    """Under Algorithm 1, the whole representation."""
    head: np.ndarray
    """From f(x) to y: the product of the linear layers that follow f."""
    offset: np.ndarray
    spare_labels: int
    """The last layer's labels, less the features that it fits."""
    diverged: bool = False

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.f(x) @ self.head + self.offset

    @property
    def heavy_tail(self) -> bool:
        """Least squares on a nearly square Gaussian design has an error of infinite mean."""
        return abs(self.spare_labels) <= 1


def algorithm_1(labelled: Pairs, pretext: Pairs, intercept: bool = False) -> Predictor:
    """Fits z from x, and then y from the fitted z. With `intercept`, centre `pretext` first."""
    psi = Linear(least_squares(*pretext.condensed()))
    head, offset = _last_layer(Pairs(psi(labelled.x), labelled.target), intercept)
    return Predictor(psi, head, offset, len(labelled.x) - intercept - _rank(psi.weights))


def algorithm_2(
    labelled: Pairs, pretext: Pairs, model: Model, seed: int, intercept: bool = False
) -> Predictor:
    """Half the labels guide f. Then it fits z from f(x), and y from the fitted z on the rest."""
    order = permutation(len(labelled.x), seed, "label split")
    guiding, rest = map(labelled.rows, np.split(order, [len(order) // 2]))
    f, diverged = train(guiding.centred() if intercept else guiding, pretext, model, seed)
    features = f(pretext.x)
    mean = features.mean(axis=0) if model.hidden else np.zeros(features.shape[1])
    to_z = least_squares(features - mean, pretext.target)
    to_y, offset = _last_layer(Pairs((f(rest.x) - mean) @ to_z, rest.target), intercept)
    head, spare_labels = to_z @ to_y, len(rest.x) - intercept - _rank(to_z)
    return Predictor(f, head, offset - mean @ head, spare_labels, diverged)


def _last_layer(pairs: Pairs, intercept: bool) -> tuple[np.ndarray, np.ndarray]:
    if not intercept:
        return least_squares(*pairs), np.zeros(pairs.target.shape[1])
    weights = least_squares(*pairs.centred())
    return weights, (pairs.target - pairs.x @ weights).mean(axis=0)


def _rank(matrix: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(matrix, rtol=RCOND))
