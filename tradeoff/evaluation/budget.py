"""Settings of the probes and of fine-tuning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from tradeoff.data.order import share
from tradeoff.fields import (
    BatchSize,
    BelowOne,
    Count,
    Fraction,
    Limits,
    NonNegative,
    Positive,
    Seed,
)

Evaluation = Literal["linear", "linear_paper", "knn"]
LabelDraws = Annotated[int, Limits(ge=1, le=100)]


@dataclass(frozen=True)
class Budget:
    """How many labels a probe gets: a fraction of the pool, or a number for each class."""

    fraction: float | None = None
    per_class: int | None = None

    def num_labels(self, pool_counts: Sequence[int]) -> int:
        if self.per_class is not None:
            return self.per_class * sum(count > 0 for count in pool_counts)
        return share(self.fraction or 0, sum(pool_counts))

    def num_draws(self, pool_counts: Sequence[int], wanted: int) -> int:
        """Every draw of the whole pool is the same, and repeating it would feign a replication."""
        return 1 if self.num_labels(pool_counts) == sum(pool_counts) else wanted

    def problem(self, pool_counts: Sequence[int]) -> str | None:
        """Why a pool with these images a class cannot supply the budget, if it cannot."""
        counts = [count for count in pool_counts if count]
        if self.per_class is not None and self.per_class > min(counts):
            return f"its smallest class has {min(counts)} images to label, not {self.per_class}"
        if self.num_labels(counts) < len(counts):
            return (
                f"{self} of its {sum(counts):,} images is {self.num_labels(counts)} labels, "
                f"fewer than its {len(counts)} classes"
            )
        return None

    def __str__(self) -> str:
        return f"{self.per_class} a class" if self.per_class else f"{100 * (self.fraction or 0):g}%"


def budgets(fractions: Sequence[float] | None, per_class: Sequence[int] | None) -> list[Budget]:
    """Ascending."""
    if per_class is not None:
        return [Budget(per_class=count) for count in sorted(per_class)]
    return [Budget(fraction=fraction) for fraction in sorted(fractions or ())]


@dataclass(frozen=True)
class Probe:
    target: str
    others: tuple[str, ...] = ()
    label_fractions: tuple[Fraction, ...] | None = None
    labels_per_class: tuple[Count, ...] | None = None
    label_draws: LabelDraws = 3
    validation: Annotated[float, Limits(ge=0, le=0.5)] = 0.1
    evaluations: tuple[Evaluation, ...] = ("linear", "knn")
    seed: Seed = 0
    """Draws the validation split and the labels, the same for every encoder."""
    at: tuple[Fraction, ...] = ()
    """Shares of pre-training at which the target is probed too."""

    def __post_init__(self) -> None:
        _check_budgets(self.label_fractions, self.labels_per_class)
        if not self.evaluations:
            raise ValueError("list at least one of `evaluations`")
        if self.target in self.others:
            raise ValueError(f"`{self.target}` is the target, so remove it from `others`")

    @property
    def budgets(self) -> list[Budget]:
        fractions = self.label_fractions or (0.01, 0.05, 0.1, 0.2, 1.0)
        return budgets(fractions, self.labels_per_class)

    @property
    def earlier(self) -> list[float]:
        """The points of `at` before the end, ascending. The end is always probed."""
        return sorted(point for point in self.at if point < 1)

    @property
    def headline(self) -> Evaluation:
        """The evaluation that Tune's `accuracy` and the report's verdict use."""
        return next((name for name in self.evaluations if name != "knn"), "knn")


@dataclass(frozen=True)
class Finetune:
    label_fractions: tuple[Fraction, ...] | None = None
    labels_per_class: tuple[Count, ...] | None = None
    label_draws: LabelDraws = 1
    contrastive_weight: NonNegative = 0.0
    epochs: Count = 200
    batch_size: BatchSize = 256
    optimizer: Literal["sgd", "adamw"] | None = None
    """By default AdamW for weights that began as public ones, and otherwise SGD."""
    learning_rate: Positive | None = None
    """By default the optimiser's."""
    momentum: BelowOne = 0.9
    weight_decay: NonNegative = 5e-4
    outside: bool = False
    """Whether the sweep's `encoders` are fine-tuned too."""

    def __post_init__(self) -> None:
        _check_budgets(self.label_fractions, self.labels_per_class)

    def budgets(self, probe: Probe) -> list[Budget]:
        """The probe's smallest budget, unless some are given."""
        return budgets(self.label_fractions, self.labels_per_class) or probe.budgets[:1]


def even_batch(num_labels: int, at_most: int) -> int:
    """Shapes are fixed, so a partial batch is dropped: at 256, half of 500 labelled images."""
    return max(2, num_labels // math.ceil(num_labels / at_most))


def _check_budgets(fractions: Sequence[float] | None, per_class: Sequence[int] | None) -> None:
    if fractions is not None and per_class is not None:
        raise ValueError("give `label_fractions` or `labels_per_class`, not both")
    if fractions == () or per_class == ():
        raise ValueError("list at least one label budget")
