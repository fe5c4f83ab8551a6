"""Heat maps with a number in every cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from tradeoff.report import style

CELL_INCHES = 0.55, 0.38


@dataclass(frozen=True)
class Grid:
    title: str
    rows: list[str]
    columns: list[str]
    shades: np.ndarray
    """What the colours show. NaN leaves a cell blank."""
    texts: list[list[str]]


def heat_map(grids: Sequence[Grid], scale: str, limits: tuple[float, float]) -> Figure:
    """A panel for each grid, on one colour scale. The grids have the same rows and columns."""
    rows, columns = grids[0].rows, grids[0].columns
    width = max(3.2, CELL_INCHES[0] * len(columns))
    row_labels, names_inches = style.two_lines(rows)
    size = width + names_inches + 0.3, max(1.6, CELL_INCHES[1] * len(rows)) + 0.8
    figure, panels = style.new_figure(len(grids), columns=int(12 // size[0]), panel_inches=size)
    for axes, grid in zip(panels, grids, strict=True):
        mesh = axes.pcolormesh(
            np.arange(len(columns) + 1) - 0.5,
            np.arange(len(rows) + 1) - 0.5,
            grid.shades,
            cmap=style.COLOUR_MAP,
            clim=limits,
        )
        for (row, column), shade in np.ndenumerate(grid.shades):
            colour = "white" if shade < np.mean(limits) else "black"
            text = axes.text(column, row, grid.texts[row][column], ha="center", va="center")
            text.set(color=colour, fontsize=8, in_layout=False)
        axes.set_yticks(range(len(rows)), row_labels)
        ticks_inches = style.name_ticks(axes, columns, width / len(columns))
        axes.invert_yaxis()
        axes.grid(False)
        style.set_title(axes, grid.title, width)
    style.grow(figure, down=ticks_inches + style.title_inches(panels))
    figure.set_figwidth(figure.get_figwidth() + 0.9)
    figure.colorbar(mesh, ax=panels, label=scale, pad=0.02, aspect=8 * figure.get_figheight())
    return figure
