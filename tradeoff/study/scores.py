"""One entry's accuracies under one protocol, and the paired contest between mixtures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tradeoff.report.paired import Comparison, compare, complete_block
from tradeoff.study.panels import Entry

COLLAPSED, UNCONVERGED = "\N{DAGGER}", "\N{DOUBLE DAGGER}"
UNFINISHED = "unfinished"
INTERVAL_HEADER = "difference", "95% from", "95% to"


@dataclass(frozen=True)
class Scores:
    test: np.ndarray
    """[seeds, draws], with NaN for what is not finished."""
    validation: np.ndarray
    collapsed: np.ndarray
    """[seeds]."""
    unconverged: np.ndarray

    @classmethod
    def average(cls, parts: Sequence["Scores"]) -> "Scores":
        """Over tasks or budgets. A seed is finished only when it is for all of them."""
        return cls(
            np.mean(np.broadcast_arrays(*(part.test for part in parts)), axis=0),
            np.mean(np.broadcast_arrays(*(part.validation for part in parts)), axis=0),
            np.any([part.collapsed for part in parts], axis=0),
            np.any([part.unconverged for part in parts], axis=0),
        )

    def take(self, seeds: np.ndarray | slice, num_draws: int | None = None) -> "Scores":
        block = seeds, slice(num_draws)
        flags = self.collapsed[seeds], self.unconverged[seeds]
        return Scores(self.test[block], self.validation[block], *flags)

    @property
    def finished(self) -> np.ndarray:
        return np.isfinite(self.test).all(axis=1)

    @property
    def by_seed(self) -> np.ndarray:
        return self.test[self.finished].mean(axis=1)

    @property
    def mean(self) -> float:
        return float(self.by_seed.mean()) if len(self.by_seed) else np.nan

    @property
    def deviation(self) -> float:
        """Over the seeds."""
        return float(self.by_seed.std(ddof=1)) if len(self.by_seed) > 1 else np.nan

    @property
    def marks(self) -> str:
        flags = {COLLAPSED: self.collapsed, UNCONVERGED: self.unconverged}
        return "".join(mark for mark, seeds in flags.items() if seeds[self.finished].any())

    def cell(self, usual_seeds: int | None = None) -> str:
        """Such as `71.3 ± 0.4`, with the number of seeds if it is not the usual one."""
        count = len(self.by_seed)
        if not count:
            return UNFINISHED
        spread = f" ± {100 * self.deviation:.1f}" if count > 1 else ""
        seeds = "" if usual_seeds in (None, count) else f" (n = {count})"
        return f"{100 * self.mean:.1f}{spread}{self.marks}{seeds}"


@dataclass(frozen=True)
class Contest:
    """Distinct mixtures on the seeds that all of them have finished."""

    names: list[str]
    scores: list[Scores]
    places: dict[str, int]
    """The index of every name that is in it, so also of a second name for the same encoders."""
    absent: list[str]
    seeds: np.ndarray
    """Indices into the sweep's seeds."""

    @classmethod
    def of(cls, scores: Mapping[Entry, Scores], finished: np.ndarray | None = None) -> "Contest":
        """`finished`, [entries, seeds], may admit fewer runs than the scores hold."""
        entries = list(scores)
        if finished is None:
            finished = np.array([scores[entry].finished for entry in entries])
        rows, seeds = complete_block(finished)
        present = [entries[row] for row in rows]
        distinct: dict[tuple[str, ...], Entry] = {}
        for entry in present:
            distinct.setdefault(entry.identity, entry)
        return cls(
            [entry.name for entry in distinct.values()],
            [scores[entry].take(seeds) for entry in distinct.values()],
            {entry.name: list(distinct).index(entry.identity) for entry in present},
            [entry.name for entry in entries if entry not in present],
            seeds,
        )

    @cached_property
    def comparison(self) -> Comparison:
        if not self.scores:
            return Comparison(np.zeros(0), 0)
        return compare(np.array([scores.test for scores in self.scores]))

    def ahead(self, first: str, second: str) -> bool:
        """By more than the interval."""
        return self.comparison.ahead(self.places[first], self.places[second])

    def apart(self, first: str, second: str) -> bool:
        """Either is ahead."""
        return self.comparison.apart(self.places[first], self.places[second])

    def higher(self, first: str, second: str) -> bool:
        """By any amount."""
        return self.comparison.difference(self.places[first], self.places[second]) > 0


def interval_cells(comparison: Comparison, first: int, second: int) -> list[str]:
    """A difference in points, and the two ends of its interval."""
    gap, margin = comparison.difference(first, second), comparison.margin
    ends = ["", ""] if margin is None else [points(gap - margin), points(gap + margin)]
    return [points(gap), *ends]


def points(difference: float) -> str:
    return f"{100 * difference:+z.2f}"
