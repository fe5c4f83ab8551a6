"""What a kind of sweep has to say, apart from how it is written out. All text is plain text."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its CSV and LaTeX files."""
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


@dataclass(frozen=True)
class Figure:
    name: str
    """The stem of its PNG and PDF files."""
    caption: str
    figure: "matplotlib.figure.Figure"


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    code: str = ""
    """Lines to copy, which follow the paragraphs."""


@dataclass(frozen=True)
class Summary:
    """What the terminal shows of a report."""

    tables: list[Table]
    lines: list[str]
    figure: str | None
    """The main figure's file name."""
    num_cautions: int = 0


@dataclass(frozen=True)
class Findings:
    sections: list[Section]
    summary: Summary
    documents: dict[str, object] = field(default_factory=dict)
    """JSON for programs, by the name of its file."""
    answer: dict[str, str] = field(default_factory=dict)
    """The page's first screen, by heading. With one, the sections are folded away below it."""


def joined(words: Iterable[str], last_word: str = "and") -> str:
    *most, last = words
    return f"{', '.join(most)} {last_word} {last}" if most else last


def listed(names: Iterable[str]) -> str:
    return joined(f"`{name}`" for name in names)


def by_budget(calls: Mapping[Any, str]) -> str:
    """Words a finding for each budget, as in `at 1% and 5%, x; at 100%, y`."""
    grouped = defaultdict(list)
    for budget, call in calls.items():
        grouped[call].append(str(budget))
    if len(grouped) == 1 and len(calls) > 1:
        return f"at every budget, {next(iter(grouped))}"
    return "; ".join(f"at {joined(budgets)}, {call}" for call, budgets in grouped.items())
