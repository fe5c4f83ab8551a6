"""A decision in words: what to use, how good it is, how sure that is, and what to do next."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.kinds import in_words
from tradeoff.report.choice import Candidate
from tradeoff.report.content import joined, listed
from tradeoff.report.decision import Decision
from tradeoff.report.intervals import Gap, usual_variance
from tradeoff.report.review import in_units

FEW_VALIDATION_IMAGES = 200
"""With fewer, one encoder's validation accuracy can be 7 points off."""
FAR_APART, MOST_NAMED = 0.05, 5
NO_MATTER = 0.01
"""Two models that surely differ by less are as good as each other."""


def as_json(decision: Decision) -> dict[str, Any]:
    return decision.to_json(paragraph([decision]))


def in_four_parts(decision: Decision, export_command: str) -> dict[str, str]:
    """The answer for one budget, under the headings of the report's first screen."""
    if decision.choice is None:
        remedy = "" if decision.sizes.problem else " Run the sweep with `tradeoff run`."
        return {"What to do next": paragraph([decision]) + remedy}
    steps = [
        *_what_would_settle([decision]),
        f"To get the model, run `{export_command}`, with your `--store` if you gave one.",
        "Then check it on other labelled images with `tradeoff score`.",
    ]
    parts = {
        "What to use": [f"With {_labels([decision])}, {_advice([decision], decision.choice)}."],
        "How good it is": _how_good([decision]),
        "How sure that is": [*_sureness([decision]), *_notes([decision])] or ["It has no rival."],
        "What to do next": steps,
    }
    return {heading: " ".join(sentences) for heading, sentences in parts.items()}


def paragraphs(made: Sequence[Decision]) -> list[str]:
    """Writes a paragraph for each model that is chosen. The budgets that choose it share that."""
    answers: dict[str | None, list[Decision]] = {}
    for decision in made:
        answers.setdefault(decision.choice.title if decision.choice else None, []).append(decision)
    *most, last = answers.values()
    return [*(paragraph(same, with_notes=False) for same in most), paragraph(last, made=made)]


def paragraph(
    same: Sequence[Decision], with_notes: bool = True, made: Sequence[Decision] = ()
) -> str:
    """Words decisions that have one choice. The notes are on all that were `made`."""
    choice, sizes = same[0].choice, same[0].sizes
    if choice is None:
        return f"No choice: {sizes.problem or _why_none(same[0].everyone)}."
    words = [f"With {_labels(same)}, {_advice(same, choice)}.", *_how_good(same)]
    words += [*_sureness(same), *_what_would_settle(same)]
    return " ".join([*words, *(_notes(made or same) if with_notes else ())])


def _how_good(same: Sequence[Decision]) -> Iterator[str]:
    sizes, scores = same[0].sizes, joined(str(each.stated) for each in same)
    on = "test" if sizes.num_test else "validation"
    yield f"Its {in_words(sizes.metric)} is {scores} on {on}."
    if not sizes.num_test:
        measured = joined(f"{each.choice.scores.mean:.1%}" for each in same if each.choice)
        yield (
            f"The measured score is {measured}. Those images also chose the model, so any amount "
            "by which they flatter it has been taken off."
        )
    errors = [each.choice.scores.mean_absolute_error for each in same if each.choice]
    if stated := [in_units(error) for error in errors if error is not None]:
        yield f"Its mean absolute error is {joined(stated)}."
    yield from not_scored(sizes.unscored[bool(sizes.num_test)], on)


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
    if choice.pretrained and choice.is_joined:
        return f"pre-train, and use the joined encoder {choice.title}"
    if choice.pretrained:
        return f"use the encoder pre-trained on {choice.title}"
    trained = [other for other in same[0].everyone if other.pretrained]
    if trained and all(other.scores.finished.any() for other in trained):
        return f"do not pre-train: use {choice.title}"
    return f"use {choice.title}"


def _closest_rival(same: Sequence[Decision]) -> tuple[Decision, Candidate, Gap] | None:
    """Finds a rival that beats the choice, else a close one with no pre-training, else the next."""
    leads = [(each, other, lead) for each in same for other, lead in each.gaps.items()]
    doubts = [found for found in leads if not found[2].clear]
    pretrained = bool(same[0].choice and same[0].choice.pretrained)
    free = [found for found in doubts if pretrained and not found[1].pretrained]
    behind = [found for found in doubts if found[2].apart]
    return min(behind or free or doubts or leads, key=lambda x: x[2].difference, default=None)


