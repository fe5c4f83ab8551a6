"""Writing a sweep's report."""

from dataclasses import dataclass
from pathlib import Path

from tradeoff.analysis.results import collect
from tradeoff.sweep.survey import Survey


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Summary:
    """What the terminal shows of a report."""

    tables: list[Table]
    lines: list[str]
    figure: str | None
    """The main figure's file name."""


def write_report(survey: Survey, out: Path) -> Summary:
    """Fills the empty folder `out`."""
    collect(survey).to_csv(out / "results.csv", index=False)
    return Summary([], [], None)
