"""Publishing a report to a folder or a URI."""

from dataclasses import dataclass

from data_prep.temporary import scratch
from tradeoff.engine.survey import Survey
from tradeoff.report.content import Summary
from tradeoff.report.write import write_report
from tradeoff.store.files import Files

CONTENTS = ".report.json"


@dataclass(frozen=True)
class Report:
    files: Files
    summary: Summary


def report_files(survey: Survey, out: str | None) -> Files:
    store = survey.store.files
    return Files(out or store.uri(f"reports/{survey.sweep.name}"), store.retry)


def publish_report(survey: Survey, out: str | None = None) -> Report:
    """Removes what an earlier report wrote there and this one does not, but nothing else."""
    files = report_files(survey, out)
    with scratch() as folder:
        summary = write_report(survey, folder)
        paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
        names = [path.relative_to(folder).as_posix() for path in paths]
        earlier = files.read_json(CONTENTS) if files.size(CONTENTS) else []
        for path, name in zip(paths, names, strict=True):
            files.upload(path, name)
    for name in set(earlier).intersection(files.names("", recursive=True)) - set(names):
        files.delete(name)
    files.write_json(CONTENTS, names)
    return Report(files, summary)
