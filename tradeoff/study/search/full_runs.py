"""The mixtures that a search tries at full length, and its choice among them.

A short run ends before it can over-train, so it favours the source that is most like the target. A
full run wears that source's images out, and may gain from one that a short run finds harmful. So
the short runs only name the best source and order the others, and full runs settle the shares.
"""

import numpy as np

from tradeoff.study.search.response import Response
from tradeoff.study.search.weights import whole_percents


def first_round(fit: Response, num_runs: int) -> np.ndarray:
    """The best source alone, and then half and half with each of the next best in turn.

    The short runs' own favourite is tried too, if it has more than two sources. Up to two of
    `num_runs` are left for the second round, once the best partner is known or two are tried.
    """
    lead, *others = np.argsort(-fit.slopes.round(12), kind="stable")
    sources, favourite = np.eye(len(fit.slopes)), fit.proven_peak()
    alone, partner = sources[lead], sources[others[0]]
    wider = [favourite] * int(np.count_nonzero(favourite) > 2)
    is_settled = not wider and all(fit.clearly_better(others[0], each) for each in others[1:2])
    if is_settled and num_runs == 3:
        return whole_percents(np.array([alone, 2 * alone + partner, alone + 2 * partner]))
    rows = [alone, alone + partner, *wider, *(alone + sources[each] for each in others[1:])]
    count = min(num_runs, max(num_runs - 2, 2 if is_settled else 3))
    return whole_percents(np.array(rows[:count]))


def second_round(tried: np.ndarray, scores: np.ndarray, images: float, num_runs: int) -> np.ndarray:
    """The first round's best mixture, with a smaller and with a larger share of the best source.

    If that source won alone, a smaller helping of the others may still pay, and is tried first.
    """
    order = ranking(tried, scores, images)
    best, alone = tried[next(filter(None, order), 1)], tried[0]
    without = np.where(alone, 0, best)
    rows = [best + 100 * without / without.sum(), best + alone]
    return whole_percents(np.array(rows if order[0] else rows[::-1]))[: num_runs - len(tried)]


def ranking(tried: np.ndarray, scores: np.ndarray, images: float) -> np.ndarray:
    """The runs that have a score, best first, or else the first alone.

    A further source must earn its place. A second one costs the standard error of a score on so
    many `images`, and the cost grows with the square root of the further sources.
    """
    known = scores[np.isfinite(scores)]
    level = np.clip(known.max(), 0.01, 0.99) if len(known) else 0.5
    further = np.count_nonzero(tried, axis=1) - 1
    merits = scores - np.sqrt(further * level * (1 - level) / images)
    return np.argsort(-merits, kind="stable")[: max(1, len(known))]
