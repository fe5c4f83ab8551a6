"""Whether fine-tuning, plain or regularised, closes the gap between specific and diverse data."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tradeoff.evaluation.budget import Budget
from tradeoff.report import content, style
from tradeoff.report.content import Section, Table
from tradeoff.report.intervals import INTERVAL_HEADER, INTERVALS
from tradeoff.report.scores import UNFINISHED
from tradeoff.study.evidence import plots
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Entry, Panel
from tradeoff.study.finetune.sides import PROBING, Sides, all_sides, way_name, way_names

TITLE = "Probing against fine-tuning"
SHARED = "Probing and fine-tuning are compared only on the label draws that both used."
LOSS_WORTH_SAYING = 0.0005  # Less would not show in the tables.


def sections(evidence: Evidence) -> list[Section]:
    if not evidence.sweep.finetune:
        return []
    found = [sides for panel in evidence.panels for sides in all_sides(evidence, panel)]
    budgets = list(dict.fromkeys(sides.budget for sides in found if sides.contests))
    if not budgets:
        return [Section(TITLE, ["No fine-tuning that can be compared has finished yet."])]
    figures: list[content.Figure] = []
    for index, budget in enumerate(budgets):
        caption = f"Target {evidence.score_name} at {evidence.describe(budget)}. {SHARED} "
        name = f"finetune-budget{index + 1}" if index else "finetune"
        draw = partial(_figure, evidence, budget)
        figures += evidence.figures(name, caption + plots.bars_caption(evidence), draw)
    text = [line for panel in evidence.panels for line in gap_lines(evidence, panel)]
    text += [
        f"The probes have no budget of {budget}, so fine-tuning there is not compared with "
        "probing. Add that budget to `probe`."
        for budget in budgets
        if budget not in evidence.budgets
    ]
    tables = [side_table(evidence), gap_table(evidence), gain_table(evidence)]
    return [Section(TITLE, text, figures, tables)]


def _with_gap(evidence: Evidence, panel: Panel) -> Iterator[tuple[Sides, list[str], str, str]]:
    """Yields each budget's sides, and the ways in which both ends of the ladder are finished."""
    diverse = evidence.ladders.diverse if panel.mixtures else None
    for sides in all_sides(evidence, panel) if diverse else ():
        pair = evidence.ladders.specific, diverse or ""
        yield sides, [way for way in sides.contests if sides.holds(way, *pair)], *pair


def gap_lines(evidence: Evidence, panel: Panel) -> Iterator[str]:
    for sides, ways, specific, diverse in _with_gap(evidence, panel):
        if PROBING not in ways:
            continue
        gap = sides.contests[PROBING].gap(specific, diverse)
        start = (
            f"In probing at {sides.budget}{evidence.where(panel)}, the specific `{specific}` is "
            f"{100 * abs(gap.difference):.2f} points {'below' if gap.difference < 0 else 'above'} "
            f"the diverse `{diverse}`"
        )
        closes = [_closing(sides, way, specific, diverse) for way in ways[1:] if gap.apart]
        unclear = "that is not distinguishable from zero, so fine-tuning has no clear gap to close"
        yield f"{start}{'; '.join(['', *closes]) if gap.apart else f'; {unclear}'}."


def _closing(sides: Sides, way: str, specific: str, diverse: str) -> str:
    """Words how much of the gap one way of fine-tuning closes.

    A gap also closes when the leader gets worse, so that is said too.
    """
    closed, share = sides.closed(way, specific, diverse)
    left = sides.contests[way].gap(specific, diverse)
    assert share is not None
    if share > 1:
        text = f"{way} reverses it, to {100 * abs(left.difference):.2f} points"
    else:
        text = (
            f"{way} closes {share:.0%} of it" if share >= 0 else f"{way} widens it by {-share:.0%}"
        )
    if not closed.apart:
        text += " (not distinguishable from no change)"
    elif share > 1 and not left.apart:
        text += " (not distinguishable from closing it)"
    leader = specific if sides.contests[PROBING].higher(specific, diverse) else diverse
    if (gain := sides.gain(leader, way, PROBING).difference) < -LOSS_WORTH_SAYING:
        text += f", while `{leader}` loses {-100 * gain:.2f} points"
    if any(sides.contests[way].scores[name].collapsed.any() for name in (specific, diverse)):
        text += ", with a collapsed run"
    return text


