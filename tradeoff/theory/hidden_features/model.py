"""The data model, and how a representation is learned on it."""

import math
from dataclasses import dataclass
from typing import Annotated

from tradeoff.fields import Limits

MAX_TASKS, MAX_FEATURES = 64, 512
Variance = Annotated[float, Limits(ge=0.001, le=100)]
Weight = Annotated[float, Limits(ge=1e-6, le=1e9)]


@dataclass(frozen=True)
class Model:
    """Hidden features come in this order: shared, each task's private ones, spurious."""

    task_features: Annotated[int, Limits(ge=1, le=64)] = 8
    """r: the invariant features of one task."""
    shared_features: Annotated[int, Limits(ge=0, le=64)] = 4
    """s: those of the r that every task has."""
    tasks: Annotated[int, Limits(ge=1, le=MAX_TASKS)] | None = None
    """T. The first is the target. Left out, it is the number of weights, or else 2."""
    weights: tuple[Weight, ...] | None = None
    """Each task's share of pre-training, up to a factor. Left out, they are even."""
    shared_variance: Variance = 1.0
    private_variance: Variance = 1.0
    spurious_features: Annotated[int, Limits(ge=0, le=64)] = 4
    """These have unit variance, and are drawn afresh for each view."""

    def __post_init__(self) -> None:
        if self.private_features < 0:
            raise ValueError(
                f"`shared_features` is {self.shared_features}, but a task has only "
                f"{self.task_features} features. Lower it, or raise `task_features`"
            )
        if self.weights is not None and not 1 <= len(self.weights) <= MAX_TASKS:
            raise ValueError(f"`weights` must list 1 to {MAX_TASKS} numbers, one for each task")
        if self.weights and self.tasks not in (None, len(self.weights)):
            raise ValueError(
                f"`tasks` is {self.tasks}, but `weights` lists {len(self.weights)}. "
                "Give one weight for each task, or leave `tasks` out"
            )
        if self.num_features > MAX_FEATURES:
            raise ValueError(
                f"has {self.num_features:,} features in all, and the limit is {MAX_FEATURES}. "
                "Lower `tasks` or `task_features`"
            )

    @property
    def shares(self) -> tuple[float, ...]:
        """The weights, summing to 1. Rounded, so that [4, 1] and [0.8, 0.2] give the same."""
        weights = self.weights or (1.0,) * (self.tasks or 2)
        return tuple(float(f"{weight / math.fsum(weights):.12g}") for weight in weights)

    @property
    def private_features(self) -> int:
        return self.task_features - self.shared_features

    @property
    def num_invariant(self) -> int:
        """k, which is also the width of a representation."""
        return self.shared_features + len(self.shares) * self.private_features

    @property
    def num_features(self) -> int:
        """d."""
        return self.num_invariant + self.spurious_features


@dataclass(frozen=True)
class Training:
    steps: Annotated[int, Limits(ge=1, le=100_000)] = 1500
    batch_size: Annotated[int, Limits(ge=1, le=16_384)] = 1024
    learning_rate: Annotated[float, Limits(gt=0, le=1000)] = 0.4
    """At the first step, for the gradient divided by the running loss. It falls to 0 as a cube."""
