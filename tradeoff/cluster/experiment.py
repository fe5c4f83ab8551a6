"""One submission as one fresh Tune experiment, and reading one back."""

import math
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from ray import tune
from ray.exceptions import RayError
from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback, TBXLoggerCallback

from data_prep.temporary import scratch
from tradeoff.cluster.connect import connected, environment
from tradeoff.cluster.nodes import Nodes, check_store_is_shared, cluster_nodes
from tradeoff.cluster.ray_internals import (
    ReplayingGenerator,
    ReuseWhileNeeded,
    WithdrawingScheduler,
    write_experiment,
)
from tradeoff.cluster.replays import Replays, trial_config
from tradeoff.cluster.searcher import StepSearcher
from tradeoff.cluster.stopping import (
    SearcherStopper,
    interrupt_on_signals,
    signals_interrupt,
    stop_on_signals,
)
from tradeoff.cluster.trial_events import TrialEvents
from tradeoff.cluster.trials import reserve, run_step, trial_name
from tradeoff.engine.execute import Order, Submission
from tradeoff.engine.survey import Survey
from tradeoff.errors import ClusterError, InputError, StoreError
from tradeoff.observer import Observer
from tradeoff.store.experiments import new_folder, saved_runs
from tradeoff.store.leases import Leases
from tradeoff.store.mirror import Mirror
from tradeoff.store.outages import NO_RETRY
from tradeoff.store.store import Store

TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner even when told to be silent.
    # The default of 1 would boot nodes one by one. The searcher sets the real bound.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    # A stopped trial has saved what it had to, so it need not reach its next report.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "3",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
SYNC_PERIOD = "TUNE_GLOBAL_CHECKPOINT_S"
LOGGERS = (CSVLoggerCallback, JsonLoggerCallback, TBXLoggerCallback)


@dataclass(frozen=True)
class Experiment:
    folder: str
    """In the store."""
    interrupted: bool
    complete: bool
    """Whether the store has its records, with one finished trial for each step and no other."""


class NeverPickled(list[Any]):
    """Callbacks that stay out of the store, where Tune would pickle a logger with its API key."""

    def __reduce_ex__(self, protocol: Any) -> tuple[type, tuple[()]]:
        return list, ()


def submit(
    survey: Survey,
    observer: Observer,
    address: str | None = None,
    callbacks: Sequence[Any] = (),
    verbose: bool = False,
) -> Experiment:
    """Runs the steps that the store lacks and replays the others.

    Tune keeps its records in a local folder. It would upload all of them each time, one by one.
    """
    files, folder = survey.store.files, new_folder(survey.sweep.name)
    # Tune copies every trial's files each period, so a larger sweep gets a longer one.
    period = min(max(10, len(survey.graph.steps) / 4), 900)
    with signals_interrupt(), scratch() as local:
        records = Mirror(local / Path(folder).name, files, folder, period / 2)
        observer.begin("Starting Ray, or joining it")
        with (
            connected(address, verbose) as on_cluster,
            Leases(files) as leases,
            environment(TUNE_SETTINGS | {SYNC_PERIOD: os.environ.get(SYNC_PERIOD, str(period))}),
        ):
            interrupt_on_signals()  # Starting Ray took SIGTERM from us.
            if on_cluster:
                check_store_is_shared(survey.store)
                nodes = cluster_nodes(survey.store, observer)
            else:
                nodes = Nodes([], survey.store, observer, on_cluster=False)
            searcher = StepSearcher(survey, leases, nodes, observer, nodes.why_none_come, nodes)
            stop_on_signals(searcher.stop)
            submission = Submission.of(survey, on_cluster, leases.run)
            with files.waiting(NO_RETRY), records:  # A wait here would hold up every trial.
                _fit(searcher, submission, records.local, callbacks, verbose)
        interrupt_on_signals()
        with files.waiting(files.retry if searcher.ended else NO_RETRY):
            saved = _save(records, observer)
        num_trials = sum(path.is_dir() for path in records.local.iterdir())
    if searcher.error:
        raise searcher.error
    complete = saved and num_trials == len(searcher.markers) == len(searcher.steps)
    return Experiment(folder, not searcher.ended, complete)


def replay(survey: Survey, observer: Observer) -> Experiment:
    """Writes Tune's records of a sweep whose steps are all finished, and starts no Ray."""
    folder, steps = new_folder(survey.sweep.name), {s.key: s for s in reversed(survey.graph.steps)}
    replays, trials = Replays(survey.store, survey.markers, observer), []
    while replays.keys:
        key, heard = replays.take(steps)
        order = Order.of(steps[key], survey.markers, cpus=1, gpus=0)
        trials.append((trial_config(steps[key], order), heard))
    with scratch() as local:
        records = Mirror(local / Path(folder).name, survey.store.files, folder, math.inf)
        write_experiment(records.local, trials, _loggers(()), trial_name)
        return Experiment(folder, interrupted=False, complete=_save(records, observer))


def _fit(
    searcher: StepSearcher,
    submission: Submission,
    folder: Path,
    callbacks: Sequence[Any],
    verbose: bool,
) -> None:
    def step(config: dict[str, Any]) -> None:
        run_step(config, submission)

    listeners = [*callbacks, *_loggers(callbacks)]
    trials = ReplayingGenerator(searcher, listeners)
    tune_config = tune.TuneConfig(
        search_alg=trials,
        scheduler=WithdrawingScheduler(trials),
        num_samples=-1,
        reuse_actors=ReuseWhileNeeded(searcher) if submission.on_cluster else True,  # type: ignore[arg-type]
        trial_name_creator=trial_name,
        trial_dirname_creator=trial_name,
    )
    run_config = tune.RunConfig(
        name=folder.name,
        storage_path=str(folder.parent),
        stop=SearcherStopper(searcher),
        callbacks=NeverPickled([TrialEvents(trials), *listeners]),
        verbose=int(verbose),
    )
    trainable = tune.with_resources(step, reserve)
    try:
        tune.Tuner(trainable, tune_config=tune_config, run_config=run_config).fit()
    except OSError as error:
        raise StoreError(
            f"Tune cannot keep its records: {error}. Check the free space and the permissions of "
            "the temporary folder, then run again."
        ) from error
    except (RayError, RuntimeError) as error:
        if not isinstance(error, RayError) and not isinstance(error.__cause__, RayError):
            raise
        raise ClusterError(
            f"Ray ended the run: {error}\nFinished steps and checkpoints are kept: run it again."
        ) from error


def _save(records: Mirror, observer: Observer) -> bool:
    try:
        records.push(lambda done, total: observer.count("Saving Tune's records", done, total))
    except StoreError as error:  # The results are in the store without them.
        observer.warn(f"Tune's records of this run are incomplete. {error}")
        return False
    return True


def _loggers(callbacks: Sequence[Any]) -> list[tune.Callback]:
    """Those that Tune would add. They are made here since they must hear the replays too."""
    if "torch" not in sys.modules:  # tensorboardX would load it for one type hint: four seconds.
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            import_module("tensorboardX")
        finally:
            del sys.modules["torch"]
    return [kind() for kind in LOGGERS if not any(isinstance(own, kind) for own in callbacks)]


def newest_grid(store: Store, sweep_name: str) -> tune.ResultGrid:
    """Of the latest run that got as far as saving its state. Ray need not be running."""
    files = store.files
    for folder in saved_runs(files, sweep_name):
        analysis = tune.ExperimentAnalysis(files.path(folder), storage_filesystem=files.fs)
        return tune.ResultGrid(analysis)
    raise InputError(f"The store {store.location} has no run of `{sweep_name}`. Run it first.")
