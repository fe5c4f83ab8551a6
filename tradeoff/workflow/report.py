"""Publishing a report to a folder or a URI."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from tradeoff.analysis.content import Summary
from tradeoff.analysis.report import write_report
from tradeoff.store.files import Files
from tradeoff.sweep.survey import Survey

CONTENTS = ".report.json"


@dataclass(frozen=True)
class Report:
    files: Files
    summary: Summary


def report_files(survey: Survey, out: str | None) -> Files:
    return Files(out or survey.store.files.uri(f"reports/{survey.sweep.name}"))


def publish_report(survey: Survey, out: str | None = None) -> Report:
    """Removes what an earlier report wrote there and this one does not, but nothing else."""
    files = report_files(survey, out)
    with tempfile.TemporaryDirectory(prefix="tradeoff-report-") as scratch:
        summary = write_report(survey, Path(scratch))
        paths = [path for path in sorted(Path(scratch).rglob("*")) if path.is_file()]
        names = [path.relative_to(scratch).as_posix() for path in paths]
        earlier = files.read_json(CONTENTS) if files.size(CONTENTS) else []
        for path, name in zip(paths, names, strict=True):
            files.upload(path, name)
    for name in set(earlier).intersection(files.names("", recursive=True)) - set(names):
        files.delete(name)
    files.write_json(CONTENTS, names)
    return Report(files, summary)
