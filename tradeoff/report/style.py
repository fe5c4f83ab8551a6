"""How every figure looks: its size, its type, and colours safe for colour-blind readers."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette, without the yellow, which vanishes on paper.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#707070"
COLOUR_MAP = "cividis"
MARKERS = "os^Dv<>Ph"
DASHES = ("-", "--", "-.")
CHARACTER_INCHES = 0.075
"""A generous mean width of a character in a tick label or a legend."""
LINE_INCHES = 0.17

_SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 5,
    "errorbar.capsize": 2.5,
    "savefig.dpi": 160,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}


@contextmanager
def applied() -> Iterator[None]:
    """Our settings in place of the user's matplotlibrc, while figures are drawn and saved."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        yield


def new_figure(
    num_panels: int = 1,
    *,
    columns: int = 3,
    panel_inches: tuple[float, float] = (4.2, 3.2),
    **sharing: Any,
) -> tuple[Figure, list[Axes]]:
    """A figure and its panels, row by row. `sharing` takes `sharex` and `sharey`."""
    columns = max(1, min(columns, num_panels))
    rows = math.ceil(num_panels / columns)
    size = columns * panel_inches[0], rows * panel_inches[1]
    figure = Figure(figsize=size, layout="constrained")
    FigureCanvasAgg(figure)
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for unused in axes[num_panels:]:
        unused.remove()
    for panel in axes[:num_panels]:
        panel.tick_params(labelbottom=True, labelleft=True)
    return figure, axes[:num_panels]


def series(index: int) -> dict[str, Any]:
    """The colour, marker and dashes of the `index`th line. No two of the first 63 are alike."""
    return {
        "color": PALETTE[index % len(PALETTE)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index // len(PALETTE) % len(DASHES)],
    }


def label(text: str, width: int = 40) -> str:
    """A user's name, wrapped, and safe from being read as mathematics or hidden from a legend."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    wrapped = "\n".join(textwrap.wrap(printable, width)).replace("$", r"\$")
    return f" {wrapped}" if wrapped.startswith("_") else wrapped


def add_legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """To the right of the panels. The figure grows to hold it."""
    labels = [label(name, 30) for name in names]
    legend = figure.legend(handles, labels, loc="outside right upper")
    box, (width, height) = legend.get_window_extent(), figure.get_size_inches()
    needed = box.width / figure.dpi + 0.2, box.height / figure.dpi + 0.3
    figure.set_size_inches(width + needed[0], max(height, needed[1]))


def name_ticks(axes: Axes, names: Sequence[str], inches_each: float) -> float:
    """Names along the x axis, slanted if they would collide. Returns the extra inches they take."""
    room, longest, places = (
        int(inches_each / CHARACTER_INCHES),
        max(map(len, names)),
        range(len(names)),
    )
    wrapped = [textwrap.wrap(name, max(room, 1), break_long_words=False) for name in names]
    lines = max(map(len, wrapped))
    if lines <= 3 + room // 7 and all(len(line) <= room for name in wrapped for line in name):
        axes.set_xticks(places, [label(name, room) for name in names])
        return LINE_INCHES * (lines - 1)
    labels, inches = two_lines(names)
    if inches_each < 3.2 * LINE_INCHES:  # Too close for two slanted lines.
        labels, inches = [label(name, longest) for name in names], longest * CHARACTER_INCHES
    axes.set_xticks(places, labels, rotation=45, ha="right", rotation_mode="anchor")
    return 0.71 * inches


def two_lines(names: Sequence[str]) -> tuple[list[str], float]:
    """Labels that take two lines at most, and the inches that the longest line takes."""
    longest = max(map(len, names))
    width = next(
        width
        for width in count(min(longest, 26))
        if all(len(textwrap.wrap(name, width)) <= 2 for name in names)
    )
    return [label(name, width) for name in names], width * CHARACTER_INCHES


def grow(figure: Figure, across: float = 0.0, down: float = 0.0) -> None:
    """Gives each panel this many more inches, for its labels."""
    grid = figure.axes[0].get_gridspec()
    assert grid is not None
    width, height = figure.get_size_inches()
    figure.set_size_inches(width + across * grid.ncols, height + down * grid.nrows)


def set_title(axes: Axes, title: str, inches: float) -> None:
    """Wrapped to that width."""
    axes.set_title(label(title, int(inches / CHARACTER_INCHES * 0.9)))


def title_inches(panels: Sequence[Axes]) -> float:
    """What the longest title takes beyond one line."""
    return LINE_INCHES * max(axes.get_title().count("\n") for axes in panels)
