"""The decision: which encoder to use with so many labels, how good it is, and how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tradeoff.report.choice import Candidate, choose, optimism
from tradeoff.report.intervals import Estimate, Gap, gap, mean_estimate

FEW_TEST_IMAGES = 50


@dataclass(frozen=True)
class SampleSizes:
    """The images that a decision rests on."""

    num_validation: int
    validation_groups: int
    num_test: int
    num_left_out: int
    metric: str
    effective: tuple[float, float]
    """The effective sample sizes of the validation and the test images."""
    unscored: tuple[Sequence[str], Sequence[str]] = ((), ())
    """The classes of which no validation image counts, and no test image."""

    @property
    def too_few_left(self) -> bool:
        return self.num_test < min(FEW_TEST_IMAGES, self.num_left_out)

    @property
    def problem(self) -> str | None:
        if not self.num_validation:
            return "there is no validation split"
        if self.too_few_left:
            return (
                f"{self.num_left_out:,} test images have copies that are trained on, and the other "
                f"{self.num_test:,} are too few. Prepare the data again without those copies"
            )
        return None


@dataclass(frozen=True)
class Decision:
    num_labels: int
    sizes: SampleSizes
    everyone: Sequence[Candidate]
    choice: Candidate | None = None
    gaps: dict[Candidate, Gap] = field(default_factory=dict)
    """The choice's lead over each other sound candidate, the smallest first."""

    @cached_property
    def optimism(self) -> float:
        """By how much the choice's validation score is likely to overstate its true one."""
        assert self.choice is not None
        return optimism(sound(self.everyone), self.choice)

    @cached_property
    def stated(self) -> Estimate | None:
        """The choice's score on test, or with no test split on validation less its optimism."""
        if self.choice is None:
            return None
        on_validation, on_test = self.sizes.effective
        if self.sizes.num_test:
            return mean_estimate(self.choice.scores, self.sizes.metric, on_test)
        return mean_estimate(self.choice.scores, self.sizes.metric, on_validation, self.optimism)

    @property
    def clear(self) -> bool:
        return bool(self.gaps) and all(lead.clear for lead in self.gaps.values())

    def to_json(self, reason: str) -> dict[str, Any]:
        return {
            "num_labels": self.num_labels,
            "choice": self.choice and self.choice.name,
            "encoder": self.choice and self.choice.keys[0],
            "evaluation": self.choice and self.choice.evaluation,
            "score": self.stated and self.stated.score,
            "interval": self.stated and [self.stated.low, self.stated.high],
            "pretrained": self.choice and self.choice.pretrained,
            "clear": self.clear,
            "reason": reason,
            "metric": self.sizes.metric,
            "num_test": self.sizes.num_test,
            "num_test_left_out": self.sizes.num_left_out,
        }


def sound(everyone: Sequence[Candidate]) -> list[Candidate]:
    """Those that may be chosen: they have a result, and did not collapse."""
    return [c for c in everyone if c.scores.finished.any() and not c.scores.collapsed.any()]


def decide(num_labels: int, everyone: Sequence[Candidate], sizes: SampleSizes) -> Decision:
    """Validation names the choice. Test only says how good it is, and how sure that is."""
    if not (usable := sound(everyone)) or sizes.problem:
        return Decision(num_labels, sizes, everyone)
    choice = choose(usable)
    others = sorted((c for c in usable if c is not choice), key=lambda found: -found.scores.mean)
    gaps = {other: gap(choice.scores, other.scores) for other in others}
    rivals = {c: lead for c, lead in gaps.items() if not _is_same_model(c, choice, lead)}
    return Decision(num_labels, sizes, everyone, choice, rivals)


def _is_same_model(other: Candidate, choice: Candidate, lead: Gap) -> bool:
    """Self-training that gave way is the `tuned` probe under another name."""
    ways = {other.evaluation, choice.evaluation}
    return ways == {"tuned", "self_trained"} and other.keys == choice.keys and not lead.difference
