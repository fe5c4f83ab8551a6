"""The decision: which encoder to use with so many labels, how sure that is, and its words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tradeoff.report.choice import Candidate, choose, winners_curse
from tradeoff.report.content import joined, listed
from tradeoff.report.intervals import Estimate, Gap, gap, mean_estimate

FEW_VALIDATION_IMAGES = 200
"""With fewer, one encoder's validation accuracy can be 7 points off."""
FEW_TEST_IMAGES = 50
FAR_APART, MOST_NAMED = 0.05, 5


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
        sound = [each for each in self.everyone if each is self.choice or each in self.gaps]
        return winners_curse(sound, self.choice) + self.choice.typicality

    @property
    def stated(self) -> Estimate | None:
        """The choice's score on test, or with no test split on validation less its optimism."""
        if self.choice is None:
            return None
        on_validation, on_test = self.sizes.effective
        if self.sizes.num_test:
            return mean_estimate(self.choice.scores, on_test)
        return mean_estimate(self.choice.scores, on_validation, self.optimism)

    @property
    def clear(self) -> bool:
        return bool(self.gaps) and all(lead.clear for lead in self.gaps.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "num_labels": self.num_labels,
            "choice": self.choice and self.choice.name,
            "encoder": self.choice and self.choice.keys[0],
            "evaluation": self.choice and self.choice.evaluation,
            "score": self.stated and self.stated.score,
            "interval": self.stated and [self.stated.low, self.stated.high],
            "pretrained": self.choice and self.choice.pretrained,
            "clear": self.clear,
            "reason": paragraph([self]),
            "metric": self.sizes.metric,
            "num_test": self.sizes.num_test,
            "num_test_left_out": self.sizes.num_left_out,
        }


def decide(num_labels: int, everyone: Sequence[Candidate], sizes: SampleSizes) -> Decision:
    """Validation names the choice. Test only says how good it is, and how sure that is."""
    sound = [c for c in everyone if c.scores.finished.any() and not c.scores.collapsed.any()]
    if not sound or sizes.problem:
        return Decision(num_labels, sizes, everyone)
    choice = choose(sound)
    others = sorted((c for c in sound if c is not choice), key=lambda found: -found.scores.mean)
    gaps = {other: gap(choice.scores, other.scores) for other in others}
    return Decision(num_labels, sizes, everyone, choice, gaps)


def paragraphs(made: Sequence[Decision]) -> list[str]:
    """One for each encoder that is chosen, which the budgets that choose it share."""
    answers: dict[str | None, list[Decision]] = {}
    for decision in made:
        answers.setdefault(decision.choice.title if decision.choice else None, []).append(decision)
    *most, last = answers.values()
    return [*(paragraph(same, with_notes=False) for same in most), paragraph(last, made=made)]


def paragraph(
    same: Sequence[Decision], with_notes: bool = True, made: Sequence[Decision] = ()
) -> str:
    """For decisions with one choice. The notes are on those and on all that were `made`."""
    choice, sizes = same[0].choice, same[0].sizes
    if choice is None:
        return f"No choice: {sizes.problem or _why_none(same[0].everyone)}."
    scores = joined(str(each.stated) for each in same)
    on = "test" if sizes.num_test else "validation"
    words = [f"With {_labels(same)}, {_advice(same, choice)}."]
    words += [f"Its {sizes.metric.replace('_', ' ')} is {scores} on {on}."]
    if not sizes.num_test:
        words += ["That allows for the same images having made the choice."]
    words += not_scored(sizes.unscored[bool(sizes.num_test)], on)
    words += [*_sureness(same), *(_notes(made or same) if with_notes else ())]
    return " ".join(words)


def not_scored(classes: Sequence[str], on: str) -> Iterator[str]:
    if classes:
        named = (
            listed(classes) if len(classes) <= MOST_NAMED else f"{len(classes):,} of the classes"
        )
        them = "them" if len(classes) > 1 else "it"
        yield f"No {on} image is of {named}, so the score says nothing of {them}."


