"""What a kind of sweep has to say, apart from how it is written out. All text is plain text."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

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


@dataclass(frozen=True)
class Findings:
    sections: list[Section]
    summary: Summary
    documents: dict[str, object] = field(default_factory=dict)
    """JSON for programs, by the name of its file."""
