"""Probing and each kind of fine-tuning side by side, on the same seeds and label draws."""

from dataclasses import dataclass

import numpy as np

from tradeoff.config.reading import Combination
from tradeoff.evaluation.budget import Budget, Finetune
from tradeoff.report.paired import Comparison, compare
from tradeoff.study.evidence import Evidence
from tradeoff.study.panels import Panel
from tradeoff.study.scores import Contest, Scores

PROBING = "probing"


def way_name(tune: Combination[Finetune], weight: float) -> str:
    """Of the tune with this contrastive weight."""
    details = [f"weight {weight:g}"] if weight else []
    details += [f"{axis}={v}" for axis, v in tune.axes.items() if axis != "contrastive_weight"]
    name = "regularised fine-tuning" if weight else "fine-tuning"
    return f"{name} ({', '.join(details)})" if details else name


def way_names(evidence: Evidence) -> list[str]:
    return [PROBING, *(way_name(p, p.value.contrastive_weight) for p in evidence.sweep.finetune)]


@dataclass(frozen=True)
class Sides:
    budget: Budget
    contests: dict[str, Contest]
    """By way of using the labels, for those with results. All hold the same runs."""

    @classmethod
    def of(cls, evidence: Evidence, panel: Panel, budget: Budget) -> "Sides":
        grid = evidence.sweep.finetune
        columns = [[evidence.target(entry, budget) for entry in panel.mixtures]]
        columns += [[evidence.tuned(e, budget, tune) for e in panel.mixtures] for tune in grid]
        ways = {
            way: column
            for way, column in zip(way_names(evidence), columns, strict=True)
            if any(scores.finished.any() for scores in column)
        }
        if not ways.keys() - {PROBING}:
            return cls(budget, {})
        draws = min(column[0].test.shape[1] for column in ways.values())
        ways = {way: [s.take(slice(None), draws) for s in column] for way, column in ways.items()}
        finished = np.all([[scores.finished for scores in column] for column in ways.values()], 0)
        contests = {
            way: Contest.of(dict(zip(panel.mixtures, column, strict=True)), finished)
            for way, column in ways.items()
        }
        return cls(budget, contests if finished.any() else {})

    @property
    def mixtures(self) -> list[str]:
        return next((list(contest.places) for contest in self.contests.values()), [])

    @property
    def num_seeds(self) -> int:
        return next((len(contest.seeds) for contest in self.contests.values()), 0)

    def scores(self, way: str, mixture: str) -> Scores:
        contest = self.contests[way]
        return contest.scores[contest.places[mixture]]

    def gains(self, mixture: str) -> Comparison:
        """Between the ways, in the order of `contests`."""
        return compare(self._stack(mixture))

    def gaps(self, specific: str, diverse: str) -> Comparison:
        """Between the ways' gaps, each the specific mixture's accuracy minus the diverse one's."""
        return compare(self._stack(specific) - self._stack(diverse))

    def share_closed(self, way: str, specific: str, diverse: str) -> float | None:
        """None unless probing shows a gap: a ratio to what may be zero could be anything."""
        probing = self.contests.get(PROBING)
        if not probing or not probing.apart(specific, diverse):
            return None
        gaps = dict(zip(self.contests, self.gaps(specific, diverse).means, strict=True))
        return float(1 - gaps[way] / gaps[PROBING])

    def _stack(self, mixture: str) -> np.ndarray:
        return np.array([self.scores(way, mixture).test for way in self.contests])


def all_sides(evidence: Evidence, panel: Panel) -> list[Sides]:
    budgets = evidence.sweep.finetune[0].value.budgets(evidence.probe)
    return [Sides.of(evidence, panel, budget) for budget in budgets]
