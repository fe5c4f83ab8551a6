"""Reading curves and scatters: the labels that a level takes, and the Pareto front."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

LEVEL_STEPS = (0.1, 0.05, 0.02, 0.01, 0.005)


@dataclass(frozen=True)
class Need:
    labels: float
    bound: Literal["about", "at most", "over"]
    """`at most` when the smallest budget reaches the level, and `over` when none does."""


def labels_needed(num_labels: np.ndarray, accuracy: np.ndarray, level: float) -> Need:
    """Finds where an ascending curve first reaches the level, linear in the labels' logarithm."""
    reached = np.flatnonzero(accuracy >= level - 1e-12)
    if not len(reached):
        return Need(float(num_labels[-1]), "over")
    if reached[0] == 0:
        return Need(float(num_labels[0]), "at most")
    around = slice(reached[0] - 1, reached[0] + 1)
    return Need(math.exp(np.interp(level, accuracy[around], np.log(num_labels[around]))), "about")


def round_levels(low: float, high: float) -> list[float]:
    """Picks the roundest accuracies above `low` and up to `high`, so that there are two."""
    levels: list[float] = []
    for step in LEVEL_STEPS:
        first, last = (math.floor(round(value / step, 9)) for value in (low, high))
        levels = [round(n * step, 9) for n in range(first + 1, last + 1)]
        if len(levels) >= 2:
            break
    return levels


def pareto_front(points: np.ndarray) -> np.ndarray:
    """Marks the points [n, 2] that no other equals on both axes and beats on one."""
    lead = points[None, :] - points[:, None]
    return ~np.any((lead.min(axis=2) >= 0) & (lead.max(axis=2) > 0), axis=1)
