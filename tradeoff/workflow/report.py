"""Publishing a report to a folder or a URI."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from data_prep.manifest import File
from data_prep.temporary import scratch
from tradeoff.engine.survey import Survey
from tradeoff.errors import UnfinishedError
from tradeoff.report.content import Summary, Table
from tradeoff.specs import digest_of
from tradeoff.store.files import Files
from tradeoff.store.overwriting import Guard, names_in, writing_folder
from tradeoff.study.outdated import ran_otherwise

CONTENTS = ".report.json"
"""For each file of the last report, the SHA-256 of its latest versions."""
KEPT_VERSIONS = 4
"""More than one, since publishing may be cut short, or be done by two runs at once."""
CLOCK_SECONDS = 5
PACKAGE = Path(__file__).parents[1]
MAIN_FILES = "index.html", "results.csv", "decision.json"


@dataclass(frozen=True)
class Report:
    files: Files
    summary: Summary
    hashes: dict[str, str]
    """The SHA-256 of each of its files."""


def report_files(survey: Survey, out: str | None) -> Files:
    store = survey.store.files
    return Files(out or store.uri(f"reports/{survey.sweep.name}"), store.retry)


def report_guard(files: Files, force: bool) -> Guard:
    earlier = _earlier(files)

    def wrote(name: str, sha256: str) -> bool:
        if earlier.get(name) != []:
            return sha256 in earlier.get(name, ())
        # The first releases listed only names, and wrote that list last.
        own, listed = files.fs.get_file_info([files.path(name), files.path(CONTENTS)])
        return (own.mtime - listed.mtime).total_seconds() < CLOCK_SECONDS

    return Guard(files, wrote, force)


def publish_report(survey: Survey, out: str | None = None, force: bool = False) -> Report:
    """Removes what an earlier report wrote there and this one does not, but nothing else."""
    from tradeoff.report.write import write_report  # It loads matplotlib and pandas.

    files = report_files(survey, out)
    if _earlier(files) and not force and (cause := ran_otherwise(survey)):
        raise UnfinishedError(f"{cause} The report in {files.location} is kept as it is.")
    with scratch() as folder:
        summary = write_report(survey, folder)
        names, earlier, guard = names_in(folder), _earlier(files), report_guard(files, force)
        guard.check(names)
        ours = guard.ours(earlier)
        versions = {name: earlier[name] or [guard.sha256(name)] for name in ours}
        hashes = {name: File.of(folder / name).sha256 for name in names}
        for name, sha256 in hashes.items():
            latest = dict.fromkeys([sha256, *versions.get(name, ())])
            versions[name] = list(latest)[:KEPT_VERSIONS]
        files.write_json(CONTENTS, versions)
        if files.is_folder:
            with writing_folder(Path(files.root), ours) as staged:
                for name in names:
                    shutil.copyfile(folder / name, staged / name)
        else:
            for name in names:
                files.upload(folder / name, name)
            for name in set(ours) - set(names):
                files.delete(name)
    return Report(files, summary, hashes)


def publish_unless_current(survey: Survey, run: str, out: str | None, force: bool) -> Report:
    """Publishes a finished sweep's report, unless this code has already drawn it there.

    `run` is the folder of Tune's records, which is new whenever a step's result is. It keeps a
    receipt for the report, under a name that follows from the sweep's settings and from our source.
    """
    store, files, document = survey.store.files, report_files(survey, out), survey.sweep.document
    sources = (path for path in sorted(PACKAGE.rglob("*")) if path.suffix in (".py", ".html"))
    code = [File.of(path).sha256 for path in sources]
    data = [asdict(dataset.manifest) for dataset in survey.pins.datasets.values()]
    settings = [document.tree, document.path.name, document.overrides]
    name = f"{run}/report-{digest_of([settings, data, code])}.json"
    if store.size(name):
        receipt = store.read_json(name)
        hashes, summary = receipt["hashes"], receipt["summary"]
        if len(Guard(files, lambda name, found: hashes[name] == found).ours(hashes)) == len(hashes):
            summary["tables"] = [Table(**table) for table in summary["tables"]]
            return Report(files, Summary(**summary), hashes)
    report = publish_report(survey, out, force)
    store.write_json(name, {"hashes": report.hashes, "summary": asdict(report.summary)})
    return report


def _earlier(files: Files) -> dict[str, list[str]]:
    found = files.read_json(CONTENTS) if files.size(CONTENTS) else {}
    return found if isinstance(found, dict) else {name: [] for name in found}
