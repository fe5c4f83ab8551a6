"""`run` and `audit`: from a sweep to its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from data_prep.temporary import clear_stale
from tradeoff.engine.cost import measured_rates
from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import Sweep
from tradeoff.errors import InputError, StoreError
from tradeoff.observer import Observer
from tradeoff.specs import digest_of
from tradeoff.store.cache import cache_root, limit_bytes
from tradeoff.store.experiments import complete_run, mark_complete
from tradeoff.store.files import Files
from tradeoff.store.outages import NO_RETRY, OUTAGE_SECONDS, Retry
from tradeoff.store.store import Store
from tradeoff.study.leaks import Leak
from tradeoff.study.outdated import note_overrides
from tradeoff.study.plan import Study
from tradeoff.workflow.inputs import gather
from tradeoff.workflow.rates import save_rates
from tradeoff.workflow.report import (
    MAIN_FILES,
    Report,
    publish_report,
    publish_unless_current,
    report_files,
    report_guard,
)


@dataclass(frozen=True)
class Run:
    survey: Survey
    experiment: str
    report: Report | None
    """None when the run was interrupted."""


def run(
    sweep: Sweep,
    store: Store,
    observer: Observer,
    out: str | None = None,
    address: str | None = None,
    callbacks: Sequence[Any] = (),
    verbose: bool = False,
    force: bool = False,
) -> Run:
    limit_bytes()
    _check_it_lasts(store.files, "The store", "--store")
    if out is not None:
        _check_report_folder(Files(out))
    clear_stale(cache_root())
    store.files.retry = Retry(OUTAGE_SECONDS, observer.warn)  # It has answered once.
    observer.begin("Reading the store")
    before = Survey.take(sweep, store, gather(sweep, store, observer), will_retry=True)
    store.create()
    report_guard(report_files(before, out), force).check(MAIN_FILES)
    note_overrides(before)
    for step in (step for step in before.graph.steps if step.key in before.damage):
        observer.warn(f"{step.title} is damaged, and runs again: {before.damage[step.key or '']}")
    for warning in before.graph.warnings():
        observer.warn(warning)
    total = len({step.key for step in before.graph.steps}) + len(before.graph.forecast)
    observer.say(f"{sweep.name}: {total - len(before.markers)} of {total} steps to run.")

    if total == len(before.markers) and not callbacks:  # A callback may itself use Ray.
        after, folder = before, _record_finished(before, observer)
    else:
        from tradeoff.cluster.experiment import submit  # Bad input is refused before Ray is loaded.

        experiment = submit(before, observer, address, callbacks, verbose)
        if experiment.interrupted:
            store.files.retry = NO_RETRY
        # The store, not Tune, says what is done.
        after = Survey.take(sweep, store, before.pins, known=before.markers)
        folder = experiment.folder
        if len(after.markers) > len(before.markers):
            save_rates(store, measured_rates(after))
        if experiment.interrupted:
            return Run(after, store.files.uri(folder), None)
        if experiment.complete:
            mark_complete(store.files, folder, _digest_of_trials(after))
    needed = [need.key for s in after.graph.steps if not after.marker(s) for need in s.needs]
    store.markers.trim_disposable(1e9 * sweep.runtime.features_gb, keep=needed)
    observer.begin("Writing the report")
    if after.finished:
        report = publish_unless_current(after, folder, out, force)
    else:
        report = publish_report(after, out, force)
    return Run(after, store.files.uri(folder), report)


def _record_finished(survey: Survey, observer: Observer) -> str:
    """Returns the folder of Tune's records of a finished sweep. The last run's may still do."""
    files, digest = survey.store.files, _digest_of_trials(survey)
    if folder := complete_run(files, survey.sweep.name, digest):
        return folder
    from tradeoff.cluster.experiment import replay

    experiment = replay(survey, observer)
    if experiment.complete:
        mark_complete(files, experiment.folder, digest)
    return experiment.folder


def _digest_of_trials(survey: Survey) -> str:
    """Hashes all that Tune's records of the finished steps follow from."""
    return digest_of(
        [
            [marker.attempt, dict(s.labels), dict(s.metric_names), s.scorer and s.scorer.name]
            for s in survey.graph.steps
            if (marker := survey.marker(s)) and not s.spec.disposable
        ]
    )


def audit_sweep(sweep: Sweep, store: Store, observer: Observer) -> list[Leak]:
    if not sweep.datasets:
        raise sweep.document.error(("kind",), "only a contrastive sweep has images to audit")
    return cast(Study, sweep.expand(gather(sweep, store, observer))).leaks


def _check_it_lasts(files: Files, what: str, flag: str) -> None:
    """Ray unpacks a job's working directory under `runtime_resources`, and deletes it later."""
    if files.is_folder and "runtime_resources" in Path(files.root).parts:
        raise InputError(
            f"{what} {files.location} is inside this Ray job's temporary folder, and would vanish "
            f"with it. Give {flag} a URI such as s3://bucket/path, or the absolute path of a "
            "folder that every node mounts."
        )


def _check_report_folder(files: Files) -> None:
    """Now, rather than after days of training."""
    _check_it_lasts(files, "The report folder", "--out")
    try:
        files.write(".writable", b"")
        files.delete(".writable")
    except StoreError as error:
        raise InputError(f"--out: {error}") from None
