"""The Tune callback that tells the searcher when a trial starts, and why one failed."""

import pickle
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ray import tune
from ray.exceptions import RayActorError, RayError, RayTaskError
from ray.tune.experiment import Trial

from tradeoff.cluster.ray_internals import ReplayingGenerator
from tradeoff.cluster.trials import StepFailed
from tradeoff.engine.execute import UnseenStore

MAX_FALSE_STARTS = 3
COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class TrialEvents(tune.Callback):
    def __init__(self, trials: ReplayingGenerator) -> None:
        self.searcher, self.live = trials.searcher, trials.live
        self._node_of = trials.node_of
        self._false_starts: Counter[str] = Counter()
        self._store_was_seen = False

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self.searcher.on_trial_start(trial.trial_id, self._node_of(trial))

    def on_trial_result(self, *_: Any, **__: Any) -> None:
        self._store_was_seen = True

    def on_step_end(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        """Not `on_trial_error`, which Tune skips when it fails to reuse an actor."""
        for trial in [trial for trial in self.live.values() if trial.is_finished()]:
            del self.live[trial.trial_id]
            if trial.status == Trial.ERROR and trial.trial_id in self.searcher.trials:
                self._relay(trial)

    def _relay(self, trial: Trial) -> None:
        text = COLOURS.sub("", Path(trial.error_file).read_text()) if trial.error_file else ""
        error = _exception(trial)
        cause = self.cause(trial.config["key"], error, text)
        if isinstance(error, RayTaskError) and isinstance(error.cause, UnseenStore):
            if self._store_was_seen:
                cause = str(error.cause)
            else:  # Every other step would boot a node to learn the same.
                self.searcher.stop(error.cause)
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