def _why_none(everyone: Sequence[Candidate]) -> str:
    missing = list(dict.fromkeys(c.title for c in everyone if not c.scores.finished.any()))
    if not missing:
        return "every encoder collapsed"
    more = [f"{len(missing) - MOST_NAMED:,} more"] * (len(missing) > MOST_NAMED)
    return f"the store lacks the results of {joined([*missing[:MOST_NAMED], *more])}"


def _labels(decisions: Sequence[Decision]) -> str:
    return f"{joined((f'{each.num_labels:,}' for each in decisions), 'or')} labels"


def _advice(same: Sequence[Decision], choice: Candidate) -> str:
    if choice.pretrained:
        return f"use the encoder pre-trained on {choice.title}"
    trained = [other for other in same[0].everyone if other.pretrained]
    if trained and all(other.scores.finished.any() for other in trained):
        return f"do not pre-train: use {choice.title}"
    return f"use {choice.title}"


def _sureness(same: Sequence[Decision]) -> Iterator[str]:
    """Names a rival that beats it, else a close one with no pre-training, else the next best."""
    leads = [(each, other, lead) for each in same for other, lead in each.gaps.items()]
    doubts = [found for found in leads if not found[2].clear]
    pretrained = bool(same[0].choice and same[0].choice.pretrained)
    free = [found for found in doubts if pretrained and not found[1].pretrained]
    if not leads:
        return
    behind = [found for found in doubts if found[2].apart]
    decision, other, lead = min(
        behind or free or doubts or leads, key=lambda found: found[2].difference
    )
    if clear := [each for each in same if each.clear]:
        yield f"That choice is clear{f' with {_labels(clear)}' if doubts else ''}."
    else:
        yield "That choice is not clear."
    way, size = "above" if lead.difference >= 0 else "below", abs(lead.difference)
    text = f"With {_labels([decision])} it is" if len(same) > 1 else "It is"
    text += f" {100 * size:.1f} points {way} {other.title}"
    text += ", which needs no pre-training" if pretrained and not other.pretrained else ""
    if lead.margin is None:
        yield f"{text}, but one seed gives no interval: run three or more."
        return
    low, high = (100 * (size + side * lead.margin) for side in (-1, 1))
    yield f"{text} (95% interval {low:z.1f} to {high:.1f})."
    if not lead.apart and lead.seeds_to_settle:
        yield f"About {lead.seeds_to_settle} seeds in all would settle that."


def _notes(made: Sequence[Decision]) -> Iterator[str]:
    """What limits the answer."""
    sizes, everyone = made[-1].sizes, made[-1].everyone
    if collapsed := [c.title for c in everyone if c.scores.collapsed.any()]:
        yield f"This leaves out {joined(collapsed)}, where a seed collapsed."
    if missing := sum(not c.scores.finished.any() for c in everyone):
        yield f"This leaves out {missing} that {'is' if missing == 1 else 'are'} unfinished."
    if sizes.num_left_out:
        yield f"No score counts {sizes.num_left_out:,} test images whose copies are trained on."
    if sizes.num_test and sizes.unscored[0]:
        yield f"No validation image is of {listed(sizes.unscored[0][:MOST_NAMED])}."
    if not all(each.clear for each in made):
        yield from too_little_validation(sizes.num_validation, sizes.validation_groups)
    if choice := made[-1].choice:
        scores = choice.scores.validation_mean, choice.scores.mean
        yield from far_apart(scores, sizes.effective)


def too_little_validation(num_images: int, num_groups: int) -> Iterator[str]:
    if 0 < num_groups < FEW_VALIDATION_IMAGES:
        unit = "images" if num_groups == num_images else "groups of images"
        yield f"Validation has only {num_groups} {unit}, too few to part close rivals."


def far_apart(scores: tuple[float, float], sizes: tuple[float, float]) -> Iterator[str]:
    """A sentence, if the validation and the test score differ by more than sampling explains."""
    mean = sum(scores) / 2
    error = math.sqrt(mean * (1 - mean) * sum(1 / max(size, 1) for size in sizes))
    if abs(scores[0] - scores[1]) > max(FAR_APART, 2.5 * error):
        yield (
            f"Validation gives {scores[0]:.1%} and test {scores[1]:.1%}, so the test images are "
            "not like the training images."
        )
