"""Whether fine-tuning, plain or regularised, closes the gap between specific and diverse data."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tradeoff.evaluation.budget import Budget
from tradeoff.report import content, style
from tradeoff.report.content import Section, Table
from tradeoff.study import plots
from tradeoff.study.evidence import Evidence
from tradeoff.study.finetune.sides import PROBING, Sides, all_sides, way_name, way_names
from tradeoff.study.panels import Panel
from tradeoff.study.scores import INTERVAL_HEADER, UNFINISHED, interval_cells

TITLE = "Probing against fine-tuning"
SHARED = "Only the seeds and label draws that every evaluation has finished count."
LOSS_WORTH_SAYING = 0.0005  # Less would not show in the tables.


def finetuning(evidence: Evidence) -> Section:
    found = [sides for panel in evidence.panels for sides in all_sides(evidence, panel)]
    budgets = list(dict.fromkeys(sides.budget for sides in found if sides.contests))
    if not budgets:
        return Section(TITLE, ["No fine-tuning is finished that could be set beside the rest."])
    figures: list[content.Figure] = []
    for index, budget in enumerate(budgets):
        caption = f"Target accuracy at {evidence.describe(budget)}. {SHARED} "
        name = f"finetune-budget{index + 1}" if index else "finetune"
        draw = partial(_figure, evidence, budget)
        figures += evidence.figures(name, caption + plots.bars_caption(evidence), draw)
    text = [line for panel in evidence.panels for line in gap_lines(evidence, panel)]
    text += [
        f"The probes have no budget of {budget}, so it has no probing to compare with."
        for budget in budgets
        if budget not in evidence.budgets
    ]
    if evidence.ladders.diverse is None:
        text.append(
            "No mixture is more diverse than the specific one, so there is no gap to close."
        )
    tables = [side_table(evidence), gap_table(evidence), gain_table(evidence)]
    return Section(TITLE, text, figures, tables)


def _with_gap(evidence: Evidence, panel: Panel) -> Iterator[tuple[Sides, str, str]]:
    specific, diverse = evidence.ladders.specific, evidence.ladders.diverse
    for sides in all_sides(evidence, panel):
        if diverse and {specific, diverse} <= set(sides.mixtures):
            yield sides, specific, diverse


def gap_lines(evidence: Evidence, panel: Panel) -> Iterator[str]:
    for sides, specific, diverse in _with_gap(evidence, panel):
        if PROBING not in sides.contests:
            continue
        gaps = sides.gaps(specific, diverse)
        start = (
            f"In probing at {sides.budget}{evidence.where(panel)}, the specific `{specific}` is "
            f"{100 * abs(gaps.means[0]):.2f} points {'below' if gaps.means[0] < 0 else 'above'} "
            f"the diverse `{diverse}` (n = {sides.num_seeds})"
        )
        closes = [
            _closing(sides, way, share, specific, diverse)
            for way in list(sides.contests)[1:]
            if (share := sides.share_closed(way, specific, diverse)) is not None
        ]
        unclear = "that is not distinguishable from zero, so no share of it is given"
        yield f"{start}; {'; '.join(closes) or unclear}."


def _closing(sides: Sides, way: str, share: float, specific: str, diverse: str) -> str:
    """A gap also closes when the leader gets worse, so that is said too."""
    gaps, index = sides.gaps(specific, diverse), list(sides.contests).index(way)
    if share > 1:
        text = f"{way} reverses it, to {100 * abs(gaps.means[index]):.2f} points"
    elif share >= 0:
        text = f"{way} closes {share:.0%} of it"
    else:
        text = f"{way} widens it by {-share:.0%}"
    if not gaps.apart(0, index):
        text += " (not distinguishable from no change)"
    elif share > 1 and not sides.contests[way].apart(specific, diverse):
        text += " (not distinguishable from closing it)"
    leader = specific if gaps.means[0] > 0 else diverse
    if (gain := sides.gains(leader).difference(index, 0)) < -LOSS_WORTH_SAYING:
        text += f", while `{leader}` loses {-100 * gain:.2f} points"
    if any(sides.scores(way, name).collapsed.any() for name in (specific, diverse)):
        text += ", with a collapsed run"
    return text


def side_table(evidence: Evidence) -> Table:
    ways = way_names(evidence)

    def rows(panel: Panel) -> Iterator[list[str]]:
        for sides in all_sides(evidence, panel):
            blank = dict.fromkeys(ways, UNFINISHED)
            blank |= {} if sides.budget in evidence.budgets else {PROBING: "not run"}
            for name in sides.mixtures:
                cells = blank | {way: sides.scores(way, name).cell() for way in sides.contests}
                yield [str(sides.budget), name, *cells.values(), f"n = {sides.num_seeds}"]
            yield from _reference_rows(evidence, panel, sides.budget)

    note = f"Mean ± standard deviation over the seeds. {SHARED} Marks are as above."
    header = ["budget", "mixture", *ways, "seeds"]
    return evidence.table("finetune", "Test accuracy on the target, %", header, rows, note)


def _reference_rows(evidence: Evidence, panel: Panel, budget: Budget) -> Iterator[list[str]]:
    """Given weights that were fine-tuned. They have no seeds, and no method to regularise with."""
    for entry in panel.references:
        tuned = [evidence.tuned(entry, budget, tune) for tune in evidence.sweep.finetune]
        if done := [scores for scores in tuned if scores.finished.any()]:
            probed = evidence.target(entry, budget).take(slice(None), done[0].test.shape[1])
            cells = [s.cell() if s.finished.any() else "not run" for s in (probed, *tuned)]
            yield [str(budget), entry.name, *cells, "none"]


def gap_table(evidence: Evidence) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for sides, specific, diverse in _with_gap(evidence, panel):
            for index, (way, contest) in enumerate(sides.contests.items()):
                places = contest.places[specific], contest.places[diverse]
                closed = [""] * 4
                if index and PROBING in sides.contests:
                    share = sides.share_closed(way, specific, diverse)
                    gaps = sides.gaps(specific, diverse)
                    order = (index, 0) if gaps.means[0] < 0 else (0, index)
                    closed = interval_cells(gaps, *order)
                    closed.append("no clear gap" if share is None else f"{share:z.0%}")
                yield [
                    str(sides.budget),
                    way,
                    *interval_cells(contest.comparison, *places),
                    *closed,
                ]

    ladders = evidence.ladders
    header = ["budget", "evaluation", "gap", "gap from", "gap to"]
    header += ["closed", "closed from", "closed to", "share closed"]
    note = (
        f"The gap is {ladders.specific}, the most specific mixture, minus {ladders.diverse}, the "
        "one with the most data sets and then classes, in points. What is closed is how far this "
        "gap has moved from probing's, towards zero: over 100% reverses it. A gap also closes when "
        "the leader gets worse, so read it with the gains. The 95% intervals are paired by seed "
        "and label draw. From a single label draw, they hold for those labels only."
    )
    return evidence.table("finetune-gap", "The gap that each closes", header, rows, note)


def gain_table(evidence: Evidence) -> Table:
    pairs = [(way, PROBING) for way in way_names(evidence)[1:]]
    pairs += [
        (way_name(tune, weight), way_name(tune, 0))
        for tune in evidence.sweep.finetune
        if (weight := tune.value.contrastive_weight)
    ]

    def rows(panel: Panel) -> Iterator[list[str]]:
        for sides in all_sides(evidence, panel):
            ways = list(sides.contests)
            for name in sides.mixtures:
                for pair in (pair for pair in pairs if set(pair) <= set(ways)):
                    interval = interval_cells(sides.gains(name), *map(ways.index, pair))
                    yield [str(sides.budget), name, *pair, *interval]

    header = ["budget", "mixture", "evaluation", "minus", *INTERVAL_HEADER]
    note = "In points, paired, with 95% intervals that hold for one mixture's evaluations together."
    return evidence.table("finetune-gains", "What each evaluation gains", header, rows, note)


def _figure(evidence: Evidence, budget: Budget, panels: list[Panel]) -> Figure:
    names, ways = list(evidence.sweep.mixtures), way_names(evidence)
    looks = {way: style.series(index) | {"linestyle": ""} for index, way in enumerate(ways)}
    shown: set[str] = set()

    def draw(axes: Axes, panel: Panel) -> None:
        sides = Sides.of(evidence, panel, budget)
        shown.update(sides.contests)
        for way in sides.contests:
            shift = 0.6 * ((ways.index(way) + 0.5) / len(ways) - 0.5)
            x = [names.index(name) + shift for name in sides.mixtures]
            plots.draw_points(axes, x, [sides.scores(way, n) for n in sides.mixtures], looks[way])

    figure, all_axes = plots.named_panels(panels, draw, [names] * len(panels))
    return plots.finish(figure, all_axes, [(way, looks[way]) for way in ways if way in shown])
