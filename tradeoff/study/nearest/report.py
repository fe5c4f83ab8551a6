"""What `nearest` picked and dropped, and how its mixtures fare beside a random subset."""

from collections.abc import Iterator

import matplotlib.figure
import numpy as np
from safetensors.numpy import load

from tradeoff.engine.graph import Step
from tradeoff.errors import StoreError
from tradeoff.evaluation.budget import Budget
from tradeoff.report import style
from tradeoff.report.content import Figure, Section, Table, by_budget
from tradeoff.report.intervals import INTERVAL_HEADER, INTERVALS, points
from tradeoff.store.markers import Marker
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Panel
from tradeoff.study.nearest.plan import PICKS, SHEET
from tradeoff.study.sections.mixtures import at_random, name_of

TITLE = "Nearest images"
COLUMNS = 16
AUDIT = (
    "Copies of test images are counted before the nearest images are picked. For the tasks other "
    "than the target, the count is for the whole pool, so a mixture may hold fewer."
)


def sections(evidence: Evidence) -> list[Section]:
    survey, mixtures = evidence.survey, evidence.sweep.mixtures
    done = {s: m for s in survey.graph.steps if s.kind == "nearest" and (m := survey.marker(s))}
    controls = {
        name: control
        for name, sources in mixtures.items()
        if any(s.nearest for s in sources) and (control := name_of(at_random(sources), mixtures))
    }
    if not done:
        return []
    firsts: dict[str, tuple[Step, Marker]] = {}  # Of the seeds.
    for step, marker in done.items():
        firsts.setdefault(_what(step), (step, marker))
    lines = [
        f"Nearest: {what}. It dropped {marker.info['dropped']:,} of the pool's "
        f"{marker.info['pool_images']:,} as copies of test or validation images."
        for what, (_, marker) in firsts.items()
    ]
    for panel in evidence.panels:
        for name, control in controls.items():
            calls = by_budget(
                {b: _call(evidence, panel, b, name, control) for b in evidence.budgets}
            )
            lines.append(f"`{name}` against `{control}`{evidence.where(panel)}: {calls}.")
    figures, notes = [], [AUDIT] if evidence.probe.others else []
    for number, (what, (_, marker)) in enumerate(firsts.items(), 1):
        caption = (
            f"A sample of {what.replace('`', '')}. The picked images are shown at even steps, "
            "from the nearest to the farthest that was taken."
        )
        try:
            sheet = _sheet(evidence, marker)
            figures.append(Figure(f"nearest-{number}" if number > 1 else "nearest", caption, sheet))
        except StoreError as error:
            notes.append(f"A contact sheet is left out. {error}")
    return [Section(TITLE, [*lines, *notes], figures, [_table(evidence, controls)])]


def _what(step: Step) -> str:
    text = "the {images:,} images of `{dataset}` nearest to `{nearest}`, by `{by}`"
    return text.format(**step.labels)


def _call(evidence: Evidence, panel: Panel, budget: Budget, name: str, control: str) -> str:
    contest = evidence.contest(panel, budget)
    if not contest.holds(name, control):
        return "not compared yet"
    gap = contest.gap(name, control)
    if gap.margin is None:
        return f"{points(gap.difference)} points, with no interval"
    return f"{points(gap.difference)} points, {'a clear' if gap.apart else 'no clear'} difference"


def _table(evidence: Evidence, controls: dict[str, str]) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for budget in evidence.budgets:
            contest = evidence.contest(panel, budget)
            for pair in (pair for pair in controls.items() if contest.holds(*pair)):
                scores = evidence.cells([contest.scores[name] for name in pair])
                yield [str(budget), *pair, *scores, *contest.gap(*pair).cells()]

    header = ["budget", "mixture", "control", "nearest", "random", *INTERVAL_HEADER]
    title = f"{evidence.measure} with the nearest images and with as many random ones, %"
    return evidence.table("nearest", title, header, rows, INTERVALS)


def _sheet(evidence: Evidence, marker: Marker) -> matplotlib.figure.Figure:
    arrays = load(evidence.survey.store.markers.read(marker, PICKS))
    groups = {name: arrays[name] for name in SHEET if len(arrays[name])}
    figure, panels = style.new_figure(len(groups), columns=1, panel_inches=(7.5, 1.3))
    for axes, (name, images) in zip(panels, groups.items(), strict=True):
        gaps = (0, -len(images) % COLUMNS), (1, 1), (1, 1), (0, 0)
        tiles = np.pad(images, gaps, constant_values=255)
        rows = [np.hstack(list(row)) for row in np.split(tiles, len(tiles) // COLUMNS)]
        axes.imshow(np.vstack(rows), interpolation="nearest")
        axes.set_title(name, loc="left")
        axes.set_axis_off()
    return figure
