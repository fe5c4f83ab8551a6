"""The `probe` section of a sweep file."""

from dataclasses import dataclass
from typing import Annotated, Literal

from tradeoff.evaluation.budget import ALL_LABELS, Budget, LabelDraws, PerClass, budgets
from tradeoff.evaluation.kinds import Metric
from tradeoff.evaluation.ways import WAYS, Evaluation
from tradeoff.fields import Count, Fraction, Limits, Seed

Baseline = Literal["pixels", "patches"]


@dataclass(frozen=True)
class Probe:
    target: str
    others: tuple[str, ...] = ()
    label_fractions: tuple[Fraction, ...] | None = None
    labels_per_class: tuple[PerClass, ...] | None = None
    others_labels_per_class: Count | None = None
    """The labels with which universality is measured. By default it takes all."""
    label_draws: LabelDraws = 3
    validation: Annotated[float, Limits(ge=0, le=0.5)] | Literal["folds"] = 0.1
    evaluations: tuple[Evaluation, ...] = ("tuned", "linear", "knn")
    decide_by: Literal[Evaluation, "best"] | None = None
    """The evaluation that the decision ranks. `best` ranks all that can be exported."""
    baselines: tuple[Baseline, ...] = ("pixels", "patches")
    metric: Metric = "balanced_accuracy"
    """Tags and numbers have one metric each, which takes the place of this default."""
    seed: Seed = 0
    """Draws the validation split and the labels, the same for every encoder."""
    at: tuple[Fraction, ...] = ()
    """Shares of pre-training at which the target is probed too."""

    def __post_init__(self) -> None:
        budgets(self.label_fractions, self.labels_per_class)
        if not self.evaluations:
            raise ValueError("list at least one of `evaluations`")
        if self.decide_by not in (None, "best", *self.evaluations):
            raise ValueError(f"`decide_by` is `{self.decide_by}`, so add that to `evaluations`")
        if self.decide_by == "best" and not any(WAYS[name].exports for name in self.evaluations):
            raise ValueError("`best` needs an evaluation that can be exported. Add `tuned`")
        if self.target in self.others:
            raise ValueError(f"`{self.target}` is the target, so remove it from `others`")

    @property
    def budgets(self) -> list[Budget]:
        given = budgets(self.label_fractions, self.labels_per_class)
        return given or budgets((0.01, 0.05, 0.1, 0.2, 1.0), None)

    @property
    def others_budget(self) -> Budget:
        each = self.others_labels_per_class
        return Budget(per_class=each) if each else ALL_LABELS

    @property
    def earlier(self) -> list[float]:
        """The points of `at` before the end, ascending. The end is always probed."""
        return sorted(point for point in self.at if point < 1)

    @property
    def on_output(self) -> tuple[Evaluation, ...]:
        """The evaluations that read only the encoder's output, with the first linear one first."""
        listed = [name for name in self.evaluations if not WAYS[name].reads_readouts]
        first = [name for name in listed if name == self.decide_by]
        first += [name for name in listed if name != "knn"]
        return tuple(dict.fromkeys([*first[:1], *sorted(listed)]))

    @property
    def by_step(self) -> list[tuple[Evaluation, ...]]:
        """The evaluations of each probe step.

        One that reads more than the output has its own step, so listing it changes no other key.
        """
        alone = [(name,) for name in self.evaluations if WAYS[name].reads_readouts]
        return [
            *sorted(alone, key=lambda step: step != ("tuned",)),
            *filter(None, [self.on_output]),
        ]

    @property
    def headline(self) -> Evaluation:
        """The evaluation of the main figures and of Tune's `accuracy`."""
        return self.by_step[0][0] if self.decide_by in (None, "best") else self.decide_by

    @property
    def ranked(self) -> list[Evaluation]:
        """The evaluations that the decision ranks, besides any fine-tuning."""
        exported = [name for name in self.evaluations if WAYS[name].exports]
        return exported if self.decide_by == "best" else [self.headline]
