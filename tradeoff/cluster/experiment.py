"""One submission as one fresh Tune experiment, and reading one back."""

import re
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ray import tune

from tradeoff.cluster.connect import connected, environment
from tradeoff.cluster.nodes import Nodes, check_store_is_shared
from tradeoff.cluster.searcher import StepSearcher
from tradeoff.cluster.trials import ErrorRelay, reserve, run_step, trial_name
from tradeoff.errors import InputError
from tradeoff.observer import Observer
from tradeoff.steps.execute import Submission
from tradeoff.store.leases import Leases
from tradeoff.store.store import Store
from tradeoff.sweep.survey import Survey

EXPERIMENTS = "experiments"
TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner even when told to be silent.
    # The default of 1 would boot nodes one by one. The searcher sets the real bound.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    # A stopped trial has nothing to save, so it need not reach its next report.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "3",
}


@dataclass(frozen=True)
class Experiment:
    path: str
    interrupted: bool


def submit(
    survey: Survey,
    observer: Observer,
    address: str | None = None,
    callbacks: Sequence[Any] = (),
    verbose: bool = False,
) -> Experiment:
    """Runs the steps that the store lacks and replays the others."""
    store, sweep = survey.store, survey.sweep
    name = f"{sweep.name}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
    with (
        _signals_restored(),
        connected(address, verbose) as on_cluster,
        Leases(store.files) as leases,
        environment(TUNE_SETTINGS),
    ):
        if on_cluster:
            check_store_is_shared(store)
        nodes = Nodes(on_cluster)
        searcher = StepSearcher(survey, leases, nodes, observer)
        submission = Submission.of(survey, on_cluster)

        def step(config: dict[str, Any]) -> None:
            run_step(config, submission)

        tuner = tune.Tuner(
            tune.with_resources(step, reserve),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                # A kept actor saves seconds a trial, but holds its node until the sweep ends.
                reuse_actors=not nodes.types or survey.finished,
                trial_name_creator=trial_name,
                trial_dirname_creator=trial_name,
            ),
            run_config=tune.RunConfig(
                name=name,
                storage_path=store.files.path(EXPERIMENTS),
                storage_filesystem=store.files.fs,
                callbacks=[ErrorRelay(searcher), *callbacks],
                verbose=int(verbose),
            ),
        )
        _stop_on_sigterm()
        tuner.fit()
    return Experiment(store.files.uri(f"{EXPERIMENTS}/{name}"), not searcher.ended)


def newest_grid(store: Store, sweep_name: str) -> tune.ResultGrid:
    """Ray need not be running."""
    ours = re.compile(re.escape(sweep_name) + r"-\d{8}-\d{6}-\d{6}")
    names = [name for name in store.files.names(EXPERIMENTS) if ours.fullmatch(name)]
    if not names:
        raise InputError(f"The store {store.location} has no run of `{sweep_name}`. Run it first.")
    path = store.files.path(f"{EXPERIMENTS}/{names[-1]}")
    return tune.ResultGrid(tune.ExperimentAnalysis(path, storage_filesystem=store.files.fs))


def _stop_on_sigterm() -> None:
    """Tune stops cleanly on SIGINT only."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))


@contextmanager
def _signals_restored() -> Iterator[None]:
    """Ray and Tune leave their handlers behind, and Tune's would swallow the next Ctrl-C."""
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)}
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)
