"""A closer look at one model. Each kind of label has a subclass, which `reviews` lists."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tradeoff.evaluation.task import Truth
from tradeoff.report.content import Figure, Table


@dataclass(frozen=True)
class Review(ABC):
    classes: Sequence[str]
    """The names of what is predicted."""
    truth: Truth
    predicted: np.ndarray
    confidences: np.ndarray | None
    """None for a model that gives no calibrated ones."""
    images: Callable[[np.ndarray], np.ndarray]
    """Gives uint8 [n, S, S, 3] for positions in `truth`."""
    paths: Sequence[str] | None = None
    """Each image's file. An export is passed on to others, and so names none."""

    @abstractmethod
    def tables(self) -> list[Table]:
        """One table, with a row for each name that is scored."""

    @abstractmethod
    def figures(self) -> list[Figure]: ...

    def calibration_error(self) -> float | None:
        """By how much its confidences are off on average, if it has any."""
        return None


def details_in_words(details: dict[str, float | None]) -> list[str]:
    """A sentence for each of a truth's `details`."""
    return [
        f"Its {name.replace('_', ' ')} is {in_units(value)}."
        for name, value in details.items()
        if value is not None
    ]


def in_units(value: float) -> str:
    """Three significant digits, or the whole number if that has more."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
