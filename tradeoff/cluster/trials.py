"""What Tune runs for each step, what it reserves for it, and how an error gets back."""

import json
import re
import traceback
from collections import Counter
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from tradeoff.cluster.searcher import StepSearcher
from tradeoff.errors import DivergedError, InputError, StoreError
from tradeoff.steps.execute import CANNOT_SEE, Order, Submission, execute
from tradeoff.store.credentials import redact

HEAD = "node:__internal_head__"
# Ray reports these as a dead actor. They are mostly a broken image, and at times a passing fault.
CANNOT_START = ("an error raised in its creation task", "Failed to set up runtime environment")
MAX_FALSE_STARTS = 3
COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class StepFailed(Exception):
    """The step itself raised, so running it again now would only fail again."""


def run_step(config: dict[str, Any], submission: Submission) -> None:
    try:
        execute(Order(**json.loads(config["order"])), submission, tune.report)
    except Exception as error:
        explained = isinstance(error, DivergedError | InputError | StoreError)
        cause = str(error) if explained else f"{type(error).__name__}: {error}"
        trace = traceback.format_exc()  # Tune copies it into the store.
        raise StepFailed(redact(cause)) from (error if redact(trace) == trace else None)


def reserve(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """A replay asks only for a sliver of the head, which no autoscaler can add a node for."""
    order = Order(**json.loads(config["order"]))
    bundle = {HEAD: 0.001} if order.replay else {"CPU": order.cpus, "GPU": order.gpus}
    return tune.PlacementGroupFactory([{name: n for name, n in bundle.items() if n}])


def trial_name(trial: Trial) -> str:
    return f"{trial.config['kind']}-{trial.config['key'][:8]}-{trial.trial_id}"


class ErrorRelay(tune.Callback):
    """Hands a failed trial's error to the searcher."""

    def __init__(self, searcher: StepSearcher) -> None:
        self.searcher = searcher
        self._false_starts: Counter[str] = Counter()

    def on_step_end(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        """Not `on_trial_error`, which Tune skips when it fails to reuse an actor."""
        for trial in trials:
            if trial.status == Trial.ERROR and trial.trial_id in self.searcher.trials:
                self._relay(trial)

    def _relay(self, trial: Trial) -> None:
        text = COLOURS.sub("", Path(trial.error_file).read_text()) if trial.error_file else ""
        cause = self.cause(trial.config["key"], text)
        if cause and CANNOT_SEE in cause:  # Every other step would boot a node to learn the same.
            self.searcher.stop(InputError(cause))
        else:
            self.searcher.on_trial_end(trial.trial_id, cause, text)

    def cause(self, key: str, text: str) -> str | None:
        """The step's own error in a trial's error file. None if it is worth another try."""
        _, raised, cause = text.rpartition(f"{StepFailed.__name__}: ")
        if raised:
            return cause.strip()
        self._false_starts[key] += any(sign in text for sign in CANNOT_START)
        if self._false_starts[key] >= MAX_FALSE_STARTS:
            return "its trial could not start: " + text.strip().rpartition("\n")[2]
        return None
