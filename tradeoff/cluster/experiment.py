"""One submission as one fresh Tune experiment, and reading one back."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from ray import tune

from tradeoff.cluster.connect import connected, environment
from tradeoff.cluster.nodes import Nodes, check_store_is_shared, cluster_nodes
from tradeoff.cluster.searcher import StepSearcher
from tradeoff.cluster.stopping import (
    WithSearcher,
    interrupt_on_signals,
    signals_interrupt,
    stop_on_signals,
)
from tradeoff.cluster.trials import ErrorRelay, reserve, run_step, trial_name
from tradeoff.errors import InputError, StoreError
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
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
SYNC_PERIOD = "TUNE_GLOBAL_CHECKPOINT_S"


@dataclass(frozen=True)
class Experiment:
    path: str
    interrupted: bool


class Unsaved(list[Any]):
    """Tune pickles its callbacks into the store, and a logger's may hold an API key."""

    def __reduce_ex__(self, protocol: Any) -> tuple[type, tuple[()]]:
        return list, ()


def submit(
    survey: Survey,
    observer: Observer,
    address: str | None = None,
    callbacks: Sequence[Any] = (),
    verbose: bool = False,
) -> Experiment:
    """Runs the steps that the store lacks and replays the others."""
    store = survey.store
    name = f"{survey.sweep.name}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
    with (
        signals_interrupt(),
        connected(address, verbose) as on_cluster,
        Leases(store.files) as leases,
        environment(TUNE_SETTINGS | _sync_period(survey)),
    ):
        interrupt_on_signals()  # Starting Ray took SIGTERM from us.
        if on_cluster:
            check_store_is_shared(store)
        nodes = cluster_nodes(observer) if on_cluster else Nodes([])
        searcher = StepSearcher(survey, leases, nodes, observer)
        run_config = tune.RunConfig(
            name=name,
            storage_path=store.files.path(EXPERIMENTS),
            storage_filesystem=store.files.fs,
            stop=WithSearcher(searcher),
            callbacks=Unsaved([ErrorRelay(searcher), *callbacks]),
            verbose=int(verbose),
        )
        stop_on_signals(searcher.stop)
        _fit(searcher, run_config, Submission.of(survey, on_cluster))
    if searcher.error:
        raise searcher.error
    return Experiment(store.files.uri(f"{EXPERIMENTS}/{name}"), not searcher.ended)


def _fit(searcher: StepSearcher, run_config: tune.RunConfig, submission: Submission) -> None:
    def step(config: dict[str, Any]) -> None:
        run_step(config, submission)

    tune_config = tune.TuneConfig(
        search_alg=searcher,
        num_samples=-1,
        # A kept actor saves seconds a trial. But on a cluster it holds a node that should leave,
        # or the very GPU that another run needs for a step that we are waiting for.
        reuse_actors=not submission.on_cluster or searcher.schedule.idle,
        trial_name_creator=trial_name,
        trial_dirname_creator=trial_name,
    )
    trainable = tune.with_resources(step, reserve)
    _load_tensorboard_writer()
    try:
        tune.Tuner(trainable, tune_config=tune_config, run_config=run_config).fit()
    except OSError as error:
        raise StoreError(
            f"Tune cannot keep its records: {error}. Check the free space and the permissions of "
            "the store and of Ray's temporary folder, then run again."
        ) from error


def _load_tensorboard_writer() -> None:
    """Left to Tune, it would load torch for one type hint, which costs the driver four seconds."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            import_module("tensorboardX")
        finally:
            del sys.modules["torch"]


def _sync_period(survey: Survey) -> dict[str, str]:
    """Tune uploads every trial's files anew each time, by default every 10 s for days on end."""
    if survey.store.files.is_folder or SYNC_PERIOD in os.environ:
        return {}
    return {SYNC_PERIOD: str(min(max(60, len(survey.graph.steps)), 900))}


def newest_grid(store: Store, sweep_name: str) -> tune.ResultGrid:
    """Ray need not be running."""
    ours = re.compile(re.escape(sweep_name) + r"-\d{8}-\d{6}-\d{6}")
    names = [name for name in store.files.names(EXPERIMENTS) if ours.fullmatch(name)]
    if not names:
        raise InputError(f"The store {store.location} has no run of `{sweep_name}`. Run it first.")
    path = store.files.path(f"{EXPERIMENTS}/{names[-1]}")
    return tune.ResultGrid(tune.ExperimentAnalysis(path, storage_filesystem=store.files.fs))
