"""Scoring the predictions that a probe or a fine-tuning has stored.

A step stores what it predicts, and never sees a test label. Its scores are made whenever it is
read, so a copy that is found later leaves every score without any step being run again.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from safetensors.numpy import load, save_file

from tradeoff.engine.outcomes import Row
from tradeoff.evaluation.kinds import TRUTH_OF
from tradeoff.evaluation.task import Task
from tradeoff.store.markers import Marker
from tradeoff.store.store import Store

PREDICTIONS = "predictions.safetensors"
"""`predictions`, and any `confidences`, are [rows, test images then those in `validation_rows`].

For tags or a number, `predictions` has a last axis for the names.
"""
SAMPLE = "features.safetensors"
"""`features` is [n, F] for the scored images in `rows`, which are the same for every encoder."""
SCORES = (*TRUTH_OF, *(f"val_{metric}" for metric in TRUTH_OF))


def save_predictions(
    folder: Path, predicted: np.ndarray, validation_rows: np.ndarray, **more: np.ndarray
) -> None:
    if predicted.dtype.kind != "f":
        predicted = predicted.astype(np.min_scalar_type(predicted.max()))
    arrays = {
        "predictions": np.ascontiguousarray(predicted),
        "validation_rows": validation_rows,
        **more,
    }
    save_file(arrays, folder / PREDICTIONS)


def load_predictions(store: Store, marker: Marker) -> dict[str, np.ndarray]:
    return load(store.markers.read(marker, PREDICTIONS))


@dataclass(frozen=True, eq=False)
class TaskScorer:
    task: Task

    @property
    def name(self) -> str:
        return self.task.name

    def rows(self, store: Store, marker: Marker) -> list[Row]:
        arrays = load_predictions(store, marker)
        pairs = zip(store.markers.rows(marker), arrays["predictions"], strict=True)
        return [
            {"readout": None if row["evaluation"] == "finetune" else "output", **row}
            | self.task.scores(predicted, arrays["validation_rows"])
            for row, predicted in pairs
        ]

    def metrics(self, rows: list[Row]) -> Row:
        return means(rows)


def means(rows: list[Row]) -> Row:
    """Averages the rows' scores for Tune.

    The first evaluation's scores over the label draws. Budgets come ascending in the rows.
    """
    by_budget = defaultdict(list)
    for row in rows:
        if row["evaluation"] == rows[0]["evaluation"]:
            each = row["labels_per_class"]
            by_budget[f"{each}_per_class" if each else f"{row['label_fraction']:g}"].append(row)
    found: Row = {}
    for name in (name for name in SCORES if rows[0].get(name) is not None):
        scores = {budget: fmean(row[name] for row in group) for budget, group in by_budget.items()}
        found |= {name: [*scores.values()][-1], f"{name}_by_budget": scores}
    return found
