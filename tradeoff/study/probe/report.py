"""Accuracy on the target: the main figure and its tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tradeoff.report.content import Figure, Table
from tradeoff.study import plots
from tradeoff.study.evidence import Evidence
from tradeoff.study.panels import Panel
from tradeoff.study.scores import COLLAPSED, UNCONVERGED, Scores

MARKS = {COLLAPSED: "includes a collapsed encoder", UNCONVERGED: "includes an unconverged fit"}


def main_figures(evidence: Evidence) -> Iterator[Figure]:
    """The first is the sweep's main figure."""
    what = f"Test accuracy on {evidence.probe.target} ({evidence.probe.headline} probe)"
    bars = plots.bars_caption(evidence)
    if plots.class_ladders(evidence):
        caption = (
            f"{what} against the number of classes that a mixture's sources are limited to. A "
            f"line joins mixtures that differ in nothing else. {bars}"
        )
        yield from evidence.figures("classes", caption, partial(plots.classes, evidence))
    caption = (
        f"{what} for each mixture and label budget. A dotted line joins neighbours of which the "
        f"second does not extend the first. References are shaded. {bars}"
    )
    yield from evidence.figures("ladder", caption, partial(plots.ladder, evidence))


def accuracy_table(evidence: Evidence, evaluation: str) -> Table:
    """The headline evaluation's also has universality."""
    probe = evidence.probe
    is_headline = evaluation == probe.headline
    universal = is_headline and bool(probe.others)

    def rows(panel: Panel) -> Iterator[list[str]]:
        for entry in panel.entries:
            scores = [evidence.target(entry, budget, evaluation) for budget in evidence.budgets]
            scores += [evidence.universality(entry)] if universal else []
            yield [entry.name, *cells(evidence, scores)]

    header = ["mixture", *map(str, evidence.budgets), *(["universality"] if universal else [])]
    name = "accuracy" if is_headline else f"accuracy-{evaluation.replace('_', '-')}"
    title = f"Test accuracy on {probe.target} by label budget, % ({evaluation} probe)"
    return with_key(evidence, evidence.table(name, title, header, rows))


def cells(evidence: Evidence, scores: list[Scores]) -> list[str]:
    return [found.cell(len(evidence.sweep.seeds)) for found in scores]


def with_key(evidence: Evidence, table: Table) -> Table:
    """With a note that explains its cells, and those marks that occur."""
    seeds = len(evidence.sweep.seeds)
    key = f"Mean ± standard deviation over n = {seeds} seeds." if seeds > 1 else "n = 1 seed."
    text = "".join(cell for row in table.rows for cell in row)
    marks = [f"{mark} {meaning}." for mark, meaning in MARKS.items() if mark in text]
    return replace(table, note=" ".join([key, *marks, table.note]).strip())
