"""The loss of equation 2 and the general loss of section 5.1, with their gradients."""

import numpy as np

from tradeoff.theory.pretext.data import Pairs
from tradeoff.theory.pretext.extractors import Extractor
from tradeoff.theory.pretext.problem import Distance, Model

SMOOTHING = 0.01
"""The distances that have a corner at zero are rounded off over this length."""
REWEIGHTINGS = 5
RIDGE = 1e-12
"""Relative. It matters only when there are fewer samples than features."""


def training_loss(
    f: Extractor, labelled: Pairs, pretext: Pairs, model: Model
) -> tuple[float, list[np.ndarray]]:
    """How badly f predicts y, less the penalty times how badly it predicts z."""
    losses, gradients = [], []
    for pairs, factor in ((labelled, 1.0), (pretext, -model.penalty)):
        features, backward = f.forward(pairs.x)
        loss, by_features = best_fit(features, pairs.target, model.distance)
        losses.append(factor * loss)
        gradients.append(backward(factor * by_features))
    return sum(losses), [by_y + by_z for by_y, by_z in zip(*gradients, strict=True)]


def best_fit(
    features: np.ndarray, target: np.ndarray, distance: Distance, reweightings: int = REWEIGHTINGS
) -> tuple[float, np.ndarray]:
    """The mean distance that the best linear head leaves, and its gradient by the features.

    At the best head the loss is flat in the head, so the gradient can treat it as fixed. Under the
    squared distance it has a closed form. The others reach it by reweighted least squares.
    """
    count = len(features)
    head = _solve(features.T @ features, features.T @ target)
    residual = features @ head - target
    if distance == "squared":
        return float(np.vdot(residual, residual)) / count, residual @ head.T * (2 / count)
    for _ in range(reweightings):
        weights = 1 / _lengths(residual, distance)
        head = _weighted_head(features, target, weights)
        residual = features @ head - target
    loss = float(np.sum(_lengths(residual, distance) - SMOOTHING)) / count
    return loss, (weights * residual) @ head.T / count


def _lengths(residual: np.ndarray, distance: Distance) -> np.ndarray:
    """Of each row for `euclidean`, and of each entry for `manhattan`."""
    squares = residual * residual
    if distance == "euclidean":
        squares = squares.sum(axis=1, keepdims=True)
    return np.sqrt(squares + SMOOTHING**2)


def _weighted_head(features: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights` has one column, or one for each of the target's."""
    grams = np.stack([(weights * column[:, None]).T @ features for column in features.T], axis=1)
    return _solve(grams, ((weights * target).T @ features)[..., None])[..., 0].T


def _solve(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    ridge = RIDGE * gram.max() or 1.0
    return np.linalg.solve(gram + ridge * np.eye(gram.shape[-1]), right)