def side_table(evidence: Evidence) -> Table:
    ways = way_names(evidence)

    def cell(sides: Sides, way: str, entry: Entry) -> str:
        if sides.holds(way, entry.name):
            return evidence.cells([sides.contests[way].scores[entry.name]])[0]
        is_probed = sides.budget in evidence.budgets and entry not in evidence.panels[0].scratch
        planned = is_probed if way == PROBING else entry.encoders[0].setup
        return UNFINISHED if planned else "not run"

    def rows(panel: Panel) -> Iterator[list[str]]:
        for sides, entry in product(all_sides(evidence, panel), panel.trainable):
            if any(sides.holds(way, entry.name) for way in ways[1:]):
                yield [str(sides.budget), entry.name, *(cell(sides, way, entry) for way in ways)]

    note = (
        f"Mean ± standard deviation over the runs. {SHARED} Marks mean the same as in the table "
        "of the target's scores."
    )
    title = f"{evidence.measure} on the target, %"
    return evidence.table("finetune", title, ["budget", "mixture", *ways], rows, note)


def gap_table(evidence: Evidence) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for sides, ways, *pair in _with_gap(evidence, panel):
            for way in ways:
                cells = [""] * 4
                if way != PROBING and PROBING in ways:
                    closed, share = sides.closed(way, *pair)
                    cells = [*closed.cells(), "no clear gap" if share is None else f"{share:z.0%}"]
                yield [str(sides.budget), way, *sides.contests[way].gap(*pair).cells(), *cells]

    header = ["budget", "evaluation", "gap", "gap from", "gap to"]
    header += ["closed", "closed from", "closed to", "share closed"]
    note = (
        "The gap is the score of the most specific mixture minus that of the most diverse, which "
        "is the one with the most data sets or, in a tie, the most classes. The column closed is "
        "how much nearer to zero the gap is after fine-tuning than with probing. A share over "
        "100% means that the other mixture now leads. A gap also closes when the leader gets "
        f"worse, so check the table of gains too. {INTERVALS}"
    )
    title = "How much fine-tuning closes the gap between specific and diverse data"
    return evidence.table("finetune-gap", title, header, rows, note)


def gain_table(evidence: Evidence) -> Table:
    pairs = [(way, PROBING) for way in way_names(evidence)[1:]]
    pairs += [
        (way_name(tune, weight), way_name(tune, 0))
        for tune in evidence.sweep.finetune
        if (weight := tune.value.contrastive_weight)
    ]

    def rows(panel: Panel) -> Iterator[list[str]]:
        for sides, entry, pair in product(all_sides(evidence, panel), panel.trainable, pairs):
            if all(sides.holds(way, entry.name) for way in pair):
                yield [str(sides.budget), entry.name, *pair, *sides.gain(entry.name, *pair).cells()]

    header = ["budget", "mixture", "evaluation", "minus", *INTERVAL_HEADER]
    return evidence.table("finetune-gains", "What each evaluation gains", header, rows, INTERVALS)


def _figure(evidence: Evidence, budget: Budget, panels: list[Panel]) -> Figure:
    names, ways = [*evidence.sweep.mixtures] or [*evidence.sweep.encoders], way_names(evidence)
    names += [plan.columns["mixture"] for plan in evidence.study.scratch]
    looks = {way: style.series(index) | {"linestyle": ""} for index, way in enumerate(ways)}
    shown: set[str] = set()

    def draw(axes: Axes, panel: Panel) -> None:
        sides = Sides.of(evidence, panel, budget)
        shown.update(sides.contests)
        for way in sides.contests:
            shift = 0.6 * ((ways.index(way) + 0.5) / len(ways) - 0.5)
            for name in filter(sides.contests[way].holds, names):
                scores = [sides.contests[way].scores[name]]
                plots.draw_points(axes, [names.index(name) + shift], scores, looks[way])

    figure, all_axes = plots.named_panels(evidence, panels, draw, [names] * len(panels))
    return plots.finish(figure, all_axes, [(way, looks[way]) for way in ways if way in shown])
