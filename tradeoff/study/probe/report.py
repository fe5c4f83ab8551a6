"""The probes' part of the report. It opens with the main figure and its tables."""

from collections.abc import Iterator
from functools import partial

from tradeoff.report.content import Figure, Section, Table
from tradeoff.study.evidence import plots
from tradeoff.study.evidence.candidates import decisions
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.evidence.panels import Panel
from tradeoff.study.probe.along_weights import along_weights
from tradeoff.study.probe.both_sides import both_sides
from tradeoff.study.probe.closer_look import closer_look
from tradeoff.study.probe.efficiency import efficiency
from tradeoff.study.probe.shape import shape
from tradeoff.study.probe.universality import universality


def sections(evidence: Evidence) -> Iterator[Section]:
    probe = evidence.probe
    is_scored = any(fit.row["task"] == probe.target for fit in evidence.fits.values())
    if not (is_scored and evidence.panels[0].entries):  # `scratch` alone has no probe.
        return
    evaluations = dict.fromkeys([probe.headline, *probe.evaluations])
    tables = [*(accuracy_table(evidence, name) for name in evaluations), readout_table(evidence)]
    yield Section(f"Target {evidence.score_name}", [], list(main_figures(evidence)), tables)
    if evidence.sweep.mixtures:
        yield from (shape(evidence), along_weights(evidence))
    yield from (efficiency(evidence), universality(evidence))
    yield from (both_sides(evidence), closer_look(evidence))


def readout_table(evidence: Evidence) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for entry in panel.entries if "tuned" in evidence.probe.evaluations else ():
            cells = []
            for budget in evidence.budgets:
                fits = [evidence.first_fit(p.step.key, budget, "tuned") for p in entry.encoders]
                cells.append(", ".join(dict.fromkeys(fit.row["readout"] for fit in fits if fit)))
            yield [entry.name, *cells]

    header, note = ["mixture", *map(str, evidence.budgets)], "For the first label draw."
    return evidence.table("readouts", "The readouts that were chosen", header, rows, note)


def main_figures(evidence: Evidence) -> Iterator[Figure]:
    """Yields the figures of the target's accuracy. The first is the sweep's main figure."""
    what = f"{evidence.measure} on {evidence.probe.target}"
    bars = plots.bars_caption(evidence)
    if plots.class_ladders(evidence):
        caption = (
            f"{what} ({evidence.probe.headline} probe) against the number of classes that a "
            "mixture's sources are limited to. A line joins mixtures that differ in nothing else. "
            f"{bars}"
        )
        yield from evidence.figures("classes", caption, partial(plots.classes, evidence))
    drawn = plots.ladder_probe(evidence, decisions(evidence))
    lines = (
        " A thick line leads from a mixture to one that adds data to it. A thin dotted line only "
        "guides the eye."
    )
    caption = (
        f"{what} ({drawn} probe) for each encoder, with a colour for each "
        "number of labels. Those on grey, with hollow marks, need no pre-training. A star marks "
        f"the choice.{lines * (len(evidence.sweep.mixtures) > 1)} {bars}"
    )
    yield from evidence.figures("ladder", caption, partial(plots.ladder, evidence))


def accuracy_table(evidence: Evidence, evaluation: str) -> Table:
    probe = evidence.probe
    is_headline = evaluation == probe.headline
    universal = bool(probe.others)

    def rows(panel: Panel) -> Iterator[list[str]]:
        for entry in panel.entries:
            scores = [evidence.target(entry, budget, evaluation) for budget in evidence.budgets]
            scores += [evidence.universality(entry, evaluation=evaluation)] if universal else []
            yield [entry.name, *evidence.cells(scores)]

    header = ["mixture", *map(str, evidence.budgets), *(["universality"] if universal else [])]
    name = "accuracy" if is_headline else f"accuracy-{evaluation.replace('_', '-')}"
    title = f"{evidence.measure} on {probe.target} by label budget, % ({evaluation} probe)"
    chance = f"Chance is {evidence.chance:.1%}."
    return evidence.with_key(evidence.table(name, title, header, rows, chance))
