"""The `linear` probe: L2-regularised multinomial logistic regression, run to convergence."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from torch import Tensor

from tradeoff.evaluation.labels import fold_masks

# scikit-learn's C, strongest penalty first: the objective is C * sum(loss) + |W|^2 / 2.
C_GRID = (1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
FIXED_C = 1.0
MIN_LABELS_A_CLASS = 3
ONE_FOLD_FROM = 2000
TOLERANCE, SEARCH_TOLERANCE = 1e-4, 1e-3
MAX_ITERATIONS = 2000
SMALLEST_LOSS = 1e-4  # Below this, float32 cannot tell one loss from another.
CHUNK_ELEMENTS = {"cpu": 2**20, "cuda": 2**26}


WIDE = 512
"""With more features than this and fewer labels, it is quicker to turn to the labels' own axes."""


def mean_and_scale(features: Tensor) -> tuple[Tensor, Tensor]:
    mean = features.mean(dim=0)
    squares = sum((part - mean).square_().sum(dim=0) for part in _chunks(features, len(mean)))
    std = (squares / len(features)) ** 0.5
    varies = std > 1e-6 * mean.abs()  # Any less is rounding error, not signal.
    return mean, torch.where(varies, 1 / std, 0)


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
    def fit(cls, features: Tensor, moments: tuple[Tensor, Tensor] | None = None) -> "Scaler":
        """Fits it to features. `moments` give the mean and the scale, if other images set those."""
        mean, scale = moments or mean_and_scale(features)
        sample = (features[:: max(1, len(features) // 8192)] - mean) * scale
        if len(features) < len(mean) and len(mean) > WIDE:  # The best weights lie in their span.
            values, axes = torch.linalg.eigh((sample @ sample.T).double().cpu())
            kept = values > 1e-8 * values[-1]
            axes = sample.T @ (axes[:, kept] / values[kept].sqrt()).to(features)
            return cls(mean, scale[:, None] * axes, (values[kept] / len(sample)).numpy())
        variances, axes = torch.linalg.eigh((sample.T @ sample / len(sample)).double().cpu())
        return cls(mean, scale[:, None] * axes.to(features), variances.clamp(min=0).numpy())

    def unscaled(self, fit: "Fit") -> tuple[Tensor, Tensor]:
        """The fit's weight [F, classes] and bias for features that are only centred."""
        weights = torch.from_numpy(fit.weights).to(self.mean.device)
        return (self.transform.double() @ weights[:, :-1].T).float(), weights[:, -1].float()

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


def fit_probe(
    x: Tensor, labels: np.ndarray, groups: np.ndarray, variances: np.ndarray, balanced: bool = False
) -> tuple[Fit, Tensor]:
    """Chooses C inside the labelled subset, then fits all of it. Labels run from 0 with no gap.

    It also gives each image's logits from a fit without its fold, or NaN if it is in no fold.
    """
    y, num_classes = torch.from_numpy(labels).to(x.device), int(labels.max()) + 1
    masks = [torch.from_numpy(fold).to(x.device) for fold in inner_folds(labels, groups)]
    start = Fit(np.zeros((num_classes, x.shape[1] + 1)), FIXED_C, False, np.inf)
    held_out = x.new_full((len(x), num_classes), torch.nan)
    # SciPy's own threads have next to nothing to do, and spin on the cores that torch needs.
    with threadpool_limits({"libscipy_openblas": 1}):
        if len(labels) >= MIN_LABELS_A_CLASS * num_classes and masks:
            fits = _choose_c(x, y, masks, start, variances, balanced)
            for fit, mask in zip(fits, masks, strict=True):
                held_out[mask] = fit.logits(x[mask])
            start = fits[0]
        return fit_logistic(x, y, start.c, start, variances, balanced=balanced), held_out


def inner_folds(labels: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """Masks of held-out images: three thirds, or one fifth when labels are many."""
    return fold_masks(labels, groups, *((5, 1) if len(labels) >= ONE_FOLD_FROM else (3, 3)))


def class_weights(y: Tensor) -> Tensor:
    """Weights each image so that all classes count the same, and the mean weight is 1."""
    counts = torch.bincount(y)
    return len(y) / (counts[y] * (counts > 0).sum())


def _choose_c(
    x: Tensor, y: Tensor, masks: list[Tensor], start: Fit, variances: np.ndarray, balanced: bool
) -> list[Fit]:
    """Weakens the penalty, from each last solution, until the held-out log-loss rises."""
    splits = [(x[~mask], y[~mask], x[mask], y[mask]) for mask in masks]
    weights = 1 / torch.bincount(y) if balanced else None
    fits, best_loss = [start] * len(masks), np.inf
    for c in C_GRID:
        tried = [
            fit_logistic(split[0], split[1], c, fit, variances, SEARCH_TOLERANCE, balanced)
            for fit, split in zip(fits, splits, strict=True)
        ]
        loss = sum(
            torch.nn.functional.cross_entropy(
                fit.logits(split[2]), split[3], weights, reduction="sum"
            ).item()
            for fit, split in zip(tried, splits, strict=True)
        )
        if loss >= best_loss:
            break
        fits, best_loss = tried, loss
    return fits


def fit_logistic(
    x: Tensor,
    y: Tensor,
    c: float,
    start: Fit,
    variances: np.ndarray,
    tolerance: float = TOLERANCE,
    balanced: bool = False,
) -> Fit:
    """Fits logistic regression by L-BFGS, in coordinates where the curvature is near one.

    Once the classes come apart, the curvature falls with the loss. So the coordinates and the
    tolerance follow the loss down, in rounds.
    """
    shape, shares = start.weights.shape, class_weights(y) if balanced else x.new_ones(len(x))
    penalty = np.append(np.full(x.shape[1], 1 / (c * len(x))), 0)

    def objective(flat: np.ndarray, scale: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(shape) * scale
        loss, gradient = _cross_entropy(x, y, shares, torch.from_numpy(weights).to(x))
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


def _cross_entropy(
    x: Tensor, y: Tensor, shares: Tensor, weights: Tensor
) -> tuple[float, np.ndarray]:
    """Returns the weighted mean of -log p(y | x), and its gradient (p - onehot(y))' [x, 1] / n.

    It works in chunks, each of which is still in the cache for its second product.
    """
    slopes, bias = weights[:, :-1].contiguous(), weights[:, -1:]
    slope_gradient, bias_gradient = torch.zeros_like(slopes), torch.zeros_like(bias)
    loss = torch.zeros((), dtype=torch.float64, device=x.device)
    width = max(weights.shape)
    for part, labels, share in zip(*(_chunks(t, width) for t in (x, y, shares)), strict=True):
        log_p = torch.addmm(bias, slopes, part.T).log_softmax(dim=0)
        loss -= log_p.gather(0, labels[None]).mul_(share).sum(dtype=torch.float64)
        errors = log_p.exp_().scatter_(0, labels[None], -1.0, reduce="add").mul_(share)
        slope_gradient.addmm_(errors, part)
        bias_gradient += errors.sum(dim=1, keepdim=True)
    gradient = torch.cat([slope_gradient, bias_gradient], dim=1).cpu().double().numpy()
    return loss.item() / len(x), gradient / len(x)
