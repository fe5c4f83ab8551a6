"""Probing and each kind of fine-tuning side by side, on the same label draws."""

from dataclasses import dataclass

from tradeoff.config.reading import Combination
from tradeoff.evaluation.budget import Budget
from tradeoff.report.intervals import Comparison, Gap, gap
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Panel
from tradeoff.study.sections.finetune import Finetune

PROBING = "probing"


def way_name(tune: Combination[Finetune], weight: float) -> str:
    """Names a fine-tuning as if it had this contrastive weight."""
    details = [f"weight {weight:g}"] if weight else []
    details += [f"{axis}={v}" for axis, v in tune.axes.items() if axis != "contrastive_weight"]
    name = "regularised fine-tuning" if weight else "fine-tuning"
    return f"{name} ({', '.join(details)})" if details else name


def way_names(evidence: Evidence) -> list[str]:
    return [PROBING, *(way_name(p, p.value.contrastive_weight) for p in evidence.sweep.finetune)]


@dataclass(frozen=True)
class Sides:
    budget: Budget
    contests: dict[str, Comparison]
    """By way of using the labels, for those with results. Empty if no fine-tuning has any."""

    @classmethod
    def of(cls, evidence: Evidence, panel: Panel, budget: Budget) -> "Sides":
        grid = evidence.sweep.finetune
        draws = min(evidence.probe.label_draws, grid[0].value.num_draws(evidence.probe))
        columns = [{e.name: evidence.target(e, budget, draws=draws) for e in panel.entries}]
        columns += [
            {e.name: evidence.finetuned(e, budget, tune, draws) for e in panel.trainable}
            for tune in grid
        ]
        ways = zip(way_names(evidence), map(Comparison, columns), strict=True)
        contests = {way: contest for way, contest in ways if contest.scores}
        return cls(budget, contests if contests.keys() - {PROBING} else {})

    def holds(self, way: str, *names: str) -> bool:
        return way in self.contests and self.contests[way].holds(*names)

    def gain(self, name: str, way: str, over: str) -> Gap:
        """Returns what one way gains over another, paired by seed, since both use one encoder."""
        return gap(self.contests[way].scores[name] - self.contests[over].scores[name])

    def closed(self, way: str, specific: str, diverse: str) -> tuple[Gap, float | None]:
        """How far the way moves probing's gap towards zero, and what share of that gap this is.

        There is no share unless probing shows a gap: a ratio to what may be zero could be anything.
        """
        before = self.contests[PROBING].gap(specific, diverse)
        names = (diverse, specific) if before.difference > 0 else (specific, diverse)
        gains = (self.contests[way].scores[n] - self.contests[PROBING].scores[n] for n in names)
        closed = gap(*gains)
        return closed, closed.difference / abs(before.difference) if before.apart else None


def all_sides(evidence: Evidence, panel: Panel) -> list[Sides]:
    budgets = evidence.sweep.finetune[0].value.budgets(evidence.probe)
    return [Sides.of(evidence, panel, budget) for budget in budgets]
