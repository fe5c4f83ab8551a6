"""The findings of a sweep on images, in the order in which a reader needs them."""

from dataclasses import replace
from itertools import compress

import pandas as pd

from tradeoff.engine.survey import Survey
from tradeoff.report.content import Findings, Section, Summary, Table
from tradeoff.report.decision import paragraphs
from tradeoff.study.cautions import cautions, leak_section
from tradeoff.study.evidence import candidates
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.kinds import from_each
from tradeoff.study.probe.report import accuracy_table


def findings(survey: Survey, results: pd.DataFrame) -> Findings:
    evidence = Evidence(survey)
    made, warnings = candidates.decisions(evidence), cautions(evidence, results)
    parts = [section for each in from_each("report", "sections") for section in each(evidence)]
    sections = [candidates.section(evidence, made), Section("Cautions", warnings), *parts]
    sections = [
        replace(section, tables=[_filled(table) for table in section.tables if table.rows])
        for section in [*sections, leak_section(evidence)]
    ]
    figures = [figure.name for section in sections for figure in section.figures]
    summary = Summary(
        [accuracy_table(evidence, name) for name in evidence.probe.ranked if evidence.fits],
        paragraphs(made),
        next((f"{name}.png" for name in ("classes", "ladder") if name in figures), None),
        len(warnings),
    )
    return Findings(
        [s for s in sections if s.paragraphs or s.figures or s.tables],
        summary,
        {"decision.json": [each.to_json() for each in made]},
    )


def _filled(table: Table) -> Table:
    """Without its empty columns, such as the intervals of one seed."""
    kept = [any(column) for column in zip(*table.rows, strict=True)]
    header, *rows = (list(compress(row, kept)) for row in [table.header, *table.rows])
    return replace(table, header=header, rows=rows)
