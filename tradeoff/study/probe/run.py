"""The `probe` step: one encoder on one task. It does only the fits that no earlier probe did."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from tradeoff.data.mixture import Mixture
from tradeoff.engine.job import Job, Outcome
from tradeoff.errors import StoreError
from tradeoff.evaluation.features import extract
from tradeoff.evaluation.labels import LabelPool
from tradeoff.evaluation.probes import Prober, describe_labels, score
from tradeoff.models.encoder import Encoder
from tradeoff.seeding import permutation
from tradeoff.specs import digest_of, to_json
from tradeoff.store.markers import choose
from tradeoff.study.inputs import Task, features_of, open_encoder
from tradeoff.study.probe.plan import PREDICTIONS, SAMPLE, SCALED_BY, ProbeSpec
from tradeoff.study.training import set_up

SAMPLE_SIZE = 2000
Row = dict[str, Any]
Fit = tuple[Row, np.ndarray]
"""A row of results, and the predictions that it scores."""


def run(spec: ProbeSpec, job: Job) -> Outcome:
    hardware, task = set_up(job), Task.open(job, spec.task)
    columns = job.parent(spec.encoder).info["columns"]
    ran = {"device": hardware.name, "precision": "fp32"}
    if spec.validation_only:
        metrics = _validate(spec, open_encoder(job, spec.encoder), task, hardware.device)
        return Outcome(metrics=metrics | {"collapsed": columns["collapsed"]}, ran=ran)
    earlier = _earlier_fits(spec, job)
    test = features_of(job, spec.encoder, spec.task.test, hardware.device)

    @cache
    def prober() -> Prober:
        train = features_of(job, spec.encoder, spec.task.train, hardware.device)
        return Prober(train, test, task.pool)

    fits: list[Fit] = []
    for row, labelled in _wanted(spec, task.pool):
        if _identity(row) in earlier:
            fits.append(earlier[_identity(row)])
            continue
        predicted, details = prober().predict(row["evaluation"], labelled)
        scores = score(predicted, task.test.labels, task.pool)
        fits.append((row | details | scores | columns, predicted))

    sample = np.sort(permutation(len(test), 0, "feature sample")[:SAMPLE_SIZE])
    save_file({"features": test[sample].cpu().numpy(), "rows": sample}, job.out / SAMPLE)
    save_predictions(job, task, [predicted for _, predicted in fits])
    rows = [row for row, _ in fits]
    metrics = _means(rows, spec.evaluations[0]) | {"collapsed": columns["collapsed"]}
    reused = sum(_identity(row) in earlier for row in rows)
    return Outcome(rows, metrics=metrics, ran=ran | {"reused_fits": reused})


def _wanted(spec: ProbeSpec, pool: LabelPool) -> Iterator[tuple[Row, np.ndarray]]:
    """Each fit: the start of its row of results, and the images whose labels it gets."""
    for budget in spec.budgets:
        draws = range(budget.num_draws(pool.counts, spec.label_draws))
        for draw, evaluation in product(draws, spec.evaluations):
            row = {"evaluation": evaluation, **describe_labels(budget, draw, pool)}
            yield row, pool.draw(budget, draw)


def _validate(spec: ProbeSpec, encoder: Encoder, task: Task, device: torch.device) -> Row:
    """The features of a whole task would cost a search several times what its short runs do."""
    pool, wanted = task.pool, list(_wanted(spec, task.pool))
    unlabeled = pool.rows[permutation(len(pool.rows), 0, "scaling")[:SCALED_BY]]
    needed = np.unique(np.concatenate([pool.validation_rows, unlabeled, *(r for _, r in wanted)]))
    chunks = Mixture([(task.train, needed)], encoder.image_size).chunks()
    features = extract(encoder, chunks, encoder.mean, encoder.std, device)
    prober = Prober(features, features[:0], pool.within(needed))
    for row, labelled in wanted:
        predicted, _ = prober.predict(row["evaluation"], np.searchsorted(needed, labelled))
        row["val_accuracy"] = float(np.mean(predicted == pool.labels[pool.validation_rows]))
    return _means([row for row, _ in wanted], spec.evaluations[0])


def save_predictions(job: Job, task: Task, predictions: list[np.ndarray]) -> None:
    stacked = np.stack(predictions)
    arrays = {
        "predictions": stacked.astype(np.min_scalar_type(stacked.max())),
        "validation_rows": task.pool.validation_rows,
    }
    save_file(arrays, job.out / PREDICTIONS)


def _identity(row: Row) -> tuple[Any, ...]:
    return row["evaluation"], row["label_fraction"], row["labels_per_class"], row["label_draw"]


def _earlier_fits(spec: ProbeSpec, job: Job) -> dict[tuple[Any, ...], Fit]:
    """Those of the finished probes of this encoder and task, which all sign in one folder."""
    store, encoder = job.store, job.parent(spec.encoder)
    folder = f"probes/{digest_of([spec.version, encoder.key, to_json(spec.task)])}"
    fits: dict[tuple[Any, ...], Fit] = {}
    for key in store.files.names(folder):
        with suppress(StoreError):  # A damaged probe's fits are done again.
            if marker := choose(store.markers.of(key), {encoder.key: encoder.digest}):
                predictions = load_file(job.file(marker, PREDICTIONS))["predictions"]
                pairs = zip(store.markers.rows(marker), predictions, strict=True)
                fits |= {_identity(row): (row, predicted) for row, predicted in pairs}
    store.files.write(f"{folder}/{job.key}", b"")
    return fits


def _means(rows: list[Row], evaluation: str) -> dict[str, Any]:
    """Over the label draws. The rows come with their budgets ascending."""
    by_budget = defaultdict(list)
    for row in rows:
        if row["evaluation"] == evaluation:
            each = row["labels_per_class"]
            by_budget[f"{each}_per_class" if each else f"{row['label_fraction']:g}"].append(row)
    means: dict[str, Any] = {}
    for name in ("accuracy", "val_accuracy"):
        if rows[0].get(name) is not None:
            each = {
                budget: fmean(row[name] for row in group) for budget, group in by_budget.items()
            }
            means |= {name: [*each.values()][-1], f"{name}_by_budget": each}
    return means
