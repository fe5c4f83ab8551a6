"""The default probe: L2-regularised multinomial logistic regression, run to convergence."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from torch import Tensor

from tradeoff.evaluation.labels import ranks_of_groups

# scikit-learn's C, strongest penalty first: the objective is C * sum(loss) + |W|^2 / 2.
C_GRID = (1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
FIXED_C = 1.0
MIN_LABELS_A_CLASS = 3
ONE_FOLD_FROM = 2000
TOLERANCE, SEARCH_TOLERANCE = 1e-4, 1e-3
MAX_ITERATIONS = 2000
SMALLEST_LOSS = 1e-4  # Below this, float32 cannot tell one loss from another.
CHUNK_ELEMENTS = {"cpu": 2**20, "cuda": 2**26}


@dataclass(frozen=True)
class Scaler:
    """Standardises each feature, then turns to the principal axes.

    The penalty is the same along any axes, so turning changes no prediction. It lets the solver
    rescale each axis by its curvature, which is what makes it fast on correlated features.
    """

    mean: Tensor
    transform: Tensor
    variances: np.ndarray

    @classmethod
    def fit(cls, features: Tensor) -> "Scaler":
        mean = features.mean(dim=0)
        squares = sum((part - mean).square_().sum(dim=0) for part in _chunks(features, len(mean)))
        std = (squares / len(features)) ** 0.5
        varies = std > 1e-6 * mean.abs()  # Any less is rounding error, not signal.
        scale = torch.where(varies, 1 / std, 0)
        sample = (features[:: max(1, len(features) // 8192)] - mean) * scale
        variances, axes = torch.linalg.eigh((sample.T @ sample / len(sample)).double().cpu())
        return cls(mean, scale[:, None] * axes.to(features), variances.clamp(min=0).numpy())

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.mean) @ self.transform


@dataclass(frozen=True)
class Fit:
    weights: np.ndarray
    """[classes, F + 1]; the last column is the bias."""
    c: float
    converged: bool
    loss: float

    def logits(self, x: Tensor) -> Tensor:
        weights = torch.from_numpy(self.weights).to(x)
        return x @ weights[:, :-1].T + weights[:, -1]


def fit_probe(x: Tensor, labels: np.ndarray, groups: np.ndarray, variances: np.ndarray) -> Fit:
    """Chooses C inside the labelled subset, then fits all of it. Labels run from 0 with no gap."""
    y, num_classes = torch.from_numpy(labels).to(x.device), int(labels.max()) + 1
    folds = held_out_folds(labels, groups)
    start = Fit(np.zeros((num_classes, x.shape[1] + 1)), FIXED_C, False, np.inf)
    # SciPy's own threads have next to nothing to do, and spin on the cores that torch needs.
    with threadpool_limits({"libscipy_openblas": 1}):
        if len(labels) >= MIN_LABELS_A_CLASS * num_classes and folds:
            start = _choose_c(x, y, folds, start, variances)
        return fit_logistic(x, y, start.c, start, variances)


def held_out_folds(labels: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """Masks of held-out images: three thirds, or one fifth when labels are many."""
    ranks, originals = ranks_of_groups(labels, groups, 0, "folds")
    parts, wanted = (5, 1) if len(labels) >= ONE_FOLD_FROM else (3, 3)
    spare = originals[labels] > 1  # A class's only image stays on the training side.
    masks = [spare & (ranks % parts == fold) for fold in range(wanted)]
    return [mask for mask in masks if mask.any()]


def _choose_c(
    x: Tensor, y: Tensor, folds: list[np.ndarray], start: Fit, variances: np.ndarray
) -> Fit:
    """Weakens the penalty, from each last solution, until the held-out log-loss rises."""
    masks = [torch.from_numpy(fold).to(x.device) for fold in folds]
    splits = [(x[~mask], y[~mask], x[mask], y[mask]) for mask in masks]
    fits, best_loss = [start] * len(folds), np.inf
    for c in C_GRID:
        tried = [
            fit_logistic(split[0], split[1], c, fit, variances, SEARCH_TOLERANCE)
            for fit, split in zip(fits, splits, strict=True)
        ]
        loss = sum(
            torch.nn.functional.cross_entropy(
                fit.logits(split[2]), split[3], reduction="sum"
            ).item()
            for fit, split in zip(tried, splits, strict=True)
        )
        if loss >= best_loss:
            break
        fits, best_loss = tried, loss
    return fits[0]


def fit_logistic(
    x: Tensor,
    y: Tensor,
    c: float,
    start: Fit,
    variances: np.ndarray,
    tolerance: float = TOLERANCE,
) -> Fit:
    """L-BFGS in coordinates where the curvature is near one.

    Once the classes come apart, the curvature falls with the loss. So the coordinates and the
    tolerance follow the loss down, in rounds.
    """
    shape = start.weights.shape
    penalty = np.append(np.full(x.shape[1], 1 / (c * len(x))), 0)

    def objective(flat: np.ndarray, scale: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(shape) * scale
        loss, gradient = _cross_entropy(x, y, torch.from_numpy(weights).to(x))
        loss += (penalty * weights**2).sum() / 2
        return loss, ((gradient + penalty * weights) * scale).ravel()

    weights, level = start.weights, min(1.0, max(start.loss, SMALLEST_LOSS))
    while True:
        scale = (0.3 * level / shape[0] * np.append(variances, 1) + penalty) ** -0.5
        options = {"gtol": tolerance * level**0.5, "ftol": 1e-12, "maxiter": MAX_ITERATIONS}
        found = minimize(
            objective, (weights / scale).ravel(), (scale,), "L-BFGS-B", jac=True, options=options
        )
        weights = found.x.reshape(shape) * scale
        if found.fun > level / 2 or level < SMALLEST_LOSS:
            return Fit(weights, c, np.abs(found.jac).max() < 10 * options["gtol"], found.fun)
        level = max(found.fun, SMALLEST_LOSS / 2)


def _chunks(rows: Tensor, width: int) -> tuple[Tensor, ...]:
    return rows.split(max(256, CHUNK_ELEMENTS[rows.device.type] // width))


def _cross_entropy(x: Tensor, y: Tensor, weights: Tensor) -> tuple[float, np.ndarray]:
    """The mean loss and its gradient. A chunk is still in the cache for its second product."""
    slopes, bias = weights[:, :-1].contiguous(), weights[:, -1:]
    slope_gradient, bias_gradient = torch.zeros_like(slopes), torch.zeros_like(bias)
    loss = torch.zeros((), dtype=torch.float64, device=x.device)
    width = max(weights.shape)
    for part, labels in zip(_chunks(x, width), _chunks(y, width), strict=True):
        log_p = torch.addmm(bias, slopes, part.T).log_softmax(dim=0)
        loss -= log_p.gather(0, labels[None]).sum(dtype=torch.float64)
        errors = log_p.exp_().scatter_(0, labels[None], -1.0, reduce="add")
        slope_gradient.addmm_(errors, part)
        bias_gradient += errors.sum(dim=1, keepdim=True)
    gradient = torch.cat([slope_gradient, bias_gradient], dim=1).cpu().double().numpy()
    return loss.item() / len(x), gradient / len(x)
