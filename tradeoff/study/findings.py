"""The findings of a contrastive sweep, in the order in which a reader needs them."""

from dataclasses import replace
from itertools import compress

import pandas as pd

from tradeoff.engine.survey import Survey
from tradeoff.report.content import Findings, Section, Summary, Table
from tradeoff.store.audits import load_audit
from tradeoff.study import decision
from tradeoff.study.cautions import cautions, leak_section
from tradeoff.study.evidence import Evidence
from tradeoff.study.features.report import features
from tradeoff.study.finetune.report import finetuning, gap_lines
from tradeoff.study.nearest.report import nearest
from tradeoff.study.panels import Panel
from tradeoff.study.pretrain.learning_curves import learning
from tradeoff.study.pretrain.report import training
from tradeoff.study.probe.along_weights import along_weights
from tradeoff.study.probe.efficiency import efficiency
from tradeoff.study.probe.report import accuracy_table, main_figures
from tradeoff.study.probe.shape import NO_LADDER, shape_lines, shape_table
from tradeoff.study.probe.universality import universality
from tradeoff.study.search.report import search
from tradeoff.study.verdict import (
    decide,
    differences_table,
    verdict_line,
    verdict_table,
)

TERMINAL_CAUTIONS = 4
DISAGREEMENT = (
    "The verdict and the decision are not equally sure. The verdict's intervals hold for all pairs "
    "of mixtures at once, on these test images. The decision's are for one encoder against each "
    "other one, and allow for other test images. To choose an encoder, go by the decision."
)


def findings(survey: Survey, results: pd.DataFrame) -> Findings:
    evidence = Evidence(survey, results)
    leaks = load_audit(survey.store.files, evidence.study.audit().key)
    warnings = cautions(evidence, results, leaks)
    made = decision.decisions(evidence)
    if (results.task == evidence.probe.target).any():
        answer, summary = _answer(evidence, made)
    else:
        nothing = f"No result on `{evidence.probe.target}` is finished, so there is no verdict."
        answer, summary = [Section("Verdict", [nothing])], Summary([], [nothing], None)
    asked_for = [part(evidence) for part in (search, nearest, along_weights, learning)]
    answer[1:1] = [section for section, _ in asked_for]
    lines = [*summary.lines, *(line for _, said in asked_for for line in said)]
    answer[:0] = [decision.section(evidence, made), Section("Cautions", warnings)]
    sections = [
        replace(section, tables=[_filled(table) for table in section.tables if table.rows])
        for section in [*answer, training(evidence), leak_section(leaks)]
    ]
    if (more := len(warnings) - TERMINAL_CAUTIONS) > 1:
        warnings = [*warnings[:TERMINAL_CAUTIONS], f"index.html has {more} more cautions."]
    return Findings(
        [s for s in sections if s.paragraphs or s.figures or s.tables],
        replace(summary, lines=[*decision.lines(evidence, made), *lines, *warnings]),
        {"decision.json": [each.to_json() for each in made]},
    )


def _filled(table: Table) -> Table:
    """Without its empty columns, such as the intervals of one seed."""
    kept = [any(column) for column in zip(*table.rows, strict=True)]
    header, *rows = (list(compress(row, kept)) for row in [table.header, *table.rows])
    return replace(table, header=header, rows=rows)


def _disagree(evidence: Evidence, panel: Panel, found: decision.Decision) -> bool:
    verdict = decide(evidence.contest(panel, found.budget))
    if found.choice and found.clear:
        return verdict.clear is False and found.choice.entry in panel.mixtures
    return bool(verdict.clear)


def _answer(evidence: Evidence, made: list[decision.Decision]) -> tuple[list[Section], Summary]:
    probe, panels = evidence.probe, evidence.panels
    lines = [
        line
        for panel in panels
        for line in [verdict_line(evidence, panel), *shape_lines(evidence, panel)]
    ]
    if any(_disagree(evidence, panel, found) for panel in panels for found in made):
        lines.append(DISAGREEMENT)
    figures = list(main_figures(evidence))
    evaluations = dict.fromkeys([probe.headline, *probe.evaluations])
    headline, *others = (accuracy_table(evidence, evaluation) for evaluation in evaluations)
    text = [*lines] if evidence.ladders.chains else [*lines, NO_LADDER]
    sections = [
        Section("Verdict", text, figures, [verdict_table(evidence), shape_table(evidence)]),
        Section("Target accuracy", tables=[headline, differences_table(evidence), *others]),
        efficiency(evidence),
        universality(evidence),
    ]
    if evidence.sweep.finetune:
        sections.append(finetuning(evidence))
        lines += [line for panel in panels for line in gap_lines(evidence, panel)]
    return [*sections, features(evidence)], Summary([headline], lines, f"{figures[0].name}.png")
