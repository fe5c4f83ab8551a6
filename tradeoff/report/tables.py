"""Tables as CSV and LaTeX, in which a user's name is never more than text."""

import csv
import re
from pathlib import Path
from typing import Any

import pandas as pd

from tradeoff.report.content import Table

LONGEST_NUMBER = 26
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d[\d,]*)?\.?\d+(e[+-]?\d+)?%?", re.ASCII)
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "[": "{[}",  # After a line break it would open an optional argument, as a star would.
        "*": "{*}",
        "\N{PLUS-MINUS SIGN}": r"$\pm$",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
        "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
    }
    | dict.fromkeys(map(chr, range(32)), " ")
)


def inert(cell: Any) -> Any:
    """Puts an apostrophe in front of text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    runs = any(text.startswith(_FORMULA_STARTS) for text in (cell, cell.lstrip()))
    return f"'{cell}" if runs else cell


def inert_path(path: str) -> str:
    """Keeps a path from being run as a formula, in such a way that it still opens."""
    return path if inert(path) == path else f"./{path}"


def write_results(results: pd.DataFrame, path: Path) -> None:
    safe = results.copy()
    for name in safe:
        if not pd.api.types.is_numeric_dtype(safe[name]):
            safe[name] = pd.Series([inert(cell) for cell in safe[name]], safe.index, dtype=object)
    safe.rename(columns=inert).to_csv(path, index=False)


def write_table(table: Table, folder: Path) -> None:
    write_csv(table, folder)
    (folder / f"{table.name}.tex").write_text(latex(table), encoding="utf-8")


def write_csv(table: Table, folder: Path) -> None:
    with (folder / f"{table.name}.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(inert, row) for row in [table.header, *table.rows])


def latex(table: Table) -> str:
    """A `table` environment that needs only the booktabs package."""
    header, *rows = (
        " & ".join(cell.translate(_LATEX) for cell in row) + r" \\"
        for row in [table.header, *table.rows]
    )
    alignment = "".join("r" if numeric else "l" for numeric in numeric_columns(table))
    caption = f"{table.title}. {table.note}".strip().translate(_LATEX)
    lines = [
        *(r"\begin{table}", r"\centering", f"\\caption{{{caption}}}"),
        *(f"\\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows),
        *(r"\bottomrule", r"\end{tabular}", r"\end{table}"),
    ]
    return "\n".join(lines) + "\n"


def numeric_columns(table: Table) -> list[bool]:
    """Whether each column's cells mostly open with a number, and so line up on the right."""

    def is_numeric(column: int) -> bool:
        words = [row[column].split() for row in table.rows]
        numbers = [_NUMBER.fullmatch(first[0]) is not None for first in words if first]
        short = all(len(row[column]) <= LONGEST_NUMBER for row in table.rows)
        return short and 2 * sum(numbers) >= len(numbers) > 0

    return [column > 0 and is_numeric(column) for column in range(len(table.header))]
