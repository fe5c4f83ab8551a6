"""Whether a ladder shows the trade-off, a U-curve or neither."""

from collections.abc import Iterator
from itertools import combinations

from tradeoff.analysis.content import Table
from tradeoff.analysis.contrastive.evidence import Evidence
from tradeoff.analysis.contrastive.panels import Panel
from tradeoff.analysis.contrastive.scores import Contest
from tradeoff.analysis.contrastive.verdict import by_budget
from tradeoff.evaluation.settings import Budget

NO_LADDER = (
    "No mixture extends another, so there is no ladder along which to look for a trade-off or a "
    "U-curve."
)
NEITHER = "neither a trade-off nor a U-curve"


def shape(chain: list[str], target: Contest, universality: Contest | None) -> tuple[str, str]:
    """The finding and its grounds. Only differences whose intervals exclude zero count."""
    if any(name not in target.places for name in chain):
        return "not known yet", "Some of its mixtures are unfinished."
    if target.comparison.margin is None:
        return "cannot tell", f"There is no interval (n = {len(target.seeds)})."
    pairs = sorted(combinations(chain, 2), key=lambda p: chain.index(p[0]) - chain.index(p[1]))
    falls = [(a, b) for a, b in pairs if target.ahead(a, b)]
    rises = [(a, b) for a, b in pairs if target.ahead(b, a)]
    found: dict[str, str] = {}
    for a, b in falls:
        if universality and universality.ahead(b, a):
            why = f"From `{a}` to `{b}` target accuracy falls and universality rises."
            found.setdefault("the trade-off", why)
        for c in (end for start, end in rises if start == b):
            why = f"Target accuracy falls from `{a}` to `{b}`, then rises to `{c}`."
            found.setdefault("a U-curve", why)
    if found:
        return " and ".join(sorted(found, reverse=True)), " ".join(found.values())
    if falls:
        fell = "Target accuracy falls from `{}` to `{}`".format(*falls[0])
        if not _measured(chain, universality):
            return "cannot tell", f"{fell}, but there is no interval for universality."
        return NEITHER, f"{fell}, but universality is not shown to rise."
    if rises:
        return NEITHER, "Target accuracy rises from `{}` to `{}`.".format(*rises[0])
    return NEITHER, "No difference in target accuracy is large enough to detect."


def _measured(chain: list[str], contest: Contest | None) -> bool:
    if contest is None or contest.comparison.margin is None:
        return False
    return all(name in contest.places for name in chain)


def shapes(evidence: Evidence, panel: Panel, chain: list[str]) -> dict[Budget, tuple[str, str]]:
    universality = None
    if evidence.probe.others:
        universality = Contest.of({entry: evidence.universality(entry) for entry in panel.mixtures})
    return {b: shape(chain, evidence.contest(panel, b), universality) for b in evidence.budgets}


def shape_lines(evidence: Evidence, panel: Panel) -> Iterator[str]:
    for chain in evidence.ladders.chains:
        calls = {budget: call for budget, (call, _) in shapes(evidence, panel, chain).items()}
        if set(calls.values()) - {"cannot tell", "not known yet"}:
            start = evidence.prefix(panel) + "from" if evidence.prefix(panel) else "From"
            yield f"{start} `{chain[0]}` to `{chain[-1]}`: {by_budget(calls)}."


def shape_table(evidence: Evidence) -> Table:
    chains = evidence.ladders.chains

    def rows(panel: Panel) -> Iterator[list[str]]:
        for number, chain in enumerate(chains, 1):
            for budget, found in shapes(evidence, panel, chain).items():
                yield [str(number), str(budget), *found]

    note = " ".join(f"Ladder {n}: {', '.join(chain)}." for n, chain in enumerate(chains, 1))
    note += " Each rung adds a data set or classes to the one before."
    header = ["ladder", "budget", "finding", "why"]
    return evidence.table("shape", "The trade-off, a U-curve or neither", header, rows, note)
