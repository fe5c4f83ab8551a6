"""The `finetune` section of a sweep file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tradeoff.config.reading import Combination
from tradeoff.evaluation.budget import Budget, LabelDraws, PerClass, budgets
from tradeoff.fields import BatchSize, BelowOne, Count, Fraction, NonNegative, Positive
from tradeoff.study.sections.probe import Probe

MANY_LABELS = 20_000
"""From here `scratch` has few epochs, and spends them on smaller and milder views."""


@dataclass(frozen=True)
class Finetune:
    """What is None follows the recipe, and the kind of weights that it starts from."""

    recipe: Literal["paper", "fast"] | None = None
    """By default `fast` under `decide_by: best`, and otherwise `paper`."""
    label_fractions: tuple[Fraction, ...] | None = None
    labels_per_class: tuple[PerClass, ...] | None = None
    label_draws: LabelDraws | None = None
    contrastive_weight: NonNegative = 0.0
    epochs: Count | None = None
    batch_size: BatchSize | None = None
    optimizer: Literal["sgd", "adamw", "muon"] | None = None
    learning_rate: Positive | None = None
    momentum: BelowOne | None = None
    weight_decay: NonNegative | None = None
    outside: bool | None = None
    """Whether the sweep's `encoders` are fine-tuned too. By default only under `fast`."""
    scratch: Literal["only"] | bool = False
    """Whether a small new network is also trained on the labels alone, or `only` that."""
    scratch_epochs: Count | None = None
    """For that network. By default `epochs`, if that is given."""

    def __post_init__(self) -> None:
        budgets(self.label_fractions, self.labels_per_class)

    def is_fast(self, probe: Probe) -> bool:
        return self.recipe == "fast" if self.recipe else probe.decide_by == "best"

    def budgets(self, probe: Probe) -> list[Budget]:
        """Unless some are given: the probe's largest under `fast`, and else its smallest."""
        usual = probe.budgets[-1 if self.is_fast(probe) else 0]
        return budgets(self.label_fractions, self.labels_per_class) or [usual]

    def num_draws(self, probe: Probe) -> int:
        return self.label_draws or (probe.label_draws if probe.decide_by == "best" else 1)


def scratch_budgets(finetune: Sequence[Combination[Finetune]], probe: Probe) -> set[Budget]:
    """The budgets with which `scratch` is trained."""
    return {budget for t in finetune if t.value.scratch for budget in t.value.budgets(probe)}


def finetune_columns(combination: Combination[Finetune]) -> dict[str, Any]:
    """Names a fine-tuning's axes as the results do, where pre-training has an `epochs` too."""
    return {
        name if name == "contrastive_weight" else f"finetune_{name}": value
        for name, value in combination.axes.items()
    }
