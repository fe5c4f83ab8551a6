"""The `finetune` step: the whole network trained on one of the probes' label subsets."""

from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.torch
import torch

from tradeoff.data.mixture import Mixture
from tradeoff.engine.job import Job, Outcome
from tradeoff.evaluation.finetune import FineTune, NetworkModel
from tradeoff.evaluation.fit import Candidate, Model, fit
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.models.build import build_method, seeded
from tradeoff.models.classifier import Classifier, Member
from tradeoff.models.encoder import Encoder
from tradeoff.models.method import Method
from tradeoff.models.readouts import OUTPUT
from tradeoff.seeding import mix
from tradeoff.specs import from_json
from tradeoff.study.finetune.plan import METRICS, FinetuneSpec, even_batch
from tradeoff.study.importing import make_importable
from tradeoff.study.inputs import TaskImages, open_encoder
from tradeoff.study.pretrain.plan import METHOD_STATE, PretrainSpec
from tradeoff.study.scoring import save_predictions
from tradeoff.study.training import Training, set_up
from tradeoff.training.hardware import Hardware
from tradeoff.training.recipe import Recipe
from tradeoff.training.step import views_of

LATE_METRICS = METRICS["accuracy"], METRICS["val_accuracy"]


def run(spec: FinetuneSpec, job: Job) -> Outcome:
    task, parent = TaskImages.open(job, spec.task), job.parent(spec.encoder)
    split, candidate = task.split, FineTuning(spec, job, task, set_up(job))
    if split.cross_validated:  # It would take six trainings.
        split = replace(split, validation_rows=split.validation_rows[:0])
    fitted = fit(candidate, split, spec.budget, spec.label_draw)
    predicted = fitted.answers.predicted
    save_predictions(job.out, predicted[None], split.validation_rows)
    row = {"evaluation": "finetune", "contrastive_weight": spec.contrastive_weight}
    row |= fitted.columns | parent.info["columns"]
    row["collapsed"] = parent.info["columns"]["collapsed"] or bool(
        np.all(predicted == predicted[0])
    )
    metrics = {"loss": candidate.last_loss, "collapsed": row["collapsed"]}
    return Outcome([row], metrics=metrics, ran=candidate.ran)


class FineTuning(Candidate):
    """An encoder whose whole network is trained on the labels."""

    def __init__(self, spec: FinetuneSpec, job: Job, task: TaskImages, hardware: Hardware) -> None:
        self.spec, self.job, self.task, self.hardware = spec, job, task, hardware
        self.truth, self.num_test = task.truth, len(task.test or ())
        self.last_loss, self.ran = 0.0, dict[str, Any]()

    def train(self, rows: np.ndarray, split: LabelSplit) -> Model:
        spec, job, images, truth = self.spec, self.job, self.task.train, self.truth
        encoder, parent = open_encoder(job, spec.encoder), job.parent(spec.encoder)
        before = from_json(PretrainSpec, parent.settings) if parent.kind == "pretrain" else None
        recipe = _recipe(spec, before and before.recipe, encoder.image_size, len(rows))
        method = Method(encoder.backbone, encoder.num_features)
        if before:
            method = _restored(spec, before, job, encoder)
        with seeded(recipe.seed, "classifier"):
            task = torch.from_numpy(truth.targets(rows)), truth.num_outputs, truth.loss
            tuned = FineTune(method, *task, spec.contrastive_weight)

        regulariser = before.method.settings if before and spec.contrastive_weight else None
        small = regulariser and regulariser.small_crops(recipe.side)
        progress, self.ran = Training(
            tuned,
            recipe,
            views=views_of(recipe, tuned.num_views, small, encoder.mean, encoder.std),
            mixture=Mixture([(images, rows)], recipe.feed_size(images.image_size)),
            flops_an_image=recipe.flops_an_image(encoder.card.backbone, regulariser),
            extra_columns=dict.fromkeys(LATE_METRICS),  # progress.csv takes its first columns.
        ).run(job, self.hardware)
        self.last_loss = progress.history[-1]["loss"]

        layer = tuned.cpu().classifier.state_dict()
        network = Classifier([Member(encoder, [OUTPUT])], layer)
        splits = {"train": images, "test": self.task.test or images}
        return NetworkModel(network, splits, self.hardware.device, truth, truth.prior_offset(rows))


def _recipe(spec: FinetuneSpec, before: Recipe | None, size: int, num_labels: int) -> Recipe:
    """Pre-training's augmentation, on views of the size at which the network is scored."""
    augment = before.augment if before else spec.augment
    assert augment is not None
    return Recipe(
        *(even_batch(num_labels, spec.batch_size), size, spec.learning_rate),
        warmup=0.0,
        momentum=spec.momentum,
        weight_decay=spec.weight_decay,
        augment=augment,
        seed=mix(before.seed if before else 0, "finetune", spec.label_draw),
        epochs=spec.epochs,
        optimizer=spec.optimizer,
        views=before.views if before else None,
        crop_from=before.crop_from if before else "stored",
    )


def _restored(spec: FinetuneSpec, before: PretrainSpec, job: Job, encoder: Encoder) -> Method:
    """The method as pre-training left it, with its heads, momentum encoder and queue."""
    parent, options = job.parent(spec.encoder), before.method.options | (spec.method_options or {})
    make_importable(job, before.method.name, before.method.code)
    num_images = parent.info["columns"]["mixture_images"]
    changed = replace(before.method, options=options)
    method = build_method(changed, encoder.backbone, before.recipe, num_images)
    method.load_state_dict(safetensors.torch.load_file(job.file(parent, METHOD_STATE)))
    return method
