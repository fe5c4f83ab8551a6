"""What Tune does not let a searcher do, done through Tune's developer interfaces.

Ray documents those, but may change them in a minor version. They are checked against Ray 2.61.
"""

import pickle
import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ray import tune
from ray.exceptions import RayActorError, RayError, RayTaskError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import SearchGenerator

from tradeoff.cluster.replays import Records
from tradeoff.cluster.searcher import StepSearcher
from tradeoff.cluster.trials import StepFailed
from tradeoff.engine.execute import UnseenStore

MAX_FALSE_STARTS = 3
COLOURS = re.compile(r"\x1b\[[0-9;]*m")
NEEDED_TO_REPLAY = ("init_local_path", "update_last_result", "set_status")


class Trials(SearchGenerator):
    """Hands Tune a finished step as a trial that has ended, so that no process starts for it."""

    searcher: StepSearcher

    def __init__(self, searcher: StepSearcher, listeners: Sequence[tune.Callback]) -> None:
        super().__init__(searcher)
        self.listeners = listeners
        self.live: dict[str, Trial] = {}
        self._replayed: list[Trial] = []
        self._can_replay = all(hasattr(Trial, name) for name in NEEDED_TO_REPLAY)
        if not self._can_replay:
            searcher.observer.warn("With this version of Ray, Tune will list only the new steps.")

    def next_trial(self) -> Trial | None:
        while trial := super().next_trial():
            records = self.searcher.records.pop(trial.trial_id, None)
            if records is None:
                self.live[trial.trial_id] = trial
                break
            if self._can_replay:
                self._replay(trial, records)
                break
        return trial

    def _replay(self, trial: Trial, records: Records) -> None:
        self._replayed.append(trial)
        event: dict[str, Any] = {"iteration": 0, "trials": self._replayed, "trial": trial}
        trial.init_local_path()
        trial.set_status(Trial.RUNNING)
        for listener in self.listeners:
            listener.on_trial_start(**event)
        for number, record in enumerate(records or [{}], 1):
            result = record | _filled_in(trial, number, record.get("seconds", 0.0))
            for listener in self.listeners:
                listener.on_trial_result(**event, result=result)
            trial.update_last_result(result)
        trial.last_result["done"] = True
        for listener in self.listeners:
            listener.on_trial_complete(**event)
        trial.set_status(Trial.TERMINATED)

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles it into the store, and a logger may hold an API key."""
        return {}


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


class Withdrawals(FIFOScheduler):
    """Only a scheduler may end a trial that has not started."""

    def __init__(self, trials: Trials) -> None:
        super().__init__()
        self.trials = trials

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        withdrawn, live = self.trials.searcher.withdrawn, self.trials.live
        while withdrawn:
            if trial := live.get(withdrawn.pop()):
                trial.update_last_result(_filled_in(trial, 0, 0.0) | {"withdrawn": True})
                tune_controller.stop_trial(trial)
        return next((trial for trial in live.values() if trial.status == Trial.PENDING), None)


class WhileNeeded:
    """A value for `reuse_actors`, which Tune tests each time that a trial ends.

    A kept process saves seconds a trial. But left idle on a cluster it holds a node that should
    leave, or the very GPU that another run needs for a step that we are waiting for.
    """

    def __init__(self, searcher: StepSearcher) -> None:
        self.searcher = searcher

    def __bool__(self) -> bool:
        return self.searcher.has_heir()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return bool, ()


class Relay(tune.Callback):
    """Tells the searcher when a trial starts, and why one failed."""

    def __init__(self, trials: Trials) -> None:
        self.searcher, self.live = trials.searcher, trials.live
        self._false_starts: Counter[str] = Counter()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self.searcher.on_trial_start(trial.trial_id)

    def on_step_end(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        """Not `on_trial_error`, which Tune skips when it fails to reuse an actor."""
        for trial in [trial for trial in self.live.values() if trial.is_finished()]:
            del self.live[trial.trial_id]
            if trial.status == Trial.ERROR and trial.trial_id in self.searcher.trials:
                self._relay(trial)

    def _relay(self, trial: Trial) -> None:
        text = COLOURS.sub("", Path(trial.error_file).read_text()) if trial.error_file else ""
        error = _exception(trial)
        if isinstance(error, RayTaskError) and isinstance(error.cause, UnseenStore):
            self.searcher.stop(error.cause)  # Every other step would boot a node to learn the same.
        cause = self.cause(trial.config["key"], error, text)
        self.searcher.on_trial_end(trial.trial_id, cause, text)

    def cause(self, key: str, error: RayError | None, text: str) -> str | None:
        """The step's own error. None if it is worth another try."""
        if isinstance(error, RayTaskError) and isinstance(error.cause, StepFailed):
            return str(error.cause)
        # Tune keeps no exception for a broken runtime environment. At times these faults pass.
        if error is None or (isinstance(error, RayActorError) and error.actor_init_failed):
            self._false_starts[key] += 1
        if self._false_starts[key] >= MAX_FALSE_STARTS:
            return "its trial could not start: " + text.strip().rpartition("\n")[2]
        return None


def _exception(trial: Trial) -> RayError | None:
    """From the file that this very process has just written."""
    path = trial.pickled_error_file
    return pickle.loads(Path(path).read_bytes()) if path else None
