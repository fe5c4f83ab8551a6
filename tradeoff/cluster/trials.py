"""What Tune runs for each step, and what it reserves for it."""

import json
import re
import traceback
from typing import Any

from ray import tune

from tradeoff.cluster.resources import OUT_OF_MEMORY
from tradeoff.engine.execute import Order, Submission, UnseenStore, execute
from tradeoff.errors import DivergedError, InputError, StoreError
from tradeoff.store.checkpoints import Paused
from tradeoff.store.credentials import redact


class StepFailed(Exception):
    """The step itself raised, so running it again now would only fail again."""


def run_step(config: dict[str, Any], submission: Submission) -> None:
    try:
        execute(Order(**json.loads(config["order"])), submission, tune.report)
    except Paused:
        return
    except UnseenStore:
        raise
    except Exception as error:
        explained = isinstance(error, DivergedError | InputError | StoreError)
        cause = str(error) if explained else f"{type(error).__name__}: {error}"
        if re.search("CUDA.* out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED", cause):
            cause = OUT_OF_MEMORY
        trace = traceback.format_exc()  # Tune copies it into the store.
        raise StepFailed(redact(cause)) from (error if redact(trace) == trace else None)


def reserve(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    order = json.loads(config["order"])
    bundle = {"CPU": order["cpus"], "GPU": order["gpus"]}
    return tune.PlacementGroupFactory([{name: n for name, n in bundle.items() if n}])


def trial_name(trial: Any) -> str:
    return f"{trial.config['kind']}-{trial.config['key'][:8]}-{trial.trial_id}"
