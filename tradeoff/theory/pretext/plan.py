"""A sweep over pretext learning with downstream data: Algorithm 2 beside Algorithm 1."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from itertools import product
from typing import Any

from tradeoff.config.document import Document
from tradeoff.engine.graph import Graph, Spec, Step
from tradeoff.engine.sweep import NOTHING_ENDED, Ended, Pins, Sweep
from tradeoff.theory.grids import read_grids, read_labels, varying
from tradeoff.theory.pretext.problem import Data, Model

DATA_COLUMNS = tuple(field.name for field in fields(Data))
MODEL_COLUMNS = tuple(field.name for field in fields(Model))
MAX_LABELS = 100_000


@dataclass(frozen=True)
class Algorithm1Spec(Spec):
    """One algorithm and seed, at every number of labels."""

    kind = "algorithm_1"
    runner = "tradeoff.theory.pretext.run:algorithm_1"

    data: Data
    labels: tuple[int, ...]
    seed: int


@dataclass(frozen=True)
class Algorithm2Spec(Algorithm1Spec):
    kind = "algorithm_2"
    runner = "tradeoff.theory.pretext.run:algorithm_2"

    model: Model


@dataclass(frozen=True, kw_only=True)
class PretextSweep(Sweep):
    kind = "pretext"
    findings = "tradeoff.theory.pretext.report:findings"
    keys = ("data", "model", "labels")
    step_kinds = (Algorithm1Spec, Algorithm2Spec)
    result_columns = (
        *("algorithm", *DATA_COLUMNS, *MODEL_COLUMNS, "seed", "num_labels"),
        *("mse", "c1_leak", "c2_gap", "loss", "c1_leak_optimum", "c2_gap_optimum", "loss_optimum"),
        *("leaks_answer", "mse_rotated_control", "heavy_tail", "diverged"),
    )

    data: tuple[Data, ...]
    models: tuple[Model, ...]
    labels: tuple[int, ...]

    @classmethod
    def read_own(cls, document: Document, raw: Mapping[str, Any]) -> dict[str, Any]:
        data = read_grids(document, Data, raw.get("data"), "data")
        models = read_grids(document, Model, raw.get("model"), "model", Model.completed)
        d_f, d_x = max(model.d_f for model in models), min(each.d_x for each in data)
        if d_f > d_x:
            raise document.error(("model", "d_f"), f"{d_f} exceeds `data.d_x`, {d_x}. Lower it")
        most = min(MAX_LABELS, *(each.max_samples for each in data))
        labels = read_labels(document, raw.get("labels"), 2, most)
        return {"data": data, "models": models, "labels": labels}

    def max_steps(self) -> int:
        return len(self.data) * len(self.seeds) * (1 + len(self.models))

    def expand(self, pins: Pins, ended: Ended = NOTHING_ENDED) -> Graph:
        graph = Graph()
        shown = {"d_f", "penalty", "init", "seed"}
        for grid in (self.data, self.models):
            shown.update(varying([asdict(values) for values in grid]))
        for data, model, seed in product(self.data, (None, *self.models), self.seeds):
            columns = {
                "algorithm": 2 if model else 1,
                **asdict(data),
                **(asdict(model) if model else {}),
                "seed": seed,
                "leaks_answer": bool(model and model.init == "identity" and not data.rotate),
            }
            labels = {name: value for name, value in columns.items() if name in shown}
            if columns["leaks_answer"]:
                labels["leaks_answer"] = True
            graph.add(self._step(data, model, seed, labels), columns)
        return graph

    def _step(self, data: Data, model: Model | None, seed: int, labels: Mapping[str, Any]) -> Step:
        work = 2.0 * data.pretext_samples * (data.d_x + data.d_z) ** 2
        if model is None:
            return Step(Algorithm1Spec(data, self.labels, seed), labels, work)
        rows = sum((model.batch_size or data.d_x) + count / 2 for count in self.labels)
        work += 4.0 * (model.steps or 0) * rows * data.d_x * (model.hidden + model.d_f)
        return Step(Algorithm2Spec(data, self.labels, seed, model), labels, work)
