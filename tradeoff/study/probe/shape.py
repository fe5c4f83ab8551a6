"""Whether a ladder shows the trade-off, a U-curve or neither."""

from collections.abc import Iterator

import numpy as np

from tradeoff.evaluation.budget import Budget
from tradeoff.report.content import Section, Table, by_budget
from tradeoff.report.intervals import INTERVAL_HEADER, INTERVALS, Comparison
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Panel

TRADE_OFF, U_CURVE, NEITHER = "the trade-off", "a U-curve", "neither a trade-off nor a U-curve"
UNSURE, UNFINISHED = "cannot tell", "not known yet"
Finding = tuple[str, str]
"""What a ladder shows, and the grounds."""


def shape(evidence: Evidence) -> Section:
    chains, probe = evidence.ladders.chains, evidence.probe
    lines = [
        f"From `{chain[0]}` to `{chain[-1]}`{evidence.where(panel)}: {by_budget(calls)}."
        for panel in evidence.panels
        for chain in chains
        if (calls := known_calls(findings(evidence, panel, chain)))
    ]

    def rows(panel: Panel) -> Iterator[list[str]]:
        for number, chain in enumerate(chains, 1):
            for evaluation in dict.fromkeys([probe.headline, *probe.evaluations]):
                for budget, found in findings(evidence, panel, chain, evaluation).items():
                    yield [str(number), evaluation, str(budget), *found]

    note = " ".join(f"Ladder {n}: {', '.join(chain)}." for n, chain in enumerate(chains, 1))
    note += " Each rung adds a data set or classes to the one before."
    header = ["ladder", "evaluation", "budget", "finding", "why"]
    table = evidence.table("shape", "The trade-off, a U-curve or neither", header, rows, note)
    return Section("The trade-off", lines, tables=[table, _differences(evidence)])


def findings(
    evidence: Evidence, panel: Panel, chain: list[str], evaluation: str | None = None
) -> dict[Budget, Finding]:
    entries = panel.mixtures if evidence.probe.others else []
    others = Comparison({e.name: evidence.universality(e, evaluation=evaluation) for e in entries})
    return {
        b: find(chain, evidence.contest(panel, b, evaluation), others) for b in evidence.budgets
    }


def known_calls(found: dict[Budget, Finding]) -> dict[Budget, str]:
    """Gives the shape of the ladder at each budget.

    Empty if no budget has a finding.
    """
    calls = {budget: call for budget, (call, _) in found.items()}
    return calls if set(calls.values()) - {UNSURE, UNFINISHED} else {}


def find(chain: list[str], target: Comparison, universality: Comparison) -> Finding:
    """Tells whether a ladder shows the trade-off, a U-curve or neither.

    Validation names the lowest rung, so a long ladder gets no more chances than a short one.
    """
    if not target.holds(*chain):
        return UNFINISHED, "Some of its mixtures are unfinished."
    if not target.has_intervals:
        return UNSURE, "One seed gives no interval."
    first, *later = chain
    low = min(reversed(later), key=lambda name: np.nan_to_num(target.scores[name].validation_mean))
    if not target.ahead(first, low):
        if target.ahead(later[-1], first):
            return NEITHER, f"The target score rises from `{first}` to `{later[-1]}`."
        return NEITHER, "No fall in the target score is large enough to detect."
    fell, found = f"The target score falls from `{first}` to `{low}`", {}
    measured = universality.holds(first, low) and universality.has_intervals
    if measured and universality.ahead(low, first):
        found[TRADE_OFF] = f"{fell}, and universality rises."
    if target.ahead(later[-1], low):
        found[U_CURVE] = f"{fell}, then rises to `{later[-1]}`."
    if found:
        collapsed = any(target.scores[name].collapsed.any() for name in chain)
        doubt = " (with a collapsed encoder on the ladder)" if collapsed else ""
        return " and ".join(found) + doubt, " ".join(found.values())
    if not measured:
        return UNSURE, f"{fell}, but there is no interval for universality."
    return NEITHER, f"{fell}, but universality is not shown to rise."


def _differences(evidence: Evidence) -> Table:
    base = evidence.ladders.specific

    def rows(panel: Panel) -> Iterator[list[str]]:
        for budget in evidence.budgets:
            contest = evidence.contest(panel, budget)
            for name in contest.scores if contest.holds(base) else ():
                if name != base:
                    yield [str(budget), name, base, *contest.gap(name, base).cells()]

    header = ["budget", "mixture", "minus", *INTERVAL_HEADER]
    title = "Differences from the most specific mixture"
    return evidence.table("differences", title, header, rows, INTERVALS)
