"""The `finetune` section of a sweep file."""

from dataclasses import dataclass
from typing import Any, Literal

from tradeoff.config.reading import Combination
from tradeoff.evaluation.budget import Budget, LabelDraws, PerClass, budgets
from tradeoff.fields import BatchSize, BelowOne, Count, Fraction, NonNegative, Positive
from tradeoff.study.sections.probe import Probe


@dataclass(frozen=True)
class Finetune:
    label_fractions: tuple[Fraction, ...] | None = None
    labels_per_class: tuple[PerClass, ...] | None = None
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
        budgets(self.label_fractions, self.labels_per_class)

    def budgets(self, probe: Probe) -> list[Budget]:
        """The probe's smallest budget, unless some are given."""
        return budgets(self.label_fractions, self.labels_per_class) or probe.budgets[:1]


def finetune_columns(combination: Combination[Finetune]) -> dict[str, Any]:
    """Its axes as the results name them. Pre-training has an `epochs` too."""
    return {
        name if name == "contrastive_weight" else f"finetune_{name}": value
        for name, value in combination.axes.items()
    }
