"""Target accuracy along the mixtures, and the parts that the other plots share with it."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tradeoff.evaluation.budget import Budget
from tradeoff.report import style
from tradeoff.report.decision import Decision
from tradeoff.report.scores import Scores
from tradeoff.study.evidence.candidates import decisions
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Entry, Panel

Look = dict[str, Any]

PANEL_INCHES = 4.2, 3.2
WIDEST_INCHES = 5.5
"""How wide a panel may grow just to keep its names level."""
RING: Look = {
    "marker": "o",
    "markersize": 11,
    "color": "black",
    "fillstyle": "none",
    "linestyle": "",
}
CHOICE: Look = RING | {"marker": "*", "markersize": 19, "markeredgewidth": 0.8}
CHANCE: Look = {"color": style.GREY, "linestyle": "--", "linewidth": 0.8}
REFERENCE: tuple[str, Look] = (
    "best without pre-training",
    {"color": style.GREY, "linestyle": ":", "linewidth": 1},
)
REFERENCE_MARKERS = "xd*+1p"


def bars_caption(evidence: Evidence) -> str:
    return f"Points are means, and bars one standard deviation, over {evidence.runs}."


def look_of(panel: Panel, entry: Entry) -> Look:
    """The same in every figure. References are grey."""
    if entry not in panel.references:
        return style.series(panel.entries.index(entry))
    marker = REFERENCE_MARKERS[panel.references.index(entry) % len(REFERENCE_MARKERS)]
    return {"color": style.GREY, "marker": marker, "linestyle": ":"}


def draw_points(axes: Axes, x: Sequence[float], scores: Sequence[Scores], look: Look) -> None:
    """Means with their deviations. A ring marks a mean that includes a collapsed encoder."""
    means, deviations = 100 * np.array([(s.mean, s.deviation) for s in scores]).reshape(-1, 2).T
    bars = deviations if np.isfinite(deviations).any() else None
    axes.errorbar(x, means, bars, elinewidth=1, **look)
    ring(axes, [(at, 100 * s.mean) for at, s in zip(x, scores, strict=True) if s.collapsed.any()])


def ring(axes: Axes, points: list[tuple[float, float]]) -> None:
    if points:
        axes.plot(*zip(*points, strict=True), gid="collapsed", **RING)


def finish(figure: Figure, panels: list[Axes], legend: Sequence[tuple[str, Look]]) -> Figure:
    if any(line.get_gid() == "collapsed" for axes in panels for line in axes.lines):
        legend = [*legend, ("a seed collapsed", RING)]
    style.grow(figure, down=style.title_inches(panels))
    style.add_legend(figure, [Line2D([], [], **look) for _, look in legend], [n for n, _ in legend])
    return figure


def accuracy_panels(
    evidence: Evidence,
    panels: list[Panel],
    draw: Callable[[Axes, Panel], None],
    width: float = PANEL_INCHES[0],
) -> tuple[Figure, list[Axes]]:
    size = width, PANEL_INCHES[1]
    figure, all_axes = style.new_figure(len(panels), columns=2, panel_inches=size, sharey=True)
    for axes, panel in zip(all_axes, panels, strict=True):
        axes.set_ylabel(f"target {evidence.score_name}, %")
        question = f"Which encoder for {evidence.probe.target}?"
        style.set_title(axes, panel.title if len(evidence.panels) > 1 else question, width - 0.7)
        draw(axes, panel)
    return figure, all_axes


def named_panels(
    evidence: Evidence,
    panels: list[Panel],
    draw: Callable[[Axes, Panel], None],
    named: list[list[str]],
) -> tuple[Figure, list[Axes]]:
    """Accuracy panels with each one's names along its x axis."""
    names = max(named, key=lambda names: max(map(len, names)))
    level = 0.8 + len(names) * max(map(len, names)) * style.CHARACTER_INCHES
    width = max(PANEL_INCHES[0], 0.9 + 0.42 * len(names), level if level < WIDEST_INCHES else 0)
    figure, all_axes = accuracy_panels(evidence, panels, draw, width)
    for axes, names in zip(all_axes, named, strict=True):
        inches = style.name_ticks(axes, names, (width - 0.7) / len(names))
        axes.set_xlim(-0.5, len(names) - 0.5)
        axes.grid(False, axis="x")
    style.grow(figure, across=max(0, inches - 0.9), down=inches)  # Slanted names hang to the left.
    return figure, all_axes


def log_axis(axes: Axes, ticks: Sequence[int], name: str) -> None:
    """Ticks at the measured values, without the labels that would collide."""
    values = sorted(set(ticks))
    room, shown = np.log(values[-1] / values[0]) / 7, [values[0]]
    for value in values[1:]:
        if np.log(value / shown[-1]) >= room:
            shown.append(value)
    axes.set(xscale="log", xlabel=name)
    axes.set_xticks(values, [f"{value:,}" if value in shown else "" for value in values])
    axes.minorticks_off()


def ladder_probe(evidence: Evidence, made: Sequence[Decision]) -> str:
    """The probe of the largest budget's choice, so that the figure shows its true rivals."""
    choice, probe = made[-1].choice, evidence.probe
    return choice.evaluation if choice and choice.evaluation in probe.ranked else probe.headline


