"""The mixtures that a search tries at full length, and its choice among them.

A short run ends before it can over-train, so it favours the source that is most like the target. A
full run wears that source's images out, and may gain from one that a short run finds harmful.
"""

import numpy as np

from tradeoff.study.search.response import Response

GIVEN_UP = 2 / 3


def to_try(fit: Response) -> np.ndarray:
    """The short runs' choice. Then for each other source, the same with most of the lead's share.

    The sources that the short runs like best come first.
    """
    start = fit.proven_peak()
    lead, rows = start.argmax(), [start]
    for source in np.argsort(-fit.slopes.round(12), kind="stable"):
        if source != lead:
            moved = np.zeros_like(start)
            moved[[lead, source]] = np.array([-1, 1]) * round(GIVEN_UP * start[lead])
            rows.append(start + moved)
    return np.array(rows)


def ranking(scores: np.ndarray, images: float) -> np.ndarray:
    """The runs that have a score, best first, or else the first alone.

    To displace the first, another must lead it by the standard error of so many `images`.
    """
    merits = scores.copy()
    merits[0] += np.sqrt(scores[0] * (1 - scores[0]) / images)
    return np.argsort(-merits, kind="stable")[: max(1, np.isfinite(scores).sum())]
