"""How pre-training went: its curves, and what each mixture was given."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from tradeoff.report import style
from tradeoff.report.content import Section, Table
from tradeoff.study.evidence import plots
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Panel
from tradeoff.study.pretrain.learning_curves import learning

CURVES = {"loss": "loss", "spread": "embedding spread"}
CAPTION = (
    "Pre-training, with a line for each seed. Losses on different mixtures are not comparable. "
    "The spread says how much the embeddings differ between images: it is 1 when they cover the "
    "sphere, and near 0 when they collapse to a point."
)


def sections(evidence: Evidence) -> Iterator[Section]:
    if not evidence.sweep.mixtures:
        return
    yield learning(evidence)
    trained = any(marker.kind == "pretrain" for marker in evidence.survey.markers.values())
    figures = evidence.figures("training", CAPTION, partial(_figure, evidence)) if trained else ()
    yield Section("Pre-training", [], list(figures), [_compute(evidence)])


def _figure(evidence: Evidence, panels: list[Panel]) -> Figure:
    size, columns = ((4.2, 2.8), 2) if len(panels) <= 3 else ((2.9, 2.4), 4)
    figure, all_axes = style.new_figure(2 * len(panels), columns=columns, panel_inches=size)
    for index, panel in enumerate(panels):
        pair = dict(zip(CURVES, all_axes[2 * index : 2 * index + 2], strict=True))
        for entry in panel.mixtures:
            for marker in filter(
                None, (evidence.survey.marker(plan.step) for plan in entry.encoders)
            ):
                history = evidence.survey.store.markers.history(marker)
                look: plots.Look = plots.look_of(panel, entry) | {"linewidth": 1, "markevery": [-1]}
                for name, axes in pair.items():
                    axes.plot([r["step"] for r in history], [r[name] for r in history], **look)
        for name, axes in pair.items():
            axes.set(xlabel="updates", ylabel=CURVES[name])
            axes.locator_params(axis="x", nbins=4, integer=True)
            style.set_title(axes, panel.title, size[0] - 0.7)
        pair["spread"].set_ylim(0, 1.05)
    return plots.finish(figure, all_axes, plots.entry_legend(panels, references=False))


def _compute(evidence: Evidence) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for entry in panel.mixtures:
            passes = entry.encoders[0].passes.items()
            yield [
                entry.name,
                _span([plan.images for plan in entry.encoders]),
                _span([plan.distinct_images for plan in entry.encoders]),
                _span([plan.updates for plan in entry.encoders]),
                ", ".join(f"{source} {count:,.1f}" for source, count in passes),
                " ".join(plan.step.key for plan in entry.encoders if not plan.step.provisional),
            ]

    header = ["mixture", "images", "distinct images", "updates", "passes", "encoders"]
    note = (
        "Passes are how many times each image of a data set is seen in training, in the run with "
        "the first seed. The last column has each seed's encoder key. Give one to `tradeoff "
        "export` to export that encoder."
    )
    return evidence.table("compute", "Data and compute of each mixture", header, rows, note)


def _span(counts: list[int]) -> str:
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
