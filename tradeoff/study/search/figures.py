"""A search's figures: the sources' effects, its fit, and the front between the two goals."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib.figure
import numpy as np

from tradeoff.report import style
from tradeoff.report.content import Figure
from tradeoff.study.evidence import plots
from tradeoff.study.probe.universality import FRONT
from tradeoff.study.search.response import Response, peak

EFFECT = (
    "An effect is what a short run gains, in points of validation score, when the source joins "
    "equal shares of all the others. Each 95% interval holds on its own, and if the model does."
)


def figures(
    sources: Sequence[str],
    fit: Response,
    goals: Mapping[str, Response],
    scores: np.ndarray,
    found: Mapping[str, np.ndarray],
) -> Iterator[Figure]:
    """Draws the figures of a search.

    `fit` is to the search's goal. `goals` and `scores` are the target's and universality's.
    """
    if any(each.effects() for each in goals.values()):
        yield Figure("search-effects", f"Each source's effect. {EFFECT}", _effects(sources, goals))
    caption = (
        "Each short run's goal, against what a fit to the other runs predicts. A perfect fit would "
        "put every run on the line."
    )
    yield Figure("search-fit", caption, _fit(fit))
    if len(goals) == 2:
        caption = (
            "The two goals in short runs. The band is the front that the fits predict: the best "
            "weights for each blend of the goals. Found mixtures stand where the fits put them."
        )
        yield Figure("search-front", caption, _front(goals, scores, found))


def _effects(sources: Sequence[str], goals: Mapping[str, Response]) -> matplotlib.figure.Figure:
    labels, inches = style.two_lines(sources)
    size = 4.2 + inches, max(2.4, 1 + 0.42 * len(sources))
    figure, [axes] = style.new_figure(panel_inches=size)
    legend = []
    for index, (goal, fit) in enumerate(goals.items()):
        look, effects = _markers(index), fit.effects()
        heights = np.arange(len(effects)) + 0.24 * (index - (len(goals) - 1) / 2)
        sizes, margins = 100 * np.array([(e.size, e.margin) for e in effects]).reshape(-1, 2).T
        axes.errorbar(sizes, heights, xerr=margins, elinewidth=1, **look)
        legend.append((f"on {goal}", look))
    axes.axvline(0, color=style.GREY, linewidth=1)
    axes.set_yticks(range(len(sources)), labels)
    axes.set(xlabel="effect on validation score, points", ylim=(len(sources) - 0.5, -0.5))
    axes.grid(False, axis="y")
    axes.locator_params(axis="x", nbins=6)
    return plots.finish(figure, [axes], legend)


def _markers(index: int, **more: Any) -> dict[str, Any]:
    return {**style.series(index), "linestyle": "", **more}


def _fit(fit: Response) -> matplotlib.figure.Figure:
    figure, [axes] = style.new_figure(panel_inches=(4.0, 3.6))
    measured, predicted = 100 * fit.scores, 100 * fit.held_out
    ends = [pick([*measured, *predicted]) for pick in (min, max)]
    axes.plot(ends, ends, color=style.GREY, linewidth=1)
    axes.plot(predicted, measured, **_markers(0))
    axes.set(xlabel="predicted validation score, %", ylabel="measured validation accuracy, %")
    axes.set_title(f"cross-validated R squared {fit.quality:z.2f}")
    axes.locator_params(nbins=6)
    return figure


def _front(
    goals: Mapping[str, Response], scores: np.ndarray, found: Mapping[str, np.ndarray]
) -> matplotlib.figure.Figure:
    target, universality = goals.values()

    def predicted(percents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 100 * universality.predict(percents), 100 * target.predict(percents)

    figure, [axes] = style.new_figure(panel_inches=(4.2, 3.4))
    blends = np.linspace(0, 1, 41)[:, None]
    slopes = blends * target.slopes + (1 - blends) * universality.slopes
    axes.plot(*predicted(np.array([peak(blend) for blend in slopes])), **FRONT)
    axes.plot(100 * scores[:, 1], 100 * scores[:, 0], **_markers(0))
    legend = [("short run", _markers(0)), ("predicted front", FRONT)]
    for index, (name, percents) in enumerate(found.items(), 1):
        look = _markers(index, markersize=8)
        axes.plot(*predicted(percents), **look)
        legend.append((name, look))
    axes.set(xlabel="universality on validation, %", ylabel="target score on validation, %")
    axes.locator_params(nbins=6)
    return plots.finish(figure, [axes], legend)
