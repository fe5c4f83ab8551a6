"""Choosing among candidates by validation, which is often too small to tell the best apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tradeoff.report.intervals import standard_error
from tradeoff.report.scores import Scores
from tradeoff.seeding import generator

RULE = (
    "Validation makes the choice, among all that are finished and did not collapse. Pre-training "
    "is chosen only if it leads all that need none, by half a point and by more than chance "
    "explains. Candidates within one standard error of the best score count as tied. Of those, the "
    "one that usually does better wins: for example, a network that sees larger images."
)
PRETRAINING_ERRORS, PRETRAINING_LEAD = 1.645, 0.005
RESAMPLES = 200


@dataclass(frozen=True, eq=False)
class Candidate:
    """Some encoders and a way to fit them, with their results at one label budget."""

    name: str
    title: str
    """With its ways of pre-training and of fitting, where the name alone could be several."""
    pretrained: bool
    scores: Scores
    keys: Sequence[str | None] = (None,)
    """Of the encoders whose fits are finished."""
    evaluation: str = "tuned"
    axes: tuple[object, ...] = ()
    """For a fine-tuning, its place in the sweep's grid of them."""
    preference: tuple[float, ...] = ()
    """The greater wins a near tie."""
    flops: float = 0.0
    """Of reading one image. The cheaper wins an exact tie."""
    typicality: float = 0.0
    """By how much the labelled images are easier for it than the unlabeled ones."""
    is_joined: bool = False


def choose(candidates: Sequence[Candidate]) -> Candidate:
    """Applies RULE. The earlier wins what is still a tie."""
    scores = np.array([each.scores.validation_mean for each in candidates])
    return candidates[_rule(candidates)(scores)]


def optimism(candidates: Sequence[Candidate], choice: Candidate) -> float:
    """Estimates by how much the choice's validation score overstates its true one.

    Its part from typicality is noisy, so it is never allowed to raise a score.
    """
    return max(0.0, _winners_curse(candidates, choice) + choice.typicality)


def _winners_curse(candidates: Sequence[Candidate], choice: Candidate) -> float:
    """Estimates by how much the choice's validation score is too high for having been chosen.

    This is the bootstrap of Tsamardinos et al.: choose again on resampled groups of images, and
    score that choice on the groups that were not drawn. Each score moves by its groups' influence.
    """
    scores = np.array([each.scores.validation_mean for each in candidates])
    influence = np.array(
        [np.hstack([[], *c.scores.validation_influence.values()]) for c in candidates]
    )
    if (size := influence.shape[1]) < 2:
        return 0.0
    drawn = generator(0, "winner's curse").multinomial(size, np.full(size, 1 / size), RESAMPLES)
    rule, own, losses = _rule(candidates), candidates.index(choice), []
    for counts in (counts for counts in drawn if not counts.all()):
        on_the_rest = scores + influence @ (counts == 0) / np.mean(counts == 0)
        losses.append(on_the_rest[own] - on_the_rest[rule(scores + influence @ (counts - 1))])
    return max(0.0, float(np.mean(losses)))


def _rule(candidates: Sequence[Candidate]) -> Callable[[np.ndarray], int]:
    """Returns the function from the candidates' validation scores to the index of the choice."""
    everyone = range(len(candidates))
    free = [n for n in everyone if not candidates[n].pretrained]

    @cache
    def error(first: int, second: int) -> float:
        return standard_error(*(candidates[n].scores.on_validation for n in (first, second)))

    def rule(scores: np.ndarray) -> int:
        def best_of(group: Sequence[int]) -> int:
            leader = max(group, key=scores.__getitem__)
            near = (n for n in group if scores[leader] - scores[n] <= error(leader, n) + 1e-9)
            return max(
                near, key=lambda n: (candidates[n].preference, scores[n], -candidates[n].flops)
            )

        trained = [n for n in everyone if candidates[n].pretrained]
        if not trained or not free:
            return best_of(everyone)
        ours, rival = best_of(trained), max(free, key=scores.__getitem__)
        needed = max(PRETRAINING_LEAD, PRETRAINING_ERRORS * error(ours, rival))
        return ours if scores[ours] - scores[rival] > needed else best_of(free)

    return rule
