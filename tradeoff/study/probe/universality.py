"""Universality: accuracy on the other tasks, and what it costs in label efficiency."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tradeoff.report.content import Section, Table, listed
from tradeoff.report.curves import pareto_front
from tradeoff.report.heat import Grid, heat_map
from tradeoff.report.intervals import INTERVAL_HEADER, INTERVALS, Comparison
from tradeoff.report.scores import Scores
from tradeoff.study.evidence import plots
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Entry, Panel

TITLE = "Universality"
FRONT: plots.Look = {"color": "#B0B0B0", "linewidth": 4, "alpha": 0.6}


def universality(evidence: Evidence) -> Section:
    others, held_out = evidence.probe.others, evidence.held_out
    if not others:
        return Section(TITLE)
    text = f"Universality is the mean test score, with {_labels(evidence)}, on {listed(others)}. "
    if held_out:
        text += f"In no mixture: {listed(held_out)}."
    else:
        text += "Each is in some mixture, so this says nothing of tasks that no encoder has seen."
    tasks_caption = (
        f"Mean scores, %, with {_labels(evidence)} on the other tasks and with the largest budget "
        "on the target. The colour compares within a column."
    )
    figures = list(evidence.figures("tasks", tasks_caption, partial(_heat_map, evidence)))
    if any(front(evidence, panel) for panel in evidence.panels):
        caption = (
            "Label efficiency, as the target's score with the fewest labels, against universality. "
            "The band joins the mixtures whose means no other mixture beats on both. "
            + plots.bars_caption(evidence)
        )
        figures[:0] = evidence.figures("pareto", caption, partial(_pareto, evidence))
    tables = [
        universality_table(evidence),
        *([_differences(evidence)] if evidence.sweep.mixtures else []),
    ]
    return Section(TITLE, [text], figures, tables)


def _labels(evidence: Evidence) -> str:
    each = evidence.probe.others_labels_per_class
    return f"{each} labels a class" if each else "all labels"


def _place(evidence: Evidence, entry: Entry) -> tuple[Scores, Scores]:
    return evidence.universality(entry), evidence.target(entry, evidence.budgets[0])


def front(evidence: Evidence, panel: Panel) -> dict[str, tuple[float, float]]:
    """The mixtures on the Pareto front, with their universality and target accuracy."""
    places = {entry.name: _place(evidence, entry) for entry in panel.mixtures}
    means = {name: (x.mean, y.mean) for name, (x, y) in places.items()}
    known = {name: point for name, point in means.items() if np.isfinite(point).all()}
    best = pareto_front(np.array(list(known.values())).reshape(-1, 2))
    return {name: point for (name, point), on in zip(known.items(), best, strict=True) if on}


def _pareto(evidence: Evidence, panels: list[Panel]) -> Figure:
    def draw(axes: Axes, panel: Panel) -> None:
        band = 100 * np.array(sorted(front(evidence, panel).values())).reshape(-1, 2)
        axes.plot(*band.T, marker="o", markersize=10, markeredgewidth=0, **FRONT)
        for entry in panel.entries:
            x, y = _place(evidence, entry)
            look = plots.look_of(panel, entry) | {"linestyle": ""}
            if np.isfinite(x.deviation):
                look["xerr"] = 100 * x.deviation
            plots.draw_points(axes, [100 * x.mean], [y], look)
        axes.set(
            xlabel="universality, %",
            ylabel=f"target {evidence.score_name} at {evidence.budgets[0]}, %",
        )
        axes.margins(0.08)
        axes.locator_params(axis="x", nbins=6)

    entries = plots.entry_legend(panels)
    legend = [(name, look | {"linestyle": ""}) for name, look in entries]
    return plots.finish(
        *plots.accuracy_panels(evidence, panels, draw), [*legend, ("the mixtures' front", FRONT)]
    )


def _heat_map(evidence: Evidence, panels: list[Panel]) -> Figure:
    probe, largest = evidence.probe, evidence.budgets[-1]
    columns, grids = [f"{probe.target} at {largest}", *probe.others], []
    for panel in panels:
        scores = [
            [evidence.target(entry, largest), *(evidence.other(entry, t) for t in probe.others)]
            for entry in panel.entries
        ]
        means = 100 * np.array([[found.mean for found in row] for row in scores])
        texts = [
            [f"{100 * s.mean:.1f}{s.marks}" if s.finished.any() else "" for s in row]
            for row in scores
        ]
        behind = means - np.fmax.reduce(means, axis=0)
        grids.append(Grid(panel.title, [e.name for e in panel.entries], columns, behind, texts))
    lowest = np.fmin.reduce([grid.shades for grid in grids], axis=None, initial=-1)
    return heat_map(grids, "points from the best", (lowest, 0))


def _task_sets(evidence: Evidence) -> dict[str, list[str]]:
    held_out = {"in no mixture": evidence.held_out} if evidence.held_out else {}
    return {"all other tasks": list(evidence.probe.others)} | held_out


def universality_table(evidence: Evidence) -> Table:
    sets = _task_sets(evidence)

    def rows(panel: Panel) -> Iterator[list[str]]:
        best = front(evidence, panel)
        for entry in panel.entries:
            scores = [evidence.universality(entry, tasks) for tasks in sets.values()]
            scores += [evidence.other(entry, task) for task in evidence.probe.others]
            yield [entry.name, *evidence.cells(scores), "yes" if entry.name in best else ""]

    header = ["mixture", *sets, *evidence.probe.others, "on the Pareto front"]
    note = "A seed enters a mean over tasks only when all of them are finished."
    title = f"Test scores on the other tasks with {_labels(evidence)}, %"
    return evidence.with_key(evidence.table("universality", title, header, rows, note))


def _differences(evidence: Evidence) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for label, tasks in _task_sets(evidence).items():
            contest = Comparison({e.name: evidence.universality(e, tasks) for e in panel.mixtures})
            for name in contest.scores:
                if name != (base := evidence.ladders.specific) and contest.holds(base):
                    yield [label, name, *contest.gap(name, base).cells()]

    header = ["tasks", "mixture", *INTERVAL_HEADER]
    title = f"Universality minus that of {evidence.ladders.specific}"
    return evidence.table("universality-differences", title, header, rows, INTERVALS)
