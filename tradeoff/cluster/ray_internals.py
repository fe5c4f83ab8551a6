"""Everything that leans on Ray's private parts or developer interfaces, checked against Ray 2.61.

Each does what no public call can. This file is why Ray is pinned to one minor version.
"""

import json
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.train._internal.storage import StorageContext
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.logger import JsonLoggerCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import SearchGenerator

from tradeoff.cluster.replays import Records
from tradeoff.cluster.searcher import StepSearcher

LOG_TAIL_BYTES = 2**20
# The autoscaler's status says that a launch failed. Only its log has the provider's own words.
LAUNCH_FAILURE = re.compile(
    r"(Failed to launch \d+ node\S* of type (?!.*with request id)|Ray installation failed"
    r"|ERROR autoscaler\.py:\d+ -- ).*"  # The last is an error that ends each of its rounds.
)


class ReplayingGenerator(SearchGenerator):
    """Hands Tune a finished step as a trial that has ended, so that no process starts for it."""

    searcher: StepSearcher

    def __init__(self, searcher: StepSearcher, listeners: Sequence[tune.Callback]) -> None:
        super().__init__(searcher)
        self.listeners = listeners
        self.live: dict[str, Trial] = {}
        self.controller: Any = None
        self._replayed: list[Trial] = []

    def next_trial(self) -> Trial | None:
        if trial := super().next_trial():
            if (records := self.searcher.records.pop(trial.trial_id, None)) is None:
                self.live[trial.trial_id] = trial
            else:
                self._replayed.append(trial)
                _replay(self._replayed, records, self.listeners)
        return trial

    def node_of(self, trial: Trial) -> str | None:
        """Returns the id of the node that Ray has given a trial, which Tune tells no callback."""
        actor = self.controller._trial_to_actor.get(trial)
        placed = self.controller._actor_manager._live_actors_to_ray_actors_resources.get(actor)
        if placed is None:
            return None
        table = ray.util.placement_group_table(placed[1].placement_group)
        return table["bundles_to_node_id"].get(0) or None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles it into the store, and a logger may hold an API key."""
        return {}


def write_experiment(
    folder: Path,
    finished: Iterable[tuple[dict[str, Any], Records]],
    listeners: Sequence[tune.Callback],
    name_of: Callable[[Trial], str],
) -> None:
    """Writes what Tune would for trials with these configs and reports. Tune itself needs Ray."""
    storage, trials = StorageContext(folder.parent, folder.name), list[Trial]()
    with patch.object(StorageContext, "experiment_driver_staging_path", str(folder)):
        for config, records in finished:
            trial: Any = Trial(
                "step",
                config=config,
                storage=storage,
                trial_name_creator=name_of,
                trial_dirname_creator=name_of,
                stub=True,
            )
            trial.placement_group_factory = tune.PlacementGroupFactory([{"CPU": 1}])
            trials.append(trial)
            _replay(trials, records, listeners)
        state = {"trial_data": [trial.get_json_state() for trial in trials]}
    name = TuneController.CKPT_FILE_TMPL.format(time.strftime("%Y-%m-%d_%H-%M-%S"))
    (folder / name).write_text(json.dumps(state))


def _replay(trials: list[Trial], records: Records, listeners: Sequence[tune.Callback]) -> None:
    """Takes the last of the trials through its whole life."""
    trial = trials[-1]
    event: dict[str, Any] = {"iteration": 0, "trials": trials, "trial": trial}
    trial.init_local_path()
    trial.set_status(Trial.RUNNING)
    for listener in listeners:
        listener.on_trial_start(**event)
    for number, record in enumerate(records or [{}], 1):
        result = record | _filled_in(trial, number, record.get("seconds", 0.0))
        for listener in listeners:
            listener.on_trial_result(**event, result=result)
        trial.update_last_result(result)
    trial.last_result["done"] = True
    for listener in listeners:
        listener.on_trial_complete(**event)
    trial.set_status(Trial.TERMINATED)


def _filled_in(trial: Trial, number: int, seconds: float) -> dict[str, Any]:
    """What Tune adds to a report, and its loggers read."""
    return {
        "timestamp": int(time.time()),
        "done": False,
        "training_iteration": number,
        "trial_id": trial.trial_id,
        "time_total_s": seconds,
        "config": trial.config,
    }


class WithdrawingScheduler(FIFOScheduler):
    """Ends the trials that the searcher withdraws, which only a scheduler may do.

    It also tells the searcher where waiting trials have been placed.
    """

    def __init__(self, trials: ReplayingGenerator) -> None:
        super().__init__()
        self.trials = trials

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        self.trials.controller = tune_controller._tune_controller
        for trial_id in self.trials.searcher.unplaced:
            if (trial := self.trials.live.get(trial_id)) and (node := self.trials.node_of(trial)):
                self.trials.searcher.on_trial_placed(trial_id, node)
        withdrawn, live = self.trials.searcher.withdrawn, self.trials.live
        while withdrawn:
            if trial := live.get(withdrawn.pop()):
                result = _filled_in(trial, 0, 0.0) | {"withdrawn": True}
                trial.update_last_result(result)
                for listener in self.trials.listeners:
                    if isinstance(listener, JsonLoggerCallback):  # Or reading the grid would warn.
                        listener.log_trial_result(0, trial, result)
                tune_controller.stop_trial(trial)
        return next((trial for trial in live.values() if trial.status == Trial.PENDING), None)


class ReuseWhileNeeded:
    """A value for `reuse_actors` that is true while a trial can take over the freed process.

    Tune tests it each time that a trial ends. A kept process saves seconds a trial, but left idle
    on a cluster it holds a node that should leave, or the GPU that another run needs.
    """

    def __init__(self, searcher: StepSearcher) -> None:
        self.searcher = searcher

    def __bool__(self) -> bool:
        return self.searcher.can_reuse_process()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return bool, ()


def free_resources() -> dict[str, dict[str, float]]:
    """Returns what is not reserved on each node, by its id."""
    return ray._private.state.available_resources_per_node()


def on_loopback() -> AbstractContextManager[object]:
    """Keeps a local Ray on loopback. Ray read RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER on import."""
    return patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)


def without_node_messages() -> AbstractContextManager[object]:
    """Silences the paragraph that Ray prints for each lost node, despite `log_to_driver`."""
    return patch("ray._private.worker._worker_logs_enabled", False)


def launch_failure(raylet_socket: str) -> str | None:
    """On the head: the last error that kept the autoscaler from starting a node."""
    try:
        with (Path(raylet_socket).parents[1] / "logs/monitor.log").open("rb") as log:
            log.seek(max(0, log.seek(0, 2) - LOG_TAIL_BYTES))
            found = list(LAUNCH_FAILURE.finditer(log.read().decode(errors="replace")))
    except OSError:
        return None
    return found[-1].group() if found else None


def read_raycluster(namespace: str, name: str) -> dict[str, Any]:
    """Reads a RayCluster from Kubernetes, with the pod's own rights."""
    from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

    return KubernetesHttpApiClient(namespace).get(f"rayclusters/{name}")


def autoscaler_view(raycluster: Mapping[str, Any]) -> dict[str, Any]:
    """The configuration that KubeRay's autoscaler derives from a RayCluster."""
    from ray.autoscaler._private.kuberay.autoscaling_config import (
        _derive_autoscaling_config_from_ray_cr,
    )

    return _derive_autoscaling_config_from_ray_cr(dict(raycluster))
