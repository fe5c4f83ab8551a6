"""Means over seeds with their 95% intervals, as table cells and as lines with bands."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter
from scipy.stats import t

from tradeoff.report import style
from tradeoff.report.content import Findings, Section, Summary

MAX_LINES = 12
INTERVALS = (
    "Means over seeds, with Student's 95% confidence interval for the mean where there are at "
    "least two seeds."
)


def margin(values: pd.Series) -> float:
    """Half the width of the interval. NaN for one value."""
    count = values.count()
    return float(t.ppf(0.975, count - 1) * values.sem()) if count > 1 else np.nan


def cell(values: pd.Series, digits: int = 3) -> str:
    """Empty if any seed has no value, since the mean of the others would mislead."""
    if values.isna().any():
        return ""
    mean, half = values.mean(), margin(values)
    if abs(mean) < 1e-12:
        return "0"
    return f"{mean:.{digits}g}" + (f" \N{PLUS-MINUS SIGN} {half:.2g}" if half > 1e-12 else "")


def telling(frame: pd.DataFrame, candidates: Iterable[str]) -> list[str]:
    """The candidates that tell apart rows which the earlier candidates do not."""

    def distinct(columns: list[str]) -> int:
        return len(frame[columns].drop_duplicates()) if columns else 1

    kept: list[str] = []
    for name in candidates:
        if distinct([*kept, name]) > distinct(kept):
            kept.append(name)
    return kept


def describe(frame: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """A name for each row, such as `d_f=5, penalty=0.1`."""

    def word(name: str, value: Any) -> str:
        return f"{name}={value:.12g}" if isinstance(value, float) else f"{name}={value}"

    rows = frame[list(columns)].to_dict("records") if columns else [{}] * len(frame)
    names = [", ".join(word(*item) for item in row.items() if pd.notna(item[1])) for row in rows]
    return pd.Series(names, frame.index, dtype=object)


def draw_curve(axes: Axes, rows: pd.DataFrame, x: str, y: str, **look: Any) -> None:
    """A point whose `heavy_tail` is set is hollow and has no band."""
    groups = rows.groupby(x)
    means, margins = groups[y].mean(), groups[y].agg(margin)
    at = means.index.to_numpy(float)
    axes.plot(at, means, **look)
    if y.startswith("mse") and "heavy_tail" in rows:
        heavy = groups["heavy_tail"].any()
        hollow: dict[str, Any] = {"markerfacecolor": "white", "linestyle": "", "label": None}
        axes.plot(at[heavy], means[heavy], **look | hollow)
        margins = margins.mask(heavy)
    if len(at) == 1:
        axes.errorbar(at, means, margins, color=look["color"])
    else:
        axes.fill_between(
            at, means - margins, means + margins, color=look["color"], alpha=0.18, lw=0
        )


def scale_x(axes: Axes, values: pd.Series, title: str) -> None:
    axes.set_xlabel(title)
    if values.min() > 0 and values.max() >= 15 * values.min():
        axes.set_xscale("log")
        sparse = values.max() > 1000 * values.min()
        axes.xaxis.set_major_locator(LogLocator(subs=(1,) if sparse else (1, 2, 5)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif pd.api.types.is_integer_dtype(values):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def add_legend(figure: Figure) -> None:
    """Each labelled line of any panel, once."""
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        found, names = axes.get_legend_handles_labels()
        handles.update(zip(names, found, strict=True))
    style.add_legend(figure, list(handles.values()), list(handles))


def spread(values: Sequence[Any], most: int) -> list[Any]:
    """At most `most` of them, evenly spaced, with the first and the last."""
    places = np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)
    return [values[place] for place in places]


def omitted(shown: int, total: int, what: str) -> str:
    return f" Only {shown} of {total} {what} are drawn; results.csv has all." * (shown < total)


def nothing_yet() -> Findings:
    line = "No step with results has finished yet."
    return Findings([Section("Results", [line])], Summary([], [line], None))
