"""Hidden features z, and the dictionary M that turns them into inputs x = Mz."""

import numpy as np

from tradeoff.seeding import generator
from tradeoff.theory.hidden_features.model import Model
from tradeoff.theory.linalg import rotation


def dictionary(model: Model, seed: int) -> np.ndarray:
    return rotation(model.num_features, generator(seed, "dictionary"))


def task_deviations(model: Model) -> np.ndarray:
    """[r]: the standard deviation of each of one task's features."""
    variances = [model.shared_variance, model.private_variance]
    return np.sqrt(np.repeat(variances, [model.shared_features, model.private_features]))


def task_columns(model: Model) -> np.ndarray:
    """[T, r]: where each task's features lie in z."""
    within = np.arange(model.task_features)
    offsets = np.arange(len(model.shares))[:, None] * model.private_features
    return within + offsets * (within >= model.shared_features)


def on_target(model: Model, weighting: np.ndarray) -> np.ndarray:
    """The columns of WM that the target's inputs reach: its own r, then the spurious ones."""
    return np.hstack([weighting[:, : model.task_features], weighting[:, model.num_invariant :]])


def target_deviations(model: Model) -> np.ndarray:
    """One for each column of `on_target`."""
    return np.concatenate([task_deviations(model), np.ones(model.spurious_features)])


def positive_pairs(
    model: Model, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """z and z+, each [count, d], from the mixture of tasks (equation 4)."""
    tasks = rng.choice(len(model.shares), count, p=model.shares)
    invariant = rng.standard_normal((count, model.task_features)) * task_deviations(model)
    views = np.zeros((2, count, model.num_features))
    np.put_along_axis(views[0], task_columns(model)[tasks], invariant, axis=1)
    views[1] = views[0]
    views[..., model.num_invariant :] = rng.standard_normal((2, count, model.spurious_features))
    return views[0], views[1]
