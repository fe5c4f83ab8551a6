"""The figures of a hidden-feature sweep. Rows have a `model` column that names their settings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tradeoff.report import style
from tradeoff.report.content import Figure
from tradeoff.theory import curves

MAX_MODELS, MAX_SIZES = 24, 4
LABEL_KINDS = {
    "_shared": "Label on shared features",
    "": "Label on both",
    "_private": "Label on private features",
}


def weights_figure(results: pd.DataFrame) -> Figure:
    panels = {
        "alpha (shared features)": ("alpha", "alpha_learned"),
        "beta (the target's private features)": ("beta", "beta_learned"),
    }
    rows = results[results.num_labels == results.num_labels.max()]
    caption = (
        "The squared weight of a feature in the optimal representation and in the learned one."
    )
    return _comparison("feature-weights", caption, rows, panels, ("optimal", "learned by SGD"))


def rademacher_figure(results: pd.DataFrame) -> Figure:
    panels = {
        title: (f"rademacher_formula{kind}", f"rademacher{kind}")
        for kind, title in LABEL_KINDS.items()
    }
    most = results.num_labels.max()
    caption = (
        f"Rademacher complexity at {most:,} labels, on the optimal representation. It is "
        "proportional to one over the square root of the number of labels."
    )
    rows = results[results.num_labels == most]
    return _comparison("rademacher", caption, rows, panels, ("formula", "Monte Carlo"))


def error_figures(results: pd.DataFrame) -> Iterator[Figure]:
    """One for each size of task, since errors of different sizes do not compare."""
    sizes = list(results.groupby("task_features", sort=False))
    for r, rows in sizes[:MAX_SIZES]:
        if rows.num_labels.min() < r:  # The curves are flat from r on, so one such point will do.
            rows = rows[~(rows.num_labels > rows.num_labels[rows.num_labels >= r].min())]
        models = list(rows.groupby("model", sort=False))
        figure, panels = style.new_figure(3, panel_inches=(3.2, 3.0), sharey=True)
        for axes, (kind, title) in zip(panels, LABEL_KINDS.items(), strict=True):
            for index, (name, own) in enumerate(models[: curves.MAX_LINES]):
                look = style.series(index) | {"label": name}
                curves.draw_curve(axes, own, "num_labels", f"mse{kind}", **look)
            axes.set_title(title)
            curves.scale_x(axes, rows.num_labels, "Labels")
        panels[0].set(ylabel="Downstream MSE", ylim=(-0.04, max(1, panels[0].get_ylim()[1])))
        curves.add_legend(figure)
        caption = (
            f"The error of the minimum-norm fit on the optimal representation, with {r} features a "
            f"task. Labels have no noise, so {r} of them determine the fit. "
            "Predicting zero scores the label's variance, which follows that of its features. "
            + curves.INTERVALS
            + curves.omitted(curves.MAX_LINES, len(models), "models")
            + curves.omitted(MAX_SIZES, len(sizes), "sizes of task")
        )
        yield Figure(f"downstream-error-r{r}", caption, figure)


def _comparison(
    name: str,
    caption: str,
    rows: pd.DataFrame,
    panels: dict[str, tuple[str, str]],
    legend: tuple[str, str],
) -> Figure:
    """One line of the figure for each model, with a computed value and a measured one."""
    names = list(rows.model.unique())
    shown = names[:MAX_MODELS]
    inches = (3.0 + 2.6 / len(panels), 1.2 + 0.36 * len(shown))
    figure, all_axes = style.new_figure(len(panels), panel_inches=inches, sharex=True, sharey=True)
    for axes, (title, (computed, measured)) in zip(all_axes, panels.items(), strict=True):
        _draw_pair(axes, rows.groupby("model"), shown, (computed, measured), legend)
        axes.set_title(title)
        axes.tick_params(labelleft=axes is all_axes[0])
    all_axes[0].set_yticks(range(len(shown)), [style.label(name, 44) for name in shown])
    all_axes[0].set_ylim(len(shown) - 0.5, -0.5)
    all_axes[0].set_xlim(left=0)
    curves.add_legend(figure)
    note = curves.omitted(len(shown), len(names), "models")
    return Figure(name, f"{caption} {curves.INTERVALS}{note}", figure)


def _draw_pair(
    axes: Axes,
    groups: "pd.api.typing.DataFrameGroupBy",
    names: list[str],
    columns: tuple[str, str],
    legend: tuple[str, str],
) -> None:
    places, (computed, measured) = np.arange(len(names)), (groups[column] for column in columns)
    axes.plot(computed.mean()[names], places, "|", color="black", markersize=15, label=legend[0])
    means, margins = measured.mean()[names], measured.agg(curves.margin)[names]
    axes.errorbar(means, places, xerr=margins, fmt="o", color=style.PALETTE[0], label=legend[1])
