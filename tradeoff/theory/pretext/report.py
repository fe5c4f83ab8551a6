"""What a pretext sweep found: Algorithm 2 beside Algorithm 1."""

import pandas as pd

from tradeoff.engine.survey import Survey
from tradeoff.report.content import Findings, Section, Summary, Table
from tradeoff.theory import curves
from tradeoff.theory.pretext.figures import CRITERIA, Line, figures, lines

TERMINAL_BUDGETS = 4
LEAK = (
    "The identity start leaks the answer: y is the first coordinates of x, and f starts as exactly "
    "those. Its rotated control is the same fit with y moved to a random subspace of z."
)


def findings(survey: Survey, results: pd.DataFrame) -> Findings:
    if results.empty:
        return curves.nothing_yet()
    errors, criteria = map(list, zip(*figures(results), strict=True))
    every, notes = lines(results, "num_labels"), _notes(results)
    budgets = curves.spread(sorted(results.num_labels.unique()), TERMINAL_BUDGETS)
    sections = [
        Section("Downstream error", notes, errors),
        Section("Criteria C1 and C2", figures=criteria),
        Section("Every setting", tables=[_scores_table(every)]),
    ]
    return Findings(sections, Summary([_overview(every, budgets)], notes, f"{errors[0].name}.png"))


def _notes(results: pd.DataFrame) -> list[str]:
    notes = [LEAK] if results.leaks_answer.any() else []
    if count := results.diverged.sum():
        notes.append(
            f"Training raised the loss in {count} of {len(results)} fits, which `diverged` marks. "
            "They are included in the means. Lower `model.learning_rate`."
        )
    return notes


def _error_cell(rows: pd.DataFrame, column: str) -> str:
    if rows.heavy_tail.any():
        return f"{rows[column].median():.3g} (median)"
    return curves.cell(rows[column]) + " (diverged)" * bool(rows.diverged.any())


def _note(every: list[Line]) -> str:
    heavy = any(line.rows.heavy_tail.any() for line in every)
    return curves.INTERVALS + " A median stands where the true mean is infinite." * heavy


def _overview(every: list[Line], budgets: list[int]) -> Table:
    def cells(line: Line) -> list[str]:
        return [_error_cell(line.rows[line.rows.num_labels == n], line.column) for n in budgets]

    header = ["fit", *(f"{count:,} labels" for count in budgets)]
    rows = [[line.name, *cells(line)] for line in every]
    return Table("overview", "Test MSE", header, rows, _note(every))


def _scores_table(every: list[Line]) -> Table:
    def cells(line: Line, rows: pd.DataFrame) -> list[str]:
        criteria = [curves.cell(rows[name]) if line.column == "mse" else "" for name in CRITERIA]
        return [_error_cell(rows, line.column), *criteria, str(len(rows))]

    return Table(
        "scores",
        "Test error and criteria",
        ["fit", "labels", "mse", "c1 leak", "c2 gap", "seeds"],
        [
            [line.name, f"{count:,}", *cells(line, rows)]
            for line in every
            for count, rows in line.rows.groupby("num_labels")
        ],
        _note(every),
    )
