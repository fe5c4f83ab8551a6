"""Rotations, least squares, and short stand-ins for long samples. Samples are rows."""

import numpy as np

RCOND = 1e-10
"""Singular values below this share of the largest are rounding error. NumPy's own cut-off keeps
some of them when features are rank-deficient, and the fit then explodes."""


def rotation(size: int, rng: np.random.Generator) -> np.ndarray:
    """A uniformly random orthonormal matrix."""
    q, r = np.linalg.qr(rng.standard_normal((size, size)))
    return q * np.sign(np.diag(r))


def least_squares(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The weights of least norm among those that best fit `inputs @ weights` to `targets`."""
    return np.linalg.lstsq(inputs, targets, rcond=RCOND)[0]


def truncated_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, S and V', without the directions that are rounding error."""
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    kept = s > RCOND * s[0]
    return u[:, kept], s[kept], vt[kept]


def condense(sample: np.ndarray) -> np.ndarray:
    """At most one row for each column, with the same second moments as `sample`.

    Any mean squared error of a linear map is the same on both.
    """
    length, width = sample.shape
    if length <= width:
        return sample
    moments = sample.T @ sample / length
    scale = np.sqrt(np.diag(moments))
    divisor = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(moments / np.outer(divisor, divisor))
    values[values < width * np.finfo(float).eps * values[-1]] = 0
    return np.sqrt(width * values)[:, None] * vectors.T * scale
