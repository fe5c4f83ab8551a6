"""Writing a sweep's report."""

from pathlib import Path

from tradeoff.analysis.content import Summary
from tradeoff.analysis.results import collect
from tradeoff.sweep.survey import Survey


def write_report(survey: Survey, out: Path) -> Summary:
    """Fills the empty folder `out`."""
    collect(survey).to_csv(out / "results.csv", index=False)
    return Summary([], [], None)
