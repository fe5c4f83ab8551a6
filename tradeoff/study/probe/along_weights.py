"""Mixtures that differ only in one source's weight: a figure along it, and the trade-off test."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tradeoff.data.order import Source
from tradeoff.report import style
from tradeoff.report.content import Section, by_budget
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.evidence import plots
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Panel
from tradeoff.study.probe.shape import findings, known_calls

TITLE = "Changing one data set's share of the mixture"
SAME_WITHIN = 0.01
"""For the other sources' proportions, since people round the weights that they type."""
Shares = dict[Source, float]
UNIVERSALITY: plots.Look = {"color": "black", "marker": "*", "linestyle": "--"}


@dataclass(frozen=True)
class Line:
    dataset: str
    shares: dict[str, float]
    """Its share of each mixture's samples, by the mixture's name. The specific end comes first."""


def weight_lines(mixtures: Mapping[str, EncoderPlan], target: str) -> list[Line]:
    """The other sources keep their proportions. A line's ends may lack some of the sources."""
    shares = {name: _shares(plan) for name, plan in mixtures.items()}
    sources = dict.fromkeys(source for found in shares.values() for source in found)
    lines: list[Line] = []
    for source in sorted(sources, key=lambda source: source.dataset != target):
        for first in (found for found in shares.values() if 0 < found.get(source, 0) < 1):
            along = {
                name: found.get(source, 0)
                for name, found in shares.items()
                if _same_but_for(source, first, found)
            }
            inside = {round(share, 6) for share in along.values() if 0 < share < 1}
            if len(inside) > 1 and not any(along.keys() <= line.shares.keys() for line in lines):
                dilutes = source.dataset != target and any(s.dataset == target for s in first)
                order = sorted(along, key=along.__getitem__, reverse=not dilutes)
                lines.append(Line(source.dataset, {name: along[name] for name in order}))
    return lines


def _shares(plan: EncoderPlan) -> Shares:
    sizes = {replace(d.source, weight=None): d.source.weight or d.size for d in plan.sources}
    return {source: size / sum(sizes.values()) for source, size in sizes.items()}


def _same_but_for(source: Source, first: Shares, second: Shares) -> bool:
    ours, theirs = (
        {
            other: share / (1 - found.get(source, 0))
            for other, share in found.items()
            if other != source
        }
        for found in (first, second)
    )
    return not theirs or (
        ours.keys() == theirs.keys() and all(abs(ours[s] - theirs[s]) <= SAME_WITHIN for s in ours)
    )


def along_weights(evidence: Evidence) -> Section:
    lines, said = weight_lines(evidence.ladders.mixtures, evidence.probe.target), []
    found = {
        panel: [(line, findings(evidence, panel, list(line.shares))) for line in lines]
        for panel in evidence.panels
    }
    for panel, results in found.items():
        for line, shape in results:
            first, *_, last = line.shares
            if calls := known_calls(shape):
                along = f"As the weight of `{line.dataset}` changes, from `{first}` to `{last}`"
                said.append(f"{along}{evidence.where(panel)}: {by_budget(calls)}.")

    def rows(panel: Panel) -> Iterator[list[str]]:
        for line, shape in found[panel]:
            for budget, finding in shape.items():
                yield [line.dataset, ", ".join(line.shares), str(budget), *finding]

    header = ["weight of", "mixtures", "budget", "finding", "why"]
    table = evidence.table("weights", "The trade-off as one share changes", header, rows)
    figures = [
        figure
        for number, line in enumerate(lines, 1)
        for figure in evidence.figures(
            f"weight{number if number > 1 else ''}",
            f"{evidence.measure} against the share of the samples from {line.dataset}, in "
            f"the mixtures {', '.join(line.shares)}. {plots.bars_caption(evidence)}",
            partial(_figure, evidence, line),
        )
    ]
    return Section(TITLE, said, figures, [table])


def _figure(evidence: Evidence, line: Line, panels: list[Panel]) -> Figure:
    percents = [100 * share for share in line.shares.values()]

    def draw(axes: Axes, panel: Panel) -> None:
        entries = [panel.entry(name) for name in line.shares]
        for index, budget in enumerate(evidence.budgets):
            scores = [evidence.target(entry, budget) for entry in entries]
            plots.draw_points(axes, percents, scores, style.series(index))
        if evidence.probe.others:
            scores = [evidence.universality(entry) for entry in entries]
            plots.draw_points(axes, percents, scores, UNIVERSALITY)
        axes.set(
            xlabel=style.label(f"weight of {line.dataset}, %"), ylabel=f"{evidence.score_name}, %"
        )

    universality = [("universality", UNIVERSALITY)] if evidence.probe.others else []
    legend = [*plots.budget_legend(evidence), *universality]
    return plots.finish(*plots.accuracy_panels(evidence, panels, draw), legend)
