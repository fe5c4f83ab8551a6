"""How well an export's stated score holds, when its labels were picked by `suggest`.

    python -m tools.stated_scores STORE OUT

It follows the tutorial's path on the features that `tools.scoreboard` left in STORE: pick some
images of a pool, cross-validate every candidate on their labels, choose, and state a score. The
true score is that of the chosen model on the test split. It writes OUT/stated-scores.csv.
"""

import sys
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import tradeoff
from tools.scoreboard import sweep_of
from tools.study_data import BySplit, some_features, stored_features
from tradeoff.engine.survey import Survey
from tradeoff.evaluation.budget import ALL_LABELS
from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.fit import fit
from tradeoff.evaluation.frozen import Frozen
from tradeoff.evaluation.herding import herd
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.task import Task
from tradeoff.report.choice import Candidate
from tradeoff.report.decision import SampleSizes, decide
from tradeoff.report.scores import Scores
from tradeoff.seeding import permutation
from tradeoff.store.store import Store
from tradeoff.study.evidence.candidates import PREFERRED
from tradeoff.study.probe.run import candidate

SETS, METRIC = ("eurosat", "coffee", "cifar10-sample", "flowers"), "balanced_accuracy"
ENCODERS = ("dinov2",), ("resnet18",), ("dinov2", "resnet18")
POOL, PICKS, TESTED = 280, (40, 40, 80), 800
RUNS = range(100, 151)
"""Their seeds, on each set. The estimate was designed on others."""


def one_run(task: Task, stored: dict[str, BySplit], run: int) -> dict[str, Any]:
    pool = permutation(len(task.train.labels), run, "pool")[:POOL]
    picker = stored["resnet18"]["train"]
    values = picker.read(picker.readouts[0], pool).numpy()
    picked = pool[herd(values, values[:0], PICKS[run % len(PICKS)])]
    tested = np.sort(permutation(len(task.test.labels), 0, "tested")[:TESTED])
    rows = {"train": picked, "unlabeled": np.setdiff1d(pool, picked), "test": tested}
    truth = Classes.of(task.train.labels[picked])
    split = LabelSplit.of(truth.strata, None, "folds", 0)
    held, everyone, true_scores = truth[split.validation_rows], [], {}
    for encoders, way in product(ENCODERS, PREFERRED[:2]):
        features = {
            name: some_features(stored, encoders, name, each) for name, each in rows.items()
        }
        pool_rows = np.arange(len(rows["unlabeled"]))
        frozen = Frozen(features, truth, split.rows, torch.device("cpu"), (), pool_rows)
        fitted = fit(candidate(frozen, way), split, ALL_LABELS, 0)
        on_test, on_held = np.split(fitted.answers.predicted, [len(tested)])
        runs, flags = np.full((1, 1), held.score(on_held, METRIC)), np.zeros(1, bool)
        influence = {task.name: held.influence(on_held[None], METRIC)}
        scores, name = (
            Scores(runs, runs, flags, flags, influence, False, influence),
            f"{'+'.join(encoders)} {way}",
        )
        preference, typicality = (
            (-PREFERRED.index(way), len(encoders)),
            fitted.columns["typicality"],
        )
        everyone.append(
            Candidate(name, name, False, scores, preference=preference, typicality=typicality)
        )
        true_scores[name] = task.test[tested].score(on_test, METRIC)
    sizes = SampleSizes(len(held), len(held), 0, 0, METRIC, (held.effective_size(METRIC), 0))
    decision = decide(len(picked), everyone, sizes)
    assert decision.choice and decision.stated
    found = {"set": task.name, "run": run, "labels": len(picked), "choice": decision.choice.name}
    found |= {"best_plain": max(each.scores.mean for each in everyone)}
    return found | decision.stated._asdict() | {"true": true_scores[decision.choice.name]}


def main(store: str, out: str) -> None:
    torch.set_num_threads(1)
    surveys = [Survey.take(tradeoff.load_sweep(sweep_of(name)), Store(store)) for name in SETS]
    rows = []
    for run, (name, survey) in product(RUNS, zip(SETS, surveys, strict=True)):
        stored = {encoder: stored_features(survey, encoder) for encoder in ENCODERS[-1]}
        rows.append(one_run(survey.pins.tasks[name], stored, run))
        pd.DataFrame(rows).round(4).to_csv(Path(out, "stated-scores.csv"), index=False)
    table = pd.DataFrame(rows)
    table["holds"], table["too_high"] = (
        table.true.between(table.low, table.high),
        table.score - table.true,
    )
    print(
        table.groupby("set")[["best_plain", "score", "true", "too_high", "holds"]].mean().round(3)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
