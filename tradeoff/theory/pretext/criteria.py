"""Criteria C1 and C2 as numbers from 0 (met) to 1, and the population loss of equation 1."""

import numpy as np

from tradeoff.theory.linalg import truncated_svd
from tradeoff.theory.pretext.data import Triples


def c1_leak(features: np.ndarray, sample: Triples) -> float:
    """The squared covariance of whitened f(x) with z given y, for each dimension of f.

    When z has unit variance, this is the share of f that carries z and has nothing to do with y.
    """
    basis, _, _ = truncated_svd(features)
    shared = basis.T @ _residual(sample.z, sample.y)
    return float(np.square(shared).sum() / len(features) / max(1, basis.shape[1]))


def c2_gap(features: np.ndarray, sample: Triples) -> float:
    """Of the variance of y that x predicts, the share that f(x) has lost."""
    kept, predictable = (_explained(sample.y, inputs) for inputs in (features, sample.x))
    return max(0.0, 1 - kept / predictable)


def population_loss(features: np.ndarray, sample: Triples, penalty: float) -> float:
    of_y, of_z = (np.square(_residual(target, features)).sum() for target in (sample.y, sample.z))
    return float(of_y - penalty * of_z) / len(features)


def _residual(target: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    basis, _, _ = truncated_svd(inputs)
    return target - basis @ (basis.T @ target)


def _explained(target: np.ndarray, inputs: np.ndarray) -> float:
    basis, _, _ = truncated_svd(inputs)
    return float(np.square(basis.T @ target).sum())
