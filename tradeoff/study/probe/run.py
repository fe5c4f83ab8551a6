"""The `probe` step: one encoder on one task, for every budget and label draw."""

from collections.abc import Iterator
from itertools import product
from typing import get_args

import numpy as np
import torch
from safetensors.numpy import save_file

from tradeoff.data.mixture import Mixture
from tradeoff.engine.job import Job, Outcome
from tradeoff.engine.outcomes import Row
from tradeoff.evaluation.features import Features, extract
from tradeoff.evaluation.probes import Answers, Prober
from tradeoff.evaluation.task import Metric, Truth
from tradeoff.models.encoder import Encoder
from tradeoff.models.readouts import Reader, plan_readouts
from tradeoff.seeding import permutation
from tradeoff.study.features.run import BLOCK, needed
from tradeoff.study.inputs import TaskImages, open_encoder
from tradeoff.study.probe.plan import SCALED_BY, ProbeSpec
from tradeoff.study.scoring import SAMPLE, means, save_predictions
from tradeoff.study.training import set_up

SAMPLE_SIZE = 2000


def run(spec: ProbeSpec, job: Job) -> Outcome:
    hardware, task = set_up(job), TaskImages.open(job, spec.task)
    columns, device = job.parent(spec.encoder).info["columns"], hardware.device
    ran, metrics = (
        {"device": hardware.name, "precision": "fp32"},
        {"collapsed": columns["collapsed"]},
    )
    if spec.validation_only:
        metrics |= _validate(spec, open_encoder(job, spec.encoder), task, device)
        return Outcome(metrics=metrics, ran=ran)
    train = needed(job, spec.task.train, device)
    test = needed(job, spec.task.test, device) if spec.task.test else None
    rows, answers = zip(*_fits(spec, Prober(train, test, task.split, device)), strict=True)
    more = {}
    if "tuned" in spec.evaluations:
        more["confidences"] = np.array([each.confidences for each in answers], np.float16)
    elif job.parent(spec.encoder).kind != "baseline":
        shown = test or train
        sample = np.sort(permutation(len(shown), 0, "feature sample")[:SAMPLE_SIZE])
        arrays = {"features": shown.read(["output"], sample).numpy(), "rows": sample}
        save_file(arrays, job.out / SAMPLE)
    predicted = np.array([each.predicted for each in answers])
    save_predictions(job.out, predicted, task.split.validation_rows, **more)
    return Outcome([row | columns for row in rows], metrics=metrics, ran=ran)


def _fits(spec: ProbeSpec, prober: Prober) -> Iterator[tuple[Row, Answers]]:
    for budget in spec.budgets:
        draws = range(budget.num_draws(prober.split.counts, spec.label_draws))
        for draw, evaluation in product(draws, spec.evaluations):
            answers = prober.answer(evaluation, budget, draw)
            described = prober.split.describe(budget, draw)
            yield {"evaluation": evaluation, **described, **answers.columns}, answers


def _validate(spec: ProbeSpec, encoder: Encoder, task: TaskImages, device: torch.device) -> Row:
    """The features of a whole task would cost a search several times what its short runs do."""
    split, draws = task.split, list(product(spec.budgets, range(spec.label_draws)))
    unlabeled = split.rows[permutation(len(split.rows), 0, "scaling")[:SCALED_BY]]
    labelled = [fold.draw(*draw) for fold in (split, *split.folds()) for draw in draws]
    read = np.unique(np.concatenate([split.validation_rows, unlabeled, *labelled]))
    parts, readouts = plan_readouts(encoder, spec.extra_width)
    reader = Reader(encoder, list(parts))
    values = np.zeros((len(task.train), sum(parts.values())), np.float32)  # Unread rows are free.
    for rows in np.split(read, range(BLOCK, len(read), BLOCK)):
        chunks = Mixture([(task.train, rows)], encoder.image_size).chunks()
        values[rows] = extract(reader, chunks, encoder.mean, encoder.std, device).cpu().numpy()
    features = Features(values, parts, readouts)
    prober = Prober(features, None, split, device, np.intersect1d(read, split.rows))
    truth = Truth.of(split.labels[split.validation_rows])
    return means(
        [
            row | {f"val_{name}": truth.score(answers.predicted, name) for name in get_args(Metric)}
            for row, answers in _fits(spec, prober)
        ]
    )
