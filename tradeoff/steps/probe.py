"""The `probe` step: one encoder on one task, with its features extracted once."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from tradeoff.data.mixture import Mixture
from tradeoff.evaluation.features import extract
from tradeoff.evaluation.probes import Prober
from tradeoff.evaluation.scores import score
from tradeoff.evaluation.settings import Budget
from tradeoff.seeding import permutation
from tradeoff.steps import compute
from tradeoff.steps.encoders import open_backbone
from tradeoff.steps.inputs import Task
from tradeoff.steps.job import Job, Outcome
from tradeoff.sweep.contrastive.outputs import PREDICTIONS, SAMPLE

SAMPLE_SIZE = 2000


def run(job: Job) -> Outcome:
    settings, hardware = job.settings, compute.set_up(job)
    info, task = job.parents[settings["encoder"]].info, Task.open(job, settings["task"])
    backbone, card = open_backbone(job, settings["encoder"]), info["card"]
    train, test = (
        extract(
            backbone,
            Mixture.whole(beton, card["image_size"]).chunks(),
            card["mean"],
            card["std"],
            hardware.device,
        )
        for beton in (task.train, task.test)
    )
    budgets = [Budget(**budget) for budget in settings["budgets"]]
    prober = Prober(train, test, task.pool)
    fits = list(prober.run(settings["evaluations"], budgets, settings["label_draws"]))
    rows = [
        fit | score(predicted, task.test.labels, task.pool) | info["columns"]
        for fit, predicted in fits
    ]

    sample = np.sort(permutation(len(test), 0, "feature sample")[:SAMPLE_SIZE])
    save_file({"features": test[sample].cpu().numpy(), "rows": sample}, job.out / SAMPLE)
    save_predictions(job, task, [predicted for _, predicted in fits])
    ran = {"device": hardware.name, "precision": "fp32"}
    return Outcome(rows, metrics=_means(rows, settings["evaluations"][0]), ran=ran)


def save_predictions(job: Job, task: Task, predictions: list[np.ndarray]) -> None:
    stacked = np.stack(predictions)
    arrays = {
        "predictions": stacked.astype(np.min_scalar_type(stacked.max())),
        "validation_rows": task.pool.validation_rows,
    }
    save_file(arrays, job.out / PREDICTIONS)


def _means(rows: list[dict[str, Any]], evaluation: str) -> dict[str, Any]:
    """Over the label draws. The rows come with their budgets ascending."""
    by_budget = defaultdict(list)
    for row in rows:
        if row["evaluation"] == evaluation:
            each = row["labels_per_class"]
            by_budget[f"{each}_per_class" if each else f"{row['label_fraction']:g}"].append(row)
    largest = [*by_budget.values()][-1]
    means: dict[str, Any] = {
        name: fmean(row[name] for row in largest)
        for name in ("accuracy", "val_accuracy")
        if largest[0][name] is not None
    }
    each_budget = {name: fmean(r["accuracy"] for r in group) for name, group in by_budget.items()}
    return means | {"accuracy_by_budget": each_budget}