def _sureness(same: Sequence[Decision]) -> Iterator[str]:
    if not (rival := _closest_rival(same)):
        return
    decision, other, lead = rival
    yield from _pretraining_pays(same)
    if clear := [each for each in same if each.clear]:
        yield f"That choice is clear{f' with {_labels(clear)}' if len(clear) < len(same) else ''}."
    elif all(_cannot_matter(gap) for each in same for gap in each.gaps.values()):
        yield "It has a close rival, but none is likely to be a point better."
    else:
        yield "It is not clear that it is the best of the candidates."
    way, size = "above" if lead.difference >= 0 else "below", abs(lead.difference)
    text = f"With {_labels([decision])} it is" if len(same) > 1 else "It is"
    text += f" {100 * size:.1f} points {way} {other.title}"
    is_free = decision.choice and decision.choice.pretrained and not other.pretrained
    text += ", which needs no pre-training" if is_free else ""
    if lead.margin is None:
        yield f"{text}, but one seed gives no interval."
    else:
        low, high = (100 * (size + side * lead.margin) for side in (-1, 1))
        other_way = "below" if way == "above" else "above"
        span = f"{low:.1f} to {high:.1f}"
        span = span if low >= 0 else f"{-low:.1f} {other_way} to {high:.1f} {way}"
        yield f"{text} (95% interval {span})."
    if lead.difference < 0 and not decision.sizes.num_test:
        yield "So near a tie goes to the kind of model that is cheaper, or usually does better."


def _pretraining_pays(same: Sequence[Decision]) -> Iterator[str]:
    """Says so if pre-training is clearly best, and only the kind of it is in doubt."""
    leads = [(c, lead) for each in same for c, lead in each.gaps.items() if not c.pretrained]
    is_settled = leads and all(lead.clear for _, lead in leads)
    if same[0].choice and same[0].choice.pretrained and is_settled and not same[-1].clear:
        rival, lead = min(leads, key=lambda found: found[1].difference)
        limit = " under this probe" * (len({each.evaluation for each in same[0].everyone}) == 1)
        yield (
            f"Pre-training clearly pays{limit}: it leads {rival.title}, the best that needs none, "
            f"by {100 * lead.difference:.1f} points{' or more' * (len(same) > 1)}."
        )


def _cannot_matter(lead: Gap) -> bool:
    return lead.margin is not None and lead.margin - lead.difference < NO_MATTER


def _what_would_settle(same: Sequence[Decision]) -> Iterator[str]:
    """Gives the next step for a choice that is not clear."""
    if not (rival := _closest_rival(same)) or rival[2].clear:
        return
    (decision, other, lead), sizes = rival, same[0].sizes
    more_labels = "label more images" + " or raise `probe.validation`" * bool(sizes.num_test)
    if lead.margin is None:
        yield "To learn more, run three `seeds` or more."
    elif _cannot_matter(lead):
        yield f"At worst it is under a point behind {other.title}, so the choice will do."
    elif lead.apart:
        yield f"Validation was too small to show that lead. To choose better, {more_labels}."
    elif lead.seeds_to_settle:
        yield f"About {lead.seeds_to_settle} seeds in all would settle that."
    else:
        scored = decision.sizes.num_test or decision.sizes.num_validation
        needed = scored * (lead.margin / max(abs(lead.difference), NO_MATTER)) ** 2
        rounded = round(needed, 1 - int(math.log10(needed)))
        yield (
            f"The choice and {other.title} are too close to tell apart on {scored:,} images, so "
            f"either will do. That would take {rounded:,.0f} scored images or more."
        )


def _notes(made: Sequence[Decision]) -> Iterator[str]:
    """What limits the answer."""
    sizes, everyone = made[-1].sizes, made[-1].everyone
    if collapsed := [c.title for c in everyone if c.scores.collapsed.any()]:
        yield f"This leaves out {joined(collapsed)}, where a seed collapsed."
    if missing := sum(not c.scores.finished.any() for c in everyone):
        yield f"This leaves out {missing} that {'is' if missing == 1 else 'are'} unfinished."
    if not any(each.pretrained for each in everyone):
        yield "This sweep pre-trained nothing, so it does not say whether that would pay."
    if sizes.num_left_out:
        yield f"No score counts {sizes.num_left_out:,} test images whose copies are trained on."
    if sizes.num_test and sizes.unscored[0]:
        yield f"No validation image is of {listed(sizes.unscored[0][:MOST_NAMED])}."
    if not all(each.clear for each in made):
        yield from too_little_validation(sizes.num_validation, sizes.validation_groups)
    if choice := made[-1].choice:
        ways = {each.evaluation for each in everyone}
        if choice.pretrained and "self_trained" not in ways and sizes.metric in Classes.metrics:
            yield (
                "Self-training was not compared, and may do as well with no pre-training. To "
                "find out, add `self_trained` to `probe.evaluations`, and set `decide_by: best`."
            )
        scores = choice.scores.validation_mean, choice.scores.mean
        yield from far_apart(scores, sizes.effective, sizes.metric)


def too_little_validation(num_images: int, num_groups: int) -> Iterator[str]:
    if 0 < num_groups < FEW_VALIDATION_IMAGES:
        unit = "images" if num_groups == num_images else "groups of images"
        yield f"Validation has only {num_groups} {unit}, too few to tell close rivals apart."


def far_apart(
    scores: tuple[float, float], sizes: tuple[float, float], metric: str = "accuracy"
) -> Iterator[str]:
    """A sentence, if the validation and the test score differ by more than sampling explains."""
    mean = sum(scores) / 2
    error = math.sqrt(usual_variance(metric, mean) * sum(1 / max(size, 1) for size in sizes))
    if abs(scores[0] - scores[1]) > max(FAR_APART, 2.5 * error):
        yield (
            f"Validation gives {scores[0]:.1%} and test {scores[1]:.1%}, so the test images are "
            "not like the training images."
        )
