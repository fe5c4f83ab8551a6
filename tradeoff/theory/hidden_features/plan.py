"""A sweep over the hidden-feature model: solve it, learn on it, then probe both answers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Annotated, Any

from tradeoff.config.document import Document
from tradeoff.config.reading import read
from tradeoff.engine.graph import Graph, Spec, Step
from tradeoff.engine.sweep import NOTHING_ENDED, Ended, Pins, Sweep
from tradeoff.fields import Limits
from tradeoff.specs import Ref
from tradeoff.theory.grids import read_grids, read_labels, varying
from tradeoff.theory.hidden_features.model import Model, Training

RUNNERS = "tradeoff.theory.hidden_features.run"
MODEL_COLUMNS = (
    *("task_features", "shared_features", "tasks", "weights"),
    *("shared_variance", "private_variance", "spurious_features"),
)
TRAINING_COLUMNS = ("steps", "batch_size", "learning_rate")
Draws = Annotated[int, Limits(ge=1, le=100_000)]


@dataclass(frozen=True)
class OptimumSpec(Spec):
    kind = "optimum"
    runner = f"{RUNNERS}:optimum"

    model: Model

    def to_json(self, by: Any = "key") -> dict[str, Any]:
        """The optimum ignores the spurious features, so their number stays out of its key."""
        found = super().to_json(by)
        del found["model"]["spurious_features"]
        return found


@dataclass(frozen=True)
class LearnSpec(Spec):
    kind = "learn"
    runner = f"{RUNNERS}:learn"

    model: Model
    training: Training
    seed: int


@dataclass(frozen=True)
class DownstreamSpec(Spec):
    kind = "downstream"
    runner = f"{RUNNERS}:downstream"

    model: Model
    optimum: Ref
    learned: Ref
    seed: int
    labels: tuple[int, ...]
    draws: int


@dataclass(frozen=True, kw_only=True)
class HiddenFeaturesSweep(Sweep):
    kind = "hidden_features"
    findings = "tradeoff.theory.hidden_features.report:findings"
    keys = ("model", "training", "labels", "draws")
    step_kinds = (OptimumSpec, LearnSpec, DownstreamSpec)
    result_columns = (
        *(*MODEL_COLUMNS, *TRAINING_COLUMNS, "seed", "num_labels"),
        *("alpha", "beta", "betas", "loss", "loss_one_beta"),
        *("alpha_learned", "beta_learned", "spurious_learned", "eigenvalue_error"),
        *("rademacher", "rademacher_formula", "mse", "rademacher_learned", "mse_learned"),
        *("rademacher_shared", "rademacher_formula_shared", "mse_shared"),
        *("rademacher_private", "rademacher_formula_private", "mse_private"),
    )
    rivals = (("tasks", "weights"),)

    models: tuple[Model, ...]
    trainings: tuple[Training, ...]
    labels: tuple[int, ...]
    draws: int

    @classmethod
    def read_own(cls, document: Document, raw: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "models": read_grids(document, Model, raw.get("model"), "model", _resolved),
            "trainings": read_grids(document, Training, raw.get("training"), "training"),
            "labels": read_labels(document, raw.get("labels"), 1, 10**9),
            "draws": read(document, Draws, raw.get("draws", "1000"), ("draws",)),
        }

    def max_steps(self) -> int:
        return len(self.models) * (1 + 2 * len(self.trainings) * len(self.seeds))

    def expand(self, pins: Pins, ended: Ended = NOTHING_ENDED) -> Graph:
        graph = Graph()
        of_model = ["tasks", *varying([_columns(model) for model in self.models])]
        of_training = varying([asdict(training) for training in self.trainings])
        for model, training, seed in product(self.models, self.trainings, self.seeds):
            columns = _columns(model) | asdict(training) | {"seed": seed}
            optimum = Step(OptimumSpec(model), {name: columns[name] for name in of_model})
            labels = {name: columns[name] for name in (*of_model, *of_training, "seed")}
            learned = _learn(model, training, seed, labels)
            graph.add(self._downstream(model, optimum, learned, seed), columns)
        return graph

    def _downstream(self, model: Model, optimum: Step, learned: Step, seed: int) -> Step:
        spec = DownstreamSpec(model, optimum, learned, seed, self.labels, self.draws)
        work = 20.0 * len(self.labels) * self.draws * model.task_features**3
        return Step(spec, learned.labels, work)


def _resolved(model: Model) -> Model:
    """One spelling for each model, so that equal models have equal keys."""
    even = len(set(model.shares)) == 1
    return replace(model, tasks=len(model.shares), weights=None if even else model.shares)


def _columns(model: Model) -> dict[str, Any]:
    weights = ":".join(f"{share:.12g}" for share in model.weights or ()) or "even"
    return asdict(model) | {"weights": weights}


def _learn(model: Model, training: Training, seed: int, labels: Mapping[str, Any]) -> Step:
    work = 12.0 * training.steps * training.batch_size * model.num_features**2
    return Step(LearnSpec(model, training, seed), labels, work)
