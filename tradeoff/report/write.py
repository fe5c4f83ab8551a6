"""Writing a sweep's report."""

import json
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from tradeoff.engine.survey import Survey
from tradeoff.report import style
from tradeoff.report.content import Findings, Summary
from tradeoff.report.page import write_figure, write_page
from tradeoff.report.record import partial_notice, record, unfinished
from tradeoff.report.results import collect
from tradeoff.report.tables import write_results, write_table


def write_report(survey: Survey, out: Path) -> Summary:
    """Fills the empty folder `out`. It only reads the store."""
    results, states = collect(survey), unfinished(survey)
    write_results(results, out / "results.csv")
    with style.applied():
        findings: Findings = resolve_name(survey.sweep.findings)(survey, results)
        sections = [*findings.sections, *record(survey, states)]
        for section in sections:
            for figure in section.figures:
                write_figure(figure, out)
            for table in section.tables:
                write_table(table, out)
    for name, document in findings.documents.items():
        (out / name).write_text(json.dumps(document, indent=2) + "\n")
    notice, summary = partial_notice(survey, states), findings.summary
    write_page(survey.sweep.name, notice, replace(findings, sections=sections), out)
    return replace(summary, lines=[notice, *summary.lines]) if notice else summary
