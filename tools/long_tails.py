"""Whether self-training does harm where the unlabeled images' classes differ 30 to 1.

    python -m tools.long_tails STORE OUT

It uses the features that `tools.scoreboard` left in STORE, and writes OUT/long-tails.csv.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import tradeoff
from tools.scoreboard import sweep_of
from tools.study_data import some_features, stored_features
from tradeoff.engine.survey import Survey
from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.fit import fit
from tradeoff.evaluation.frozen import Frozen
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.store.store import Store
from tradeoff.study.probe.run import candidate

SETS, ENCODERS = ("eurosat", "coffee", "cifar10-sample", "gtsrb"), ("dinov2", "resnet18")
RATIO, LABELS_A_CLASS, DRAWS = 30, 5, 20


def long_tailed(labels: np.ndarray, draw: int) -> np.ndarray:
    """Rows with each class's labels, and a pool that thins out over the classes in random order."""
    random = np.random.default_rng(draw)
    classes = random.permutation(labels.max() + 1)
    each = [random.permutation(np.flatnonzero(labels == n)) for n in classes]
    thinning = RATIO ** -np.linspace(0, 1, len(each))
    largest = min((np.array([len(rows) for rows in each]) - LABELS_A_CLASS) / thinning)
    counts = LABELS_A_CLASS + (largest * thinning).round().astype(int)
    return np.concatenate([rows[:count] for rows, count in zip(each, counts, strict=True)])


def measure(name: str, store: Store) -> Iterator[dict[str, Any]]:
    survey = Survey.take(tradeoff.load_sweep(sweep_of(name)), store)
    task, stored = survey.pins.tasks[name], {e: stored_features(survey, e) for e in ENCODERS}
    for draw in range(DRAWS):
        train = long_tailed(task.train.labels, draw)
        rows = {"train": train, "test": np.arange(len(task.test.labels))}
        features = {split: some_features(stored, ENCODERS, split, rows[split]) for split in rows}
        truth = Classes.of(task.train.labels[train])
        split = LabelSplit.of(truth.strata, None, 0, draw)
        frozen = Frozen(features, truth, split.rows, torch.device("cpu"))
        row = {"set": name, "draw": draw, "images": len(train)}
        for way in ("tuned", "self_trained"):
            fitted = fit(candidate(frozen, way), split, Budget(per_class=LABELS_A_CLASS), 0)
            row[way] = task.test.score(fitted.answers.predicted, task.metric)
        yield row


def main(store: str, out: str) -> None:
    table = pd.DataFrame([row for name in SETS for row in measure(name, Store(store))])
    table.round(4).to_csv(Path(out, "long-tails.csv"), index=False)
    table["gain"] = table.self_trained - table.tuned
    print(table.groupby("set")[["tuned", "self_trained", "gain"]].agg(["mean", "min"]).round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
