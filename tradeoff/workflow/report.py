"""Publishing a report to a folder or a URI."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from data_prep.temporary import scratch
from tradeoff.engine.survey import Survey
from tradeoff.errors import UnfinishedError
from tradeoff.report.content import Summary
from tradeoff.report.write import write_report
from tradeoff.store.files import Files
from tradeoff.store.overwriting import names_in, not_ours, writing_folder
from tradeoff.study.outdated import changed_data

CONTENTS = ".report.json"
"""Lists the files that the last report wrote."""
MAIN_FILES = "index.html", "results.csv", "decision.json"


@dataclass(frozen=True)
class Report:
    files: Files
    summary: Summary


def report_files(survey: Survey, out: str | None) -> Files:
    store = survey.store.files
    return Files(out or store.uri(f"reports/{survey.sweep.name}"), store.retry)


def refuse_others(files: Files, names: Iterable[str]) -> None:
    """Raises InputError if one of those files is there, and no report wrote it."""
    for name in sorted(set(names) - set(_earlier(files))):
        if files.size(name) is not None:
            raise not_ours(files.uri(name))


def publish_report(survey: Survey, out: str | None = None, force: bool = False) -> Report:
    """Removes what an earlier report wrote there and this one does not, but nothing else."""
    files = report_files(survey, out)
    earlier = _earlier(files)
    if earlier and not force and (cause := changed_data(survey)):
        raise UnfinishedError(f"{cause} The report in {files.location} is kept as it is.")
    with scratch() as folder:
        summary = write_report(survey, folder)
        names = names_in(folder)
        refuse_others(files, () if force else names)
        files.write_json(CONTENTS, sorted({*earlier, *names}))
        if files.is_folder:
            with writing_folder(Path(files.root), earlier) as staged:
                for name in names:
                    shutil.copyfile(folder / name, staged / name)
        else:
            for name in names:
                files.upload(folder / name, name)
            for name in set(earlier).intersection(files.names("")) - set(names):
                files.delete(name)
    files.write_json(CONTENTS, names)
    return Report(files, summary)


def _earlier(files: Files) -> list[str]:
    return files.read_json(CONTENTS) if files.size(CONTENTS) else []
