"""Which mixture to use at each label budget, in words, and how sure that is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tradeoff.evaluation.budget import Budget
from tradeoff.report.content import Table
from tradeoff.study.evidence import Evidence
from tradeoff.study.panels import Panel
from tradeoff.study.scores import INTERVAL_HEADER, Contest, interval_cells

INTERVALS = (
    "Differences are in points of test accuracy, paired by seed and label draw. The 95% intervals "
    "hold for all pairs of mixtures at one budget together (Tukey's method, pooled variance), and "
    "for this test set. From a single label draw, they hold for those labels only."
)


@dataclass(frozen=True)
class Verdict:
    call: str
    reason: str = ""
    leader: int | None = None
    """The contest's mixture that validation chose."""
    clear: bool | None = None
    """Whether the intervals set the leader apart, where the call rests on them."""


def decide(contest: Contest) -> Verdict:
    """Validation names the one candidate. The test split only says how sure its lead is."""
    if len(contest.names) < 2:
        return Verdict("nothing to compare yet" if contest.absent else "no second mixture to rank")
    validation = np.array([scores.validation.mean() for scores in contest.scores])
    if np.isnan(validation).any():
        return _describe(contest)
    leader, comparison = int(validation.argmax()), contest.comparison
    name = contest.names[leader]
    scored = (
        f"`{name}` leads on validation and scores {100 * comparison.means[leader]:.1f}% on test"
    )
    if comparison.num_seeds == 1:
        return Verdict(f"no call on one seed (n = 1), though `{name}` leads", f"{scored}.", leader)
    if comparison.margin is None:
        reason = f"{scored}, but every seed gives the same differences, so there is no interval."
        return Verdict("too close to call", reason, leader)
    if rivals := [contest.names[n] for n in comparison.rivals(leader)]:
        reason = f"{scored}, which is {_doubt(contest, leader, rivals)}."
        return Verdict("too close to call", reason, leader, clear=False)
    if contest.scores[leader].collapsed.any():
        return Verdict("no call", f"{scored}, but an encoder of it collapsed.", leader)
    call = f"`{name}` is best" + (" of those finished" if contest.absent else "")
    return Verdict(call, f"{scored}, {_lead(contest, leader)}.", leader, clear=True)


def _doubt(contest: Contest, leader: int, rivals: list[str]) -> str:
    """Which way the gap to the strongest rival points, and what would settle it."""
    comparison, name = contest.comparison, contest.names[leader]
    if beaten_by := [rival for rival in rivals if contest.ahead(rival, name)]:
        return f"behind {listed(beaten_by)}"
    rival = max((contest.places[rival] for rival in rivals), key=lambda n: comparison.means[n])
    gap, enough = comparison.difference(leader, rival), comparison.seeds_to_settle(leader, rival)
    remedy = "More seeds alone would not settle so small a gap"
    if enough:
        remedy = f"About {enough} seeds in all would settle a gap of that size"
    way = "above" if gap >= 0 else "below"
    return (
        f"{100 * abs(gap):.1f} points {way} `{contest.names[rival]}`, inside the interval. {remedy}"
    )


def _describe(contest: Contest) -> Verdict:
    means, top = contest.comparison.means, int(contest.comparison.means.argmax())
    return Verdict(
        "no choice without a validation split",
        f"The highest test accuracy is that of `{contest.names[top]}`, {100 * means[top]:.1f}%, "
        f"{_lead(contest, top)}.",
    )


def _lead(contest: Contest, leader: int) -> str:
    comparison = contest.comparison
    second = next(int(n) for n in np.argsort(-comparison.means, kind="stable") if n != leader)
    gap, low, high = (cell.removeprefix("+") for cell in interval_cells(comparison, leader, second))
    interval = (
        f"95% interval {low} to {high}" if low else f"n = {comparison.num_seeds}, no interval"
    )
    return f"{gap} points above `{contest.names[second]}` ({interval})"


def listed(names: Iterable[str]) -> str:
    return _joined(f"`{name}`" for name in names)


def _joined(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def by_budget(calls: dict[Budget, str]) -> str:
    """Such as `at 1% and 5%, x; at 100%, y`."""
    grouped = defaultdict(list)
    for budget, call in calls.items():
        grouped[call].append(str(budget))
    if len(grouped) == 1 and len(calls) > 1:
        return f"at every budget, {next(iter(grouped))}"
    return "; ".join(f"at {_joined(budgets)}, {call}" for call, budgets in grouped.items())


def verdict_line(evidence: Evidence, panel: Panel) -> str:
    calls = {budget: decide(evidence.contest(panel, budget)).call for budget in evidence.budgets}
    return f"Verdict{evidence.where(panel)}: {by_budget(calls)}."


def verdict_table(evidence: Evidence) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for budget in evidence.budgets:
            contest = evidence.contest(panel, budget)
            verdict, gap = decide(contest), contest.comparison.detectable
            absent = f" Not compared yet: {listed(contest.absent)}." if contest.absent else ""
            yield [
                evidence.describe(budget),
                verdict.call,
                (verdict.reason + absent).strip(),
                f"n = {len(contest.seeds)}",
                "unknown" if gap is None else f"{100 * gap:.2f}",
            ]

    header = ["budget", "verdict", "why", "seeds", "smallest detectable gap"]
    note = (
        "A mixture is best when it leads on validation and its test accuracy is above every "
        "other's by more than the interval. The detectable gap, in points, is the true difference "
        "between two mixtures that this sweep would find four times in five. Only the seeds that "
        "all compared mixtures have finished count."
    )
    return evidence.table("verdict", "The best mixture at each label budget", header, rows, note)


def differences_table(evidence: Evidence) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for budget in evidence.budgets:
            contest = evidence.contest(panel, budget)
            leader = decide(contest).leader
            base = contest.places.get(evidence.ladders.specific, 0) if leader is None else leader
            for index, name in enumerate(contest.names):
                if index != base:
                    cells = interval_cells(contest.comparison, index, base)
                    seeds = f"n = {len(contest.seeds)}"
                    yield [str(budget), name, contest.names[base], *cells, seeds]

    header = ["budget", "mixture", "minus", *INTERVAL_HEADER, "seeds"]
    base = "leader on validation" if evidence.probe.validation else "most specific mixture"
    return evidence.table("differences", f"Differences from the {base}", header, rows, INTERVALS)
