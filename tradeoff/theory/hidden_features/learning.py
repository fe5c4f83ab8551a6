"""Learning W by projected SGD on the sampled contrastive loss of equation 1."""

import numpy as np
from scipy.special import expit

from tradeoff.errors import DivergedError
from tradeoff.seeding import generator
from tradeoff.theory.hidden_features.data import dictionary, positive_pairs
from tradeoff.theory.hidden_features.model import Model, Training

LOSS_MEMORY = 0.95


def learn(model: Model, training: Training, seed: int) -> np.ndarray:
    """W, [k, d]. It sees only the inputs x, never the hidden features."""
    basis, rng = dictionary(model, seed), generator(seed, "positive pairs")
    start = generator(seed, "start").standard_normal((model.num_invariant, model.num_features))
    w, running_loss = project(start, model.task_features), 0.0
    for step in range(training.steps):
        z, z_plus = positive_pairs(model, training.batch_size, rng)
        loss, gradient = contrastive_loss(w, z @ basis.T, z_plus @ basis.T)
        running_loss = LOSS_MEMORY * running_loss + (1 - LOSS_MEMORY) * loss if step else loss
        if not 0 < running_loss < np.inf:
            raise DivergedError(
                f"The sampled loss is {running_loss} at step {step}, so it cannot guide training. "
                "Lower the variances or `task_features`."
            )
        # The loss falls exponentially with r. Dividing by it lets one rate serve every model.
        # Long steps early grow the features that start small; short ones late settle the noise.
        rate = training.learning_rate * (1 - step / training.steps) ** 3
        w = project(w - rate * (gradient / running_loss), model.task_features)
    return w


def contrastive_loss(w: np.ndarray, x: np.ndarray, x_plus: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean loss and its gradient. Inputs have mean zero, so the negatives' term vanishes."""
    features, positives = x @ w.T, x_plus @ w.T
    margins = np.einsum("nk,nk->n", features, positives)
    slopes = -expit(-margins)[:, None] / len(x)
    gradient = (slopes * positives).T @ x + (slopes * features).T @ x_plus
    return float(np.logaddexp(0, -margins).mean()), gradient


def project(w: np.ndarray, budget: float) -> np.ndarray:
    """The nearest matrix with spectral norm at most 1 and squared Frobenius norm at most `budget`.

    Its singular values are min(1, c * s), with the largest c <= 1 that the budget allows.
    """
    squares, vectors = np.linalg.eigh(w @ w.T)
    squares = squares.clip(np.finfo(float).eps)
    # Taking the j largest as capped overestimates the norm unless j is right, so the largest of
    # the resulting factors is the true one.
    capped = np.arange(len(squares))[::-1]
    shrink = min(1, np.max((budget - capped) / np.cumsum(squares)))
    return (vectors * np.sqrt(np.minimum(shrink, 1 / squares))) @ (vectors.T @ w)


def summarise(model: Model, weighting: np.ndarray) -> tuple[float | None, float | None, float]:
    """Of WM: the mean squared weights on shared and on the target's private features, if there
    are any, and the total on spurious ones."""
    squares = np.square(weighting).sum(axis=0)
    blocks = np.split(squares[: model.task_features], [model.shared_features])
    alpha, beta = (float(block.mean()) if len(block) else None for block in blocks)
    return alpha, beta, float(squares[model.num_invariant :].sum())


def target_spectrum(model: Model, weighting: np.ndarray) -> np.ndarray:
    """The eigenvalues of (WM)'(WM) on the target's features.

    Every optimum has the same. W's own spectrum is not determined, since the private features of
    different tasks may share directions at no cost.
    """
    columns = weighting[:, : model.task_features]
    return np.linalg.eigvalsh(columns.T @ columns)
