"""What Tune runs for each step, what it reserves for it, and how an error gets back."""

import json
import re
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from tradeoff.cluster.searcher import StepSearcher
from tradeoff.errors import DivergedError, InputError, StoreError
from tradeoff.steps.execute import Order, Submission, execute, unseen_store

HEAD = "node:__internal_head__"
TUNE_CANNOT_SEE_STORE = "Unable to set up cluster storage"
COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class StepFailed(Exception):
    """The step itself raised, so running it again now would only fail again."""


def run_step(config: dict[str, Any], submission: Submission) -> None:
    try:
        execute(Order(**json.loads(config["order"])), submission, tune.report)
    except (DivergedError, InputError, StoreError) as error:
        raise StepFailed(str(error)) from error
    except Exception as error:
        raise StepFailed(f"{type(error).__name__}: {error}") from error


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

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        text = COLOURS.sub("", Path(trial.error_file).read_text()) if trial.error_file else ""
        _, raised, cause = text.rpartition(f"{StepFailed.__name__}: ")
        if TUNE_CANNOT_SEE_STORE in text:
            raised = cause = unseen_store("A worker", self.searcher.store.location)
        self.searcher.on_trial_error(trial.trial_id, cause.strip() if raised else None, text)
