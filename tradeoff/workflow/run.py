"""`run` and `audit`: from a sweep to its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.temporary import clear_stale
from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import Sweep
from tradeoff.errors import InputError, StoreError
from tradeoff.observer import Observer
from tradeoff.store.audits import Leak, load_audit, save_audit
from tradeoff.store.cache import Cache, cache_root, limit_bytes
from tradeoff.store.files import Files
from tradeoff.store.outages import NO_RETRY, OUTAGE_SECONDS, Retry
from tradeoff.store.store import Store
from tradeoff.workflow.best_trial import disagreement
from tradeoff.workflow.inputs import gather
from tradeoff.workflow.rates import save_run_rates
from tradeoff.workflow.report import Report, publish_report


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
) -> Run:
    limit_bytes()
    _check_it_lasts(store.files, "The store", "--store")
    if out is not None:
        _check_report_folder(Files(out))
    clear_stale(cache_root())
    store.files.retry = Retry(OUTAGE_SECONDS, observer.warn)  # It has answered once.
    before = Survey.take(sweep, store, gather(sweep, store, observer), will_retry=True)
    store.create()
    for step in (step for step in before.graph.steps if step.key in before.damage):
        observer.warn(f"{step.title} is damaged, and runs again: {before.damage[step.key or '']}")
    for warning in [*before.graph.warnings(), *_leak_warnings(_leaks(before, observer))]:
        observer.warn(warning)
    total = len({step.key for step in before.graph.steps}) + len(before.graph.foreseen)
    observer.say(f"{sweep.name}: {total - len(before.markers)} of {total} steps to run.")

    from tradeoff.cluster.experiment import submit  # Bad input is refused before Ray is loaded.

    experiment = submit(before, observer, address, callbacks, verbose)
    if experiment.interrupted:
        store.files.retry = NO_RETRY
    # The store, not Tune, says what is done.
    after = Survey.take(sweep, store, before.pins, known=before.markers)
    if len(after.markers) > len(before.markers):
        save_run_rates(after)
    if experiment.interrupted:
        return Run(after, experiment.path, None)
    report = publish_report(after, out)
    if note := disagreement(after, report.files):
        observer.say(note)
    return Run(after, experiment.path, report)


def audit_sweep(sweep: Sweep, store: Store, observer: Observer) -> list[Leak]:
    if not sweep.datasets:
        raise sweep.document.error(("kind",), "only a contrastive sweep has images to audit")
    return _leaks(Survey.take(sweep, store, gather(sweep, store, observer)), observer)


def _leaks(survey: Survey, observer: Observer) -> list[Leak]:
    """Kept in the store, so that they are counted once for the same images."""
    files, audit = survey.store.files, survey.graph.audit()
    if audit is None:
        return []
    leaks = load_audit(files, audit.key)
    if leaks is None:
        from tradeoff.workflow.audit import count_leaks  # Loads torch and FFCV.

        try:
            with Cache(files) as cache:
                leaks = count_leaks(audit, survey.pins, cache, observer)
        except StoreError as error:
            raise InputError(str(error)) from None
        save_audit(files, audit.key or "", leaks)
    return leaks


def _leak_warnings(leaks: Sequence[Leak]) -> list[str]:
    return [
        f"Leak: `{leak.mixture}` holds {leak.overlap + leak.near_copies:,} of the "
        f"{leak.num_test:,} test images of `{leak.task}`, {leak.near_copies:,} of them as near "
        "copies."
        for leak in leaks
        if leak.overlap or leak.near_copies
    ]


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
