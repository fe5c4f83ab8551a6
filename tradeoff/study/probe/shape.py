"""Whether a ladder shows the trade-off, a U-curve or neither."""

from collections.abc import Callable, Iterator
from itertools import combinations

from tradeoff.evaluation.budget import Budget
from tradeoff.report.content import Table
from tradeoff.study.evidence import Evidence
from tradeoff.study.panels import Panel
from tradeoff.study.scores import Contest
from tradeoff.study.verdict import by_budget

NO_LADDER = (
    "No mixture extends another, so there is no ladder along which to look for a trade-off or a "
    "U-curve."
)
TRADE_OFF, U_CURVE, NEITHER = "the trade-off", "a U-curve", "neither a trade-off nor a U-curve"
UNSURE, UNFINISHED = "cannot tell", "not known yet"
Above = Callable[[str, str], bool]


def shape(chain: list[str], target: Contest, universality: Contest | None) -> tuple[str, str]:
    """The finding and its grounds. Only differences whose intervals exclude zero make one."""
    if not set(chain) <= target.places.keys():
        return UNFINISHED, "Some of its mixtures are unfinished."
    if universality and not set(chain) <= universality.places.keys():
        universality = None
    if target.comparison.margin is None:
        seen = _patterns(chain, target.higher, universality.higher if universality else None)
        means = " ".join(seen.values()) or "No trade-off and no U-curve shows."
        return (
            UNSURE,
            f"There is no interval (n = {len(target.seeds)}). By the means alone: {means}",
        )
    if found := _patterns(chain, target.ahead, universality.ahead if universality else None):
        collapsed = any(target.scores[target.places[name]].collapsed.any() for name in chain)
        doubt = " (with a collapsed encoder on the ladder)" if collapsed else ""
        return " and ".join(found) + doubt, " ".join(found.values())
    if falls := _falls(chain, target.ahead):
        fell = "Target accuracy falls from `{}` to `{}`".format(*falls[0])
        if universality is None or universality.comparison.margin is None:
            return UNSURE, f"{fell}, but there is no interval for universality."
        return NEITHER, f"{fell}, but universality is not shown to rise."
    if rises := _falls(chain[::-1], target.ahead):
        return NEITHER, "Target accuracy rises from `{1}` to `{0}`.".format(*rises[0])
    return NEITHER, "No difference in target accuracy is large enough to detect."


def _falls(chain: list[str], above: Above) -> list[tuple[str, str]]:
    """Pairs of an earlier rung above a later one, the furthest apart first."""
    pairs = sorted(combinations(range(len(chain)), 2), key=lambda pair: pair[0] - pair[1])
    return [(chain[a], chain[b]) for a, b in pairs if above(chain[a], chain[b])]


def _patterns(chain: list[str], target: Above, universality: Above | None) -> dict[str, str]:
    falls = _falls(chain, target)
    trades = [
        f"From `{a}` to `{b}` target accuracy falls and universality rises."
        for a, b in falls
        if universality and universality(b, a)
    ]
    dips = [
        f"Target accuracy falls from `{a}` to `{b}`, then rises to `{c}`."
        for a, b in falls
        for c in reversed(chain[chain.index(b) + 1 :])
        if target(c, b)
    ]
    return {name: found[0] for name, found in ((TRADE_OFF, trades), (U_CURVE, dips)) if found}


def shapes(evidence: Evidence, panel: Panel, chain: list[str]) -> dict[Budget, tuple[str, str]]:
    universality = None
    if evidence.probe.others:
        universality = Contest.of({entry: evidence.universality(entry) for entry in panel.mixtures})
    return {b: shape(chain, evidence.contest(panel, b), universality) for b in evidence.budgets}


def shape_lines(evidence: Evidence, panel: Panel) -> Iterator[str]:
    for chain in evidence.ladders.chains:
        calls = {budget: call for budget, (call, _) in shapes(evidence, panel, chain).items()}
        if set(calls.values()) - {UNSURE, UNFINISHED}:
            ladder = f"Ladder from `{chain[0]}` to `{chain[-1]}`"
            yield f"{ladder}{evidence.where(panel)}: {by_budget(calls)}."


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
