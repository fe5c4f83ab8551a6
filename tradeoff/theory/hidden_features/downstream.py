"""What a representation costs the target task: Rademacher complexity, and error on few labels.

A representation is given as WM, the map from hidden features. A label is u'z with |u| = 1.
"""

from collections.abc import Iterator

import numpy as np

from tradeoff.theory.hidden_features.data import on_target, target_deviations
from tradeoff.theory.hidden_features.model import Model
from tradeoff.theory.linalg import RCOND, truncated_svd

DRAWS_AT_ONCE = 100
RADEMACHER_DRAWS = 20_000


def label_profiles(model: Model) -> dict[str, np.ndarray]:
    """[r] for each kind of label that the model has: the mean of u squared on each feature."""
    shared = np.arange(model.task_features) < model.shared_features
    blocks = {"shared": shared, "private": ~shared}
    profiles = {name: block / block.sum() for name, block in blocks.items() if block.any()}
    return profiles | {"mixed": np.mean(list(profiles.values()), axis=0)}


def predictor_norm(model: Model, weighting: np.ndarray, profile: np.ndarray) -> float:
    """|u*| of equation 5. Infinite when the representation has dropped a feature of the label."""
    columns = weighting[:, : model.task_features]
    inverse, used = np.linalg.pinv(columns, rcond=RCOND), profile > 0
    if not np.allclose(np.diag(inverse @ columns)[used], 1):
        return np.inf
    return float(np.sqrt(profile @ np.square(inverse).sum(axis=1)))


def rademacher_formula(model: Model, weighting: np.ndarray, num_labels: int) -> float:
    """Equations 6 and 77, for predictors of norm 1."""
    return float(np.linalg.norm(_whitened(model, weighting)) / np.sqrt(num_labels))


def rademacher(
    model: Model, weighting: np.ndarray, num_labels: int, rng: np.random.Generator
) -> float:
    """Equation 43 by Monte Carlo, for predictors of norm 1.

    A sum of m Gaussian inputs with random signs is distributed as one input times sqrt(m).
    """
    encoder = _whitened(model, weighting)
    sums = rng.standard_normal((RADEMACHER_DRAWS, encoder.shape[1])) @ encoder.T
    return float(np.linalg.norm(sums, axis=1).mean() / np.sqrt(num_labels))


def feature_errors(
    model: Model, weighting: np.ndarray, num_labels: int, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """[r]: the minimum-norm fit's MSE when the label is one feature, over `draws` training sets.

    The error of each fit is exact, with no test set. With about as many labels as the
    representation has dimensions, a feature that it holds imperfectly has an infinite mean error.
    """
    encoder, deviations = _whitened(model, weighting), target_deviations(model)
    truths = np.diag(deviations)[:, : model.task_features]
    total = np.zeros(model.task_features)
    for inputs in _training_sets(num_labels, len(deviations), draws, rng):
        heads = _minimum_norm(inputs @ encoder.T, inputs @ truths)
        total += np.square(encoder.T @ heads - truths).sum(axis=(0, 1))
    imperfect = np.square(truths - np.linalg.pinv(encoder) @ encoder @ truths).sum(axis=0) > RCOND
    return np.where(imperfect & (abs(num_labels - len(encoder)) <= 1), np.inf, total / draws)


def label_error(errors: np.ndarray, profile: np.ndarray) -> float:
    """From `feature_errors`, the mean over all labels of one kind. An exact fit gives 0."""
    return float(np.round(profile[profile > 0] @ errors[profile > 0], 15))


def _whitened(model: Model, weighting: np.ndarray) -> np.ndarray:
    """The map from standard normals to the target's representation, rotated to full row rank."""
    _, values, directions = truncated_svd(on_target(model, weighting) * target_deviations(model))
    return values[:, None] * directions


def _training_sets(
    num_labels: int, width: int, draws: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Stacks of standard normal samples.

    A fit depends only on a sample's Gram matrix, so a long sample is drawn as that matrix's
    triangular factor (Bartlett's decomposition), and a million labels cost no more than a hundred.
    """
    for start in range(0, draws, DRAWS_AT_ONCE):
        count = min(DRAWS_AT_ONCE, draws - start)
        normals = rng.standard_normal((count, min(num_labels, width), width))
        if num_labels > width:
            lengths = np.sqrt(rng.chisquare(num_labels - np.arange(width), (count, 1, width)))
            normals = np.triu(normals, 1) + lengths * np.eye(width)
        yield normals


def _minimum_norm(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Least squares on a stack of full-rank matrices. QR is several times faster than pinv."""
    if features.shape[1] >= features.shape[2]:
        q, r = np.linalg.qr(features)
        return np.linalg.solve(r, q.mT @ labels)
    q, r = np.linalg.qr(features.mT)
    return q @ np.linalg.solve(r.mT, labels)
