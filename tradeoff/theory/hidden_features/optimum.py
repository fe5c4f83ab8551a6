"""The optimal representation (Propositions 2.1 and B.2), with a beta for each task."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import minimize

from tradeoff.errors import DivergedError
from tradeoff.theory.hidden_features.model import Model

NUM_TERMS = 24


@dataclass(frozen=True)
class Optimum:
    alpha: float
    """The squared weight of a shared feature."""
    betas: list[float]
    """The squared weight of a private feature, for each task."""
    loss: float

    def weighting(self, model: Model) -> np.ndarray:
        """[k, d]: W*M, up to the rotation that the propositions leave free."""
        counts = [model.shared_features, *[model.private_features] * len(self.betas)]
        diagonal = np.sqrt(np.repeat([self.alpha, *self.betas], counts))
        return diagonal[:, None] * np.eye(model.num_invariant, model.num_features)


def solve(model: Model) -> Optimum:
    """Minimises equation 73, which is convex, under both norm bounds."""
    # Tasks of equal weight have equal betas, so they share a variable.
    shares, group, sizes = np.unique(model.shares, return_inverse=True, return_counts=True)
    costs = np.append(model.shared_features, model.private_features * sizes) / model.task_features
    start = np.full(len(costs), model.task_features / model.num_invariant)

    def mixed(point: np.ndarray) -> tuple[float, np.ndarray]:
        losses, by_alpha, by_beta = task_losses(model, point[0], point[1:])
        weights = shares * sizes
        return weights @ losses, np.append(weights @ by_alpha, weights * by_beta)

    # The loss spans many orders of magnitude between models, so the solver gets its logarithm,
    # scaled to a first gradient of length 1.
    first_loss, first_gradient = mixed(start)
    scale = first_loss / np.linalg.norm(first_gradient)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = mixed(point)
        return scale * np.log(loss / first_loss), scale * gradient / loss

    found = minimize(
        objective,
        start,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(start),
        constraints={"type": "ineq", "fun": lambda p: 1 - costs @ p, "jac": lambda _: -costs},
        options={"ftol": 1e-11, "maxiter": 2000},
    )
    if not found.success:
        raise DivergedError(f"The optimal alpha and beta were not found: {found.message}.")
    point = found.x.clip(0, 1).round(9)
    return Optimum(float(point[0]), point[1:][group].tolist(), float(mixed(point)[0]))


def task_losses(
    model: Model, alpha: float, betas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each beta: E log(1 + exp(-q)), and its derivatives by alpha and by that beta.

    q is a weighted sum of two chi-squared variables. The logarithm is the alternating series of
    exp(-nq) / n, and the mean of each term is a moment generating function, so nothing is sampled.
    """
    n = np.arange(1, NUM_TERMS + 1)
    shared = 1 + 2 * n * model.shared_variance * alpha
    private = 1 + 2 * n * model.private_variance * betas[:, None]
    means = shared ** (-model.shared_features / 2) * private ** (-model.private_features / 2)
    signs = _alternating_weights()
    return (
        means / n @ signs,
        -model.shared_features * model.shared_variance * means / shared @ signs,
        -model.private_features * model.private_variance * means / private @ signs,
    )


@cache
def _alternating_weights() -> np.ndarray:
    """Tapered signs that sum an alternating series to a relative error of 5.8 ** -NUM_TERMS.

    This is the acceleration of Cohen, Rodriguez Villegas and Zagier.
    """
    n = NUM_TERMS
    total = np.cosh(n * np.arccosh(3))
    coefficient, partial, weights = -1.0, -total, []
    for k in range(n):
        partial = coefficient - partial
        weights.append(partial / total)
        coefficient *= (k + n) * (k - n) / ((k + 0.5) * (k + 1))
    return np.array(weights)
