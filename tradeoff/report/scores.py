"""One entry's scores under one protocol, over its seeds and its label draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

COLLAPSED, UNCONVERGED = "\N{DAGGER}", "\N{DOUBLE DAGGER}"
UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Scores:
    test: np.ndarray
    """[seeds, draws], with NaN for what is not finished. With no test split, validation's."""
    validation: np.ndarray
    collapsed: np.ndarray
    """[seeds]."""
    unconverged: np.ndarray
    influence: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By task: what each independent group of scored images adds to the error of `mean`."""
    seeded: bool = True
    """False for weights that no seed made. They have one row."""
    validation_influence: Mapping[str, np.ndarray] = field(default_factory=dict)
    """As `influence`, for `validation_mean`."""
    mean_absolute_error: float | None = None
    """For a number, in its own units: the mean over the runs, on the images of `test`."""

    @classmethod
    def blend(cls, parts: Sequence["Scores"], weights: Sequence[float]) -> "Scores":
        """A weighted sum, run by run. A seed is finished only when it is in every part."""
        pairs, influence = list(zip(parts, weights, strict=True)), dict[str, np.ndarray]()
        for part, weight in pairs:
            influence |= {
                task: influence.get(task, 0) + weight * each
                for task, each in part.influence.items()
            }
        return cls(
            np.sum(np.broadcast_arrays(*(weight * part.test for part, weight in pairs)), axis=0),
            np.sum(np.broadcast_arrays(*(w * part.validation for part, w in pairs)), axis=0),
            np.any([part.collapsed for part in parts], axis=0),
            np.any([part.unconverged for part in parts], axis=0),
            influence,
            parts[0].seeded,
        )

    @classmethod
    def average(cls, parts: Sequence["Scores"]) -> "Scores":
        """Averages scores over tasks or budgets, run by run."""
        return cls.blend(parts, [1 / len(parts)] * len(parts))

    def __sub__(self, other: "Scores") -> "Scores":
        return Scores.blend([self, other], [1, -1])

    @property
    def on_validation(self) -> "Scores":
        """The same runs with validation in the place of test, for a comparison that may choose."""
        test = np.where(self.finished[:, None], self.validation, np.nan)
        return replace(self, test=test, influence=self.validation_influence)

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
    def validation_mean(self) -> float:
        return float(self.validation[self.finished].mean()) if len(self.by_seed) else np.nan

    @property
    def deviation(self) -> float:
        """The standard deviation over all runs: a user has one seed and one draw of labels."""
        runs = self.test[self.finished]
        return float(runs.std(ddof=1)) if runs.size > 1 else np.nan

    @property
    def marks(self) -> str:
        flags = {COLLAPSED: self.collapsed, UNCONVERGED: self.unconverged}
        return "".join(mark for mark, seeds in flags.items() if seeds[self.finished].any())

    def cell(self, usual_seeds: int | None = None) -> str:
        """Formats it as `71.3 ± 0.4`, with the number of seeds if that is not the usual one."""
        count = len(self.by_seed)
        if not count:
            return UNFINISHED
        spread = f" ± {100 * self.deviation:.1f}" if np.isfinite(self.deviation) else ""
        seeds = "" if usual_seeds in (None, count) or not self.seeded else f" (n = {count})"
        return f"{100 * self.mean:.1f}{spread}{self.marks}{seeds}"
