"""The findings of a sweep on images, in the order in which a reader needs them."""

import shlex
from dataclasses import replace
from itertools import compress

import pandas as pd

from tradeoff.engine.survey import Survey
from tradeoff.report.content import Findings, Section, Summary, Table, joined
from tradeoff.report.decision import Decision
from tradeoff.report.verdict import as_json, in_four_parts, paragraphs
from tradeoff.study.cautions import cautions, leak_section
from tradeoff.study.evidence import candidates
from tradeoff.study.evidence.descriptions import candidates_table, describe
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.kinds import from_each
from tradeoff.study.outdated import set_options
from tradeoff.study.probe.report import accuracy_table


def findings(survey: Survey, results: pd.DataFrame) -> Findings:
    evidence = Evidence(survey)
    made, warnings = candidates.decisions(evidence), cautions(evidence, results)
    parts = [section for each in from_each("report", "sections") for section in each(evidence)]
    named = Section("The candidates", tables=[candidates_table(evidence)])
    cautioned = Section(f"Cautions ({len(warnings)})", warnings)
    sections = [named, candidates.section(evidence, made), cautioned, *parts]
    sections = [
        replace(section, tables=[_filled(table) for table in section.tables if table.rows])
        for section in [*sections, leak_section(evidence)]
    ]
    figures = [figure.name for section in sections for figure in section.figures]
    is_probed = evidence.fits and evidence.panels[0].entries
    summary = Summary(
        [accuracy_table(evidence, name) for name in evidence.probe.ranked if is_probed],
        paragraphs(made),
        next((f"{name}.png" for name in ("classes", "ladder") if name in figures), None),
        len(warnings),
    )
    return Findings(
        [s for s in sections if s.paragraphs or s.figures or s.tables],
        summary,
        {"decision.json": [as_json(each) for each in made]},
        _answer(evidence, made),
    )


def _answer(evidence: Evidence, made: list[Decision]) -> dict[str, str]:
    """For the largest budget, whose choice is the one that is exported."""
    path, choice = evidence.sweep.document.path, made[-1].choice
    sweep = path.name if path.suffix else evidence.sweep.name
    options = set_options(evidence.sweep.document.overrides)
    export = shlex.join(["tradeoff", "export", "--sweep", sweep, *options, "--out", "model"])
    answer = in_four_parts(made[-1], export)
    if choice and evidence.study.tasks[0].dataset.unlabeled_images:
        answer["What to do next"] += (
            " To improve it, label the images that `tradeoff suggest` picks with `--sweep`, and "
            "run the sweep again."
        )
    if choice:
        plans = (plan for panel in evidence.panels for e in panel.trainable for plan in e.encoders)
        what = describe(next(plan for plan in plans if plan.step.key == choice.keys[0]), evidence)
        answer["What to use"] += f" That is: {what[0].lower()}{what[1:]}"
        if others := [d for d in made if d.choice and d.choice.title != choice.title]:
            fewer = (f"{d.choice.title} with {d.num_labels:,} labels" for d in others if d.choice)
            answer["What to use"] += f" With fewer labels the choice differs: {joined(fewer)}."
    return answer


def _filled(table: Table) -> Table:
    """Without its empty columns, such as the intervals of one seed."""
    kept = [any(column) for column in zip(*table.rows, strict=True)]
    header, *rows = (list(compress(row, kept)) for row in [table.header, *table.rows])
    return replace(table, header=header, rows=rows)
