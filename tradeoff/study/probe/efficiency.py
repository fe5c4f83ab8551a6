"""Label efficiency: accuracy against the number of labels, and the labels that a level takes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tradeoff.report.content import Section, Table
from tradeoff.report.curves import Need, labels_needed, round_levels
from tradeoff.report.scores import COLLAPSED
from tradeoff.study.evidence import plots
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Panel

TITLE = "Label efficiency"


def efficiency(evidence: Evidence) -> Section:
    if len({evidence.num_labels(budget) for budget in evidence.budgets}) < 2:
        hint = "One label budget gives no curve of the score against labels. List more in `probe`."
        return Section(TITLE, [hint])
    caption = (
        f"Target {evidence.score_name} against the number of labels. {plots.bars_caption(evidence)}"
    )
    figures = evidence.figures("labels", caption, partial(_figure, evidence))
    if not evidence.sweep.mixtures:
        return Section(TITLE, figures=list(figures))
    ladders = evidence.ladders
    rule = f"The most specific mixture is `{ladders.specific}`: {ladders.specific_rule}."
    return Section(TITLE, [rule], list(figures), [needs_table(evidence)])


def _figure(evidence: Evidence, panels: list[Panel]) -> Figure:
    counts = [evidence.num_labels(budget) for budget in evidence.budgets]

    def draw(axes: Axes, panel: Panel) -> None:
        for entry in panel.entries:
            scores = [evidence.target(entry, budget) for budget in evidence.budgets]
            plots.draw_points(axes, counts, scores, plots.look_of(panel, entry))
        plots.chance(axes, evidence)
        plots.log_axis(axes, counts, "number of labels")

    figure, all_axes = plots.accuracy_panels(evidence, panels, draw)
    legend = [*plots.entry_legend(panels), plots.chance_legend(evidence, all_axes)]
    return plots.finish(figure, all_axes, legend)


def needs_table(evidence: Evidence) -> Table:
    specific = evidence.ladders.specific
    header = [evidence.score_name, "mixture", "labels", f"ratio to {specific}", "seeds"]
    note = (
        "The number of labels at which an encoder's mean score first reaches each level. It is "
        "interpolated between the budgets on a log scale, and never extrapolated. These "
        "estimates have no intervals, so see the table of differences for how sure they are. "
        f"{COLLAPSED} marks a mean that includes a collapsed encoder."
    )
    rows = partial(_need_rows, evidence)
    return evidence.table("labels-needed", "Labels needed to reach a score", header, rows, note)


def _need_rows(evidence: Evidence, panel: Panel) -> Iterator[list[str]]:
    counts = np.array([evidence.num_labels(budget) for budget in evidence.budgets])
    scores = {e.name: [evidence.target(e, b) for b in evidence.budgets] for e in panel.entries}
    means = {name: np.array([s.mean for s in found]) for name, found in scores.items()}
    curves = {name: curve for name, curve in means.items() if np.isfinite(curve).all()}
    for level in _levels(curves, evidence.ladders.specific):
        needs = {name: labels_needed(counts, curve, level) for name, curve in curves.items()}
        for name, need in needs.items():
            first = scores[name][0]
            yield [
                f"{100 * level:g}%",
                name + (COLLAPSED if first.collapsed.any() else ""),
                _labels(need),
                _ratio(need, needs.get(evidence.ladders.specific)),
                f"n = {len(first.by_seed)}",
            ]


def _levels(curves: dict[str, np.ndarray], specific: str) -> list[float]:
    """Picks round accuracies that the specific mixture's curve crosses, if there are any."""
    if specific in curves and (own := round_levels(curves[specific][0], curves[specific].max())):
        return own
    every = np.array(list(curves.values()))
    return round_levels(every.min(), every.max()) if curves else []


def _labels(need: Need) -> str:
    if need.bound == "about":
        return f"{float(f'{need.labels:.3g}'):,.0f}"
    return f"{'not reached with' if need.bound == 'over' else 'at most'} {need.labels:,.0f}"


def _ratio(need: Need, specific: Need | None) -> str:
    if specific is None or specific.bound != "about":
        return "unknown"
    return f"{need.bound} {need.labels / specific.labels:.2f}".removeprefix("about ")