def ladder(evidence: Evidence, panels: list[Panel]) -> Figure:
    made = decisions(evidence)
    evaluation = ladder_probe(evidence, made)

    def draw(axes: Axes, panel: Panel) -> None:
        count, names = len(panel.mixtures), [entry.name for entry in panel.entries]
        trained = count + len(panel.joined)
        for index, budget in enumerate(evidence.budgets):
            look = style.series(index)
            scores = [evidence.target(entry, budget, evaluation) for entry in panel.entries]
            draw_points(axes, range(trained), scores[:trained], look | {"linestyle": ""})
            hollow = look | {"linestyle": "", "markerfacecolor": "white"}
            draw_points(axes, range(trained, len(names)), scores[trained:], hollow)
            for left, right in pairwise(range(count)):
                rung = names[left] in evidence.ladders.below[names[right]]
                line = {"linestyle": look["linestyle"]} if rung else {"linestyle": ":", "lw": 1}
                heights = 100 * scores[left].mean, 100 * scores[right].mean
                axes.plot((left, right), heights, color=look["color"], **line)
        for choice in filter(None, (decision.choice for decision in made)):
            for place, entry in enumerate(panel.entries):
                if choice.name == entry.name and choice.keys[0] in entry.identity:
                    axes.plot(place, 100 * choice.scores.mean, **CHOICE)
        chance(axes, evidence)
        axes.axvspan(trained - 0.5, len(names) - 0.5, color="#F0F0F0", zorder=0)

    named = [[entry.name for entry in panel.entries] for panel in panels]
    figure, all_axes = named_panels(evidence, panels, draw, named)
    legend = [*budget_legend(evidence), ("the choice", CHOICE), chance_legend(evidence, all_axes)]
    return finish(figure, all_axes, legend)


def chance(axes: Axes, evidence: Evidence) -> None:
    """A line that does not stretch the axis: far below the scores, only the legend gives it."""
    low, high = axes.dataLim.intervaly
    if 100 * evidence.chance > low - (high - low) / 2:
        axes.axhline(100 * evidence.chance, **CHANCE)


def chance_legend(evidence: Evidence, all_axes: Sequence[Axes]) -> tuple[str, Look]:
    if any(axes.dataLim.ymin <= 100 * evidence.chance for axes in all_axes):
        return f"chance, {evidence.chance:.1%}", CHANCE
    return f"(chance is {evidence.chance:.1%})", {"linestyle": ""}


def best_reference(evidence: Evidence, panel: Panel, budget: Budget) -> float:
    """In percent, the highest score without pre-training."""
    means = (evidence.target(entry, budget).mean for entry in panel.references)
    return 100 * max((mean for mean in means if np.isfinite(mean)), default=np.nan)


def class_ladders(evidence: Evidence) -> list[list[str]]:
    """Groups of mixtures that differ in nothing but the number of classes, ascending."""
    groups: dict[frozenset[object], dict[int, str]] = {}
    for name, plan in evidence.ladders.mixtures.items():
        if plan.classes:
            sources = [drawn.source for drawn in plan.sources]
            rest = frozenset((s.dataset, s.fraction, s.images, s.weight) for s in sources)
            groups.setdefault(rest, {}).setdefault(plan.classes, name)
    varied = len({count for group in groups.values() for count in group}) > 1
    return [[group[count] for count in sorted(group)] for group in groups.values() if varied]


def classes(evidence: Evidence, panels: list[Panel]) -> Figure:
    groups = class_ladders(evidence)
    counts = {name: plan.classes or 0 for name, plan in evidence.ladders.mixtures.items()}

    def draw(axes: Axes, panel: Panel) -> None:
        for index, budget in enumerate(evidence.budgets):
            look = style.series(index)
            for group in groups:
                scores = [evidence.target(panel.entry(name), budget) for name in group]
                draw_points(axes, [counts[name] for name in group], scores, look)
            level = best_reference(evidence, panel, budget)
            axes.axhline(level, **REFERENCE[1] | {"color": look["color"]})
        log_axis(axes, [counts[name] for group in groups for name in group], "number of classes")

    return finish(*accuracy_panels(evidence, panels, draw), [*budget_legend(evidence), REFERENCE])


def budget_legend(evidence: Evidence) -> list[tuple[str, Look]]:
    """The largest budget on top, as its line usually is."""
    return [(evidence.describe(b), style.series(n)) for n, b in enumerate(evidence.budgets)][::-1]


def start_name(panels: Sequence[Panel]) -> str:
    """Some panels may start untrained, and others from given weights."""
    return " or ".join(dict.fromkeys(panel.references[0].name for panel in panels))


def entry_legend(panels: Sequence[Panel], references: bool = True) -> list[tuple[str, Look]]:
    panel, start = panels[0], panels[0].references[0]
    return [
        (start_name(panels) if entry is start else entry.name, look_of(panel, entry))
        for entry in (panel.entries if references else panel.mixtures)
    ]
