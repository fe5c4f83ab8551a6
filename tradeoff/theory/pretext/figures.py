"""The figures of a pretext sweep: error and criteria along each setting that it varies."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from tradeoff.report import style
from tradeoff.report.content import Figure
from tradeoff.theory import curves
from tradeoff.theory.pretext.plan import DATA_COLUMNS, MODEL_COLUMNS

AXES = {"num_labels": "Labels (n2)", "penalty": "Penalty (lambda)", "d_f": "Outputs of f (d_f)"}
CRITERIA = {"c1_leak": "C1: z in f beyond y", "c2_gap": "C2: share of y lost"}
MAX_PANELS = 4


@dataclass(frozen=True)
class Line:
    name: str
    rows: pd.DataFrame
    column: str = "mse"


def lines(results: pd.DataFrame, x: str) -> list[Line]:
    """One for each setting apart from `x`. The identity start is followed by its control."""
    found = []
    for algorithm, rows in results.groupby("algorithm"):
        settings = curves.telling(rows, (n for n in (*DATA_COLUMNS, *MODEL_COLUMNS) if n != x))
        for words, own in rows.groupby(curves.describe(rows, settings), sort=False):
            name = ", ".join(filter(None, [f"Algorithm {algorithm}", str(words)]))
            if own.leaks_answer.any():
                found.append(Line(f"{name} (leaks the answer)", own))
                found.append(Line(f"{name} (rotated control)", own, "mse_rotated_control"))
            else:
                found.append(Line(name, own))
    return found


def figures(results: pd.DataFrame) -> Iterator[tuple[Figure, Figure]]:
    """The error and the criteria along each axis of three values or more, the longest first."""
    counts = results[list(AXES)].nunique().sort_values(ascending=False, kind="stable")
    for x in list(counts.index[counts >= 3]) or ["num_labels"]:
        every = lines(results, x)
        shown = every[: curves.MAX_LINES]
        if len(every) > len(shown) and every[len(shown)].column != "mse":
            shown.pop()  # Never an identity start without its control.
        budgets = sorted(results.num_labels.unique())
        panels = [None] if x == "num_labels" else curves.spread(budgets, MAX_PANELS)
        note = curves.INTERVALS + curves.omitted(len(shown), len(every), "lines")
        if x != "num_labels":
            note += curves.omitted(len(panels), len(budgets), "numbers of labels")
        yield (
            _error_figure(results, x, shown, panels, note),
            _criteria_figure(results, x, shown, panels, note),
        )


def _error_figure(
    results: pd.DataFrame, x: str, shown: list[Line], budgets: list[int | None], note: str
) -> Figure:
    inches = (5.4, 3.8) if len(budgets) == 1 else (4.0, 3.4)
    figure, panels = style.new_figure(len(budgets), columns=2, panel_inches=inches, sharey=True)
    for axes, budget in zip(panels, budgets, strict=True):
        for index, line in enumerate(shown):
            _draw(axes, line, index, x, line.column, budget)
        axes.set(ylabel="Test MSE", yscale="log", title=f"{budget:,} labels" if budget else "")
        curves.scale_x(axes, results[x].dropna(), AXES[x])
    # A band that reaches zero has no lower end on this scale, so the means set the limits.
    means = pd.concat(
        line.rows.groupby(list({x, "num_labels"}), dropna=False)[line.column].mean()
        for line in shown
    )
    panels[0].set_ylim(max(means.min(), 1e-35) / 3, means.max() * 3)
    curves.add_legend(figure)
    caption = (
        f"Test error for one coordinate of y; predicting zero scores 1. {note} A band that reaches "
        "the bottom includes zero."
    )
    if results.heavy_tail.any():
        caption += (
            " At a hollow point the last layer is nearly square, and the true mean is infinite."
        )
    return Figure(f"error-by-{_stem(x)}", caption, figure)


def _criteria_figure(
    results: pd.DataFrame, x: str, shown: list[Line], budgets: list[int | None], note: str
) -> Figure:
    figure, panels = style.new_figure(2 * len(budgets), columns=2, panel_inches=(4.0, 2.9))
    cases = [(budget, *criterion) for budget in budgets for criterion in CRITERIA.items()]
    for axes, (budget, column, title) in zip(panels, cases, strict=True):
        for index, line in enumerate(shown):
            if line.column == "mse":
                _draw(axes, line, index, x, column, budget)
                _draw_optimum(axes, line.rows, x, f"{column}_optimum")
        axes.set(ylim=(-0.04, 1.04), title=title + (f", {budget:,} labels" if budget else ""))
        curves.scale_x(axes, results[x].dropna(), AXES[x])
    curves.add_legend(figure)
    caption = (
        "Both criteria are met at 0. An f that has lost everything also meets C1, so read them "
        f"together. Under Algorithm 1, f is the fitted z. {note}"
    )
    return Figure(f"criteria-by-{_stem(x)}", caption, figure)


def _draw(axes: Axes, line: Line, index: int, x: str, y: str, budget: int | None) -> None:
    rows = line.rows if budget is None else line.rows[line.rows.num_labels == budget]
    look: dict[str, Any] = style.series(index) | {"label": line.name, "markersize": 4}
    if rows[x].notna().any():
        curves.draw_curve(axes, rows, x, y, **look)
        return
    # Algorithm 1 has no such setting, so it is a level.
    mean, half = rows[y].mean(), curves.margin(rows[y])
    heavy = y == "mse" and rows.heavy_tail.any()
    look.update(marker="o" if heavy else "", markerfacecolor="white")
    axes.axhline(mean, **look)
    if half > 0 and not heavy:
        axes.axhspan(mean - half, mean + half, color=look["color"], alpha=0.18, lw=0)


def _draw_optimum(axes: Axes, rows: pd.DataFrame, x: str, y: str) -> None:
    if rows[y].notna().any():
        means = rows.groupby(x)[y].mean()
        label = "The best linear f, with unlimited labels"
        axes.plot(means.index.to_numpy(float), means, ":", color="black", label=label, zorder=3)


def _stem(x: str) -> str:
    return {"num_labels": "labels", "d_f": "dimension"}.get(x, x)
