"""No text in a figure overlaps another or leaves the page, and no panel is squeezed."""

from itertools import combinations

import pytest
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, BboxTransformTo

from tests.report.simulated import SWEEP, noise, simulate
from tradeoff.report import style
from tradeoff.report.results import collect
from tradeoff.study.findings import findings

LONG = "a-very-long-name-for-a-mixture-that-uses-all-of-the-characters-that-it-may-be"
AWKWARD = r"_$\frac{$ <b>a method whose label goes on & on, for 100% of a line and more</b>"
CASES = {
    "two": {
        "mixtures": {f"{LONG}-{n}": ["target", "a"][:n] for n in (1, 2)},
        "seeds": [0],
        "probe": SWEEP["probe"] | {"label_fractions": [0.002, 0.5, 0.6, 0.7, 1.0]},
    },
    "twelve": {
        "mixtures": {
            f"{LONG}-{n}": [
                "target",
                {"dataset": "a", "classes": n % 10 + 1, "images": 900 + n // 10},
            ]
            for n in range(12)
        },
        "pretrain": SWEEP["pretrain"] | {"method": [{"name": "byol", "label": AWKWARD}, "simsiam"]},
        "finetune": {"contrastive_weight": [0, 0.1]},
        "seeds": [0, 1],
    },
}


def texts(figure):
    for axes in figure.axes:
        yield from (axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts)
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            for tick in axis.get_major_ticks(len(axis.get_majorticklocs())):
                if low <= tick.get_loc() <= high:
                    yield from (tick.label1, tick.label2)
    for legend in figure.legends:
        yield from legend.texts


def ticks(figure):
    return [text for axes in figure.axes for text in axes.get_xticklabels()]


def outline(text):
    """Its own rectangle, which for a slanted label is much less than its bounding box."""
    if (angle := text.get_rotation()) % 90 == 0:
        return Path.unit_rectangle().transformed(BboxTransformTo(text.get_window_extent()))
    text.set_rotation(0)
    level = outline(text)
    text.set_rotation(angle)
    anchor = text.get_transform().transform(text.get_unitless_position())
    return level.transformed(Affine2D().rotate_deg_around(*anchor, angle))


def faults(figure):
    figure.draw_without_rendering()
    shown = [text for text in texts(figure) if text.get_visible() and text.get_text()]
    boxes = [(text.get_text(), text.get_window_extent()) for text in shown]
    page = figure.bbox.padded(1)
    for name, box in boxes:
        if not (page.contains(box.x0, box.y0) and page.contains(box.x1, box.y1)):
            yield "cut off", name
    yield from (("vertical", text.get_text()) for text in ticks(figure) if text.get_rotation() > 45)
    for (first, a), (second, b) in combinations([(t.get_text(), outline(t)) for t in shown], 2):
        if a.intersects_path(b):
            yield first, second
    for axes in figure.axes:
        if axes.get_title() and min(axes.bbox.size) < 1.1 * figure.dpi:
            yield "squeezed", axes.get_title()
        if any(legend.get_window_extent().overlaps(axes.bbox) for legend in figure.legends):
            yield "under the legend", axes.get_title()


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_nothing_overlaps_or_is_cut_off(tmp_path, case):
    def truth(run):
        return 0.6 + 0.03 * noise(run["mixture"], run["task"]) + 0.2 * run["label_fraction"]

    survey = simulate(tmp_path, truth, **CASES[case])
    with style.applied():
        found = findings(survey, collect(survey))
        figures = {f.name: f.figure for section in found.sections for f in section.figures}
        assert {"ladder", "labels", "pareto", "tasks", "cka", "training"} <= figures.keys()
        assert {name: list(faults(f)) for name, f in figures.items()} == {n: [] for n in figures}
    assert found.summary.figure == ("classes.png" if case == "twelve" else "ladder.png")
