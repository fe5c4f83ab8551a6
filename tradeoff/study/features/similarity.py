"""How alike two encoders' features are, and how many directions one encoder uses."""

import math

import numpy as np


def standardise(features: np.ndarray) -> np.ndarray:
    """Centres [n, F], and scales it so that its Gram matrix has norm 1, or is 0 if constant."""
    centred = features - features.mean(axis=0, dtype=np.float64)
    norm = np.linalg.norm(centred.T @ centred)
    return (centred / math.sqrt(norm or 1)).astype(np.float32)


def linear_cka(first: np.ndarray, second: np.ndarray) -> float:
    """Centred kernel alignment of two standardised samples. NaN if one is constant."""
    if not (first.any() and second.any()):
        return math.nan
    return float(np.square(first.T @ second).sum(dtype=np.float64))


def effective_rank(standardised: np.ndarray) -> float:
    """The exponential of the entropy of the singular values, taken as shares of their sum."""
    sample = standardised.astype(np.float64)
    values = np.sqrt(np.linalg.eigvalsh(sample.T @ sample).clip(0))
    shares = values[values > 0] / (values.sum() or 1)
    return math.exp(-(shares * np.log(shares)).sum()) if len(shares) else 0.0
