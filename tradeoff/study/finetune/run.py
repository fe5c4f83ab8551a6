"""The `finetune` step: the whole network trained on one of the probes' label subsets."""

from dataclasses import replace

import safetensors.torch
import torch

from tradeoff.data.mixture import Mixture
from tradeoff.engine.job import Job, Outcome
from tradeoff.evaluation.features import extract
from tradeoff.evaluation.finetune import FineTune
from tradeoff.models.build import build_method, seeded
from tradeoff.models.encoder import Encoder
from tradeoff.models.method import Method
from tradeoff.seeding import mix
from tradeoff.specs import from_json
from tradeoff.study.finetune.plan import METRICS, FinetuneSpec, even_batch
from tradeoff.study.importing import make_importable
from tradeoff.study.inputs import TaskImages, open_encoder
from tradeoff.study.pretrain.plan import METHOD_STATE, PretrainSpec
from tradeoff.study.scoring import save_predictions
from tradeoff.study.training import Training, set_up
from tradeoff.training.recipe import Recipe
from tradeoff.training.step import views_of

LATE_METRICS = METRICS["accuracy"], METRICS["val_accuracy"]


def run(spec: FinetuneSpec, job: Job) -> Outcome:
    hardware, parent = set_up(job), job.parent(spec.encoder)
    encoder, task = open_encoder(job, spec.encoder), TaskImages.open(job, spec.task)
    labelled = task.split.draw(spec.budget, spec.label_draw)
    before = from_json(PretrainSpec, parent.settings) if parent.kind == "pretrain" else None
    recipe = _recipe(spec, before and before.recipe, encoder.image_size, len(labelled))
    method = Method(encoder.backbone, encoder.num_features)
    if before:
        method = _restored(spec, before, job, encoder)
    with seeded(recipe.seed, "classifier"):
        labels = torch.from_numpy(task.train.labels[labelled])
        model = FineTune(method, labels, int(task.train.labels.max()) + 1, spec.contrastive_weight)

    regulariser = before.method.settings if before and spec.contrastive_weight else None
    small, backbone = regulariser and regulariser.small_crops(recipe.side), encoder.card.backbone
    progress, ran = Training(
        model,
        recipe,
        views=views_of(recipe, model.num_views, small, encoder.mean, encoder.std),
        mixture=Mixture([(task.train, labelled)], recipe.feed_size(task.train.image_size)),
        flops_an_image=recipe.flops_an_image(backbone, regulariser),
        extra_columns=dict.fromkeys(LATE_METRICS),  # progress.csv takes its first columns.
    ).run(job, hardware)

    held = task.split.validation_rows[: 0 if task.split.cross_validated else None]
    chunks = task.scored(held, recipe.image_size).chunks()
    logits = extract(model.network(), chunks, encoder.mean, encoder.std, hardware.device)
    predicted = logits.argmax(dim=1).cpu().numpy()
    save_predictions(job.out, predicted[None], held)
    row = {"evaluation": "finetune", "contrastive_weight": spec.contrastive_weight}
    row |= task.split.describe(spec.budget, spec.label_draw) | parent.info["columns"]
    row["collapsed"] = parent.info["columns"]["collapsed"] or len(set(predicted)) == 1
    metrics = {"loss": progress.history[-1]["loss"], "collapsed": row["collapsed"]}
    return Outcome([row], metrics=metrics, ran=ran)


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
