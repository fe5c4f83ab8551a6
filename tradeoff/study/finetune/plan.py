"""The `finetune` step as planning sees it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tradeoff.data.augment import Augment
from tradeoff.engine.graph import Spec, Step
from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.labels import FOLDS
from tradeoff.specs import Ref, later
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.finetune import recipes
from tradeoff.study.finetune.recipes import Fast, Schedule
from tradeoff.study.plan import Study
from tradeoff.study.sections.finetune import Finetune, finetune_columns
from tradeoff.study.sections.sweep import Sections
from tradeoff.study.tasks import Planned, TaskPlan, TaskSpec
from tradeoff.training.needs import backbone_gb, decoding_seconds
from tradeoff.training.optimizers import SGD, Optimizer

METRICS = {"accuracy": "finetune_accuracy", "val_accuracy": "finetune_val_accuracy"} | {
    "loss": "loss",
    "collapsed": "collapsed",
}


@dataclass(frozen=True)
class FinetuneSpec(Spec):
    """The whole network, trained on one of the probes' label subsets."""

    kind = "finetune"
    runner = "tradeoff.study.finetune.run:run"
    gpus = 1
    trains = True

    encoder: Ref
    task: TaskSpec
    budget: Budget
    label_draw: int
    contrastive_weight: float
    epochs: int
    batch_size: int
    learning_rate: float
    momentum: float
    weight_decay: float
    method_options: dict[str, Any] | None = later(None)
    """The method's options that must differ from pre-training's."""
    optimizer: Optimizer = later(SGD())
    augment: Augment | None = later(None)
    """None for that of the encoder's pre-training."""
    fast: Fast | None = later(None)
    is_candidate: bool = later(False)
    """Whether it may be chosen and exported. It is then validated by folds too, if the task is."""


SPECS = (FinetuneSpec,)


def after_encoder(encoder: EncoderPlan, study: Study) -> Planned:
    """Yields the fine-tunings that follow an encoder.

    Untouched weights have no method here, so they get plain fine-tuning alone.
    """
    sweep, target = study.sweep, study.tasks[0]
    is_scratch, is_outside = encoder.step.kind == "untrained", encoder.step.kind == "outside"
    if is_scratch and not any(encoder is plan for plan in study.scratch):
        return
    has_no_score = not target.spec.test and target.spec.validation == "folds"
    if sweep.finetune and has_no_score and sweep.probe.decide_by != "best":
        problem = (
            "is cross-validated only under `decide_by: best`. Set that, or give it a test split"
        )
        raise sweep.document.error(("finetune",), f"{problem} or a share in `validation`")
    plain = [each for each in sweep.finetune if not each.value.contrastive_weight]
    for combination in (plain or sweep.finetune)[:1] if is_scratch else sweep.finetune:
        tune = combination.value
        listed = tune.is_fast(sweep.probe) if tune.outside is None else tune.outside
        is_given = is_outside and (listed or "init" in encoder.columns) and combination in plain
        if is_scratch or ((encoder.setup or is_given) and tune.scratch != "only"):
            columns = finetune_columns(combination)
            for step in _finetunes(encoder, target, sweep, tune, columns):
                yield step, columns | {"task": target.name}


def _schedule(encoder: EncoderPlan, sweep: Sections, tune: Finetune, num_labels: int) -> Schedule:
    if encoder.step.kind == "untrained":
        return recipes.for_scratch(tune, num_labels)
    is_public = not encoder.setup or bool(encoder.setup.init)
    if not tune.is_fast(sweep.probe):
        return recipes.paper(is_public).overridden(tune)
    if is_public:
        return recipes.for_public_weights(encoder.backbone, num_labels).overridden(tune)
    return recipes.for_own_weights(num_labels).overridden(tune)


def _finetunes(
    encoder: EncoderPlan,
    task: TaskPlan,
    sweep: Sections,
    tune: Finetune,
    axes: Mapping[str, Any],
) -> Iterator[Step]:
    setup, init = encoder.setup, encoder.columns.get("init", "none")
    weight = tune.contrastive_weight if setup else 0.0
    method = setup.method.spec.settings if setup else None
    if weight and method and method.needs_num_images:
        problem = f"the loss of `{encoder.columns['method']}` exists only for its own mixture"
        raise sweep.document.error(("finetune", "contrastive_weight"), f"{problem}. Set it to 0")
    pretraining = next((s.given.augment for s in sweep.pretrain if s.init == init), Augment())
    views = (
        (setup.recipe(0).views or method.num_views) / method.num_views if setup and method else 1
    )
    passes = round(method.passes * views) if method and weight else 3
    sides = [encoder.image_size] * math.ceil(passes / 3)
    decoding = decoding_seconds(task.dataset.photo_size, sides)
    is_candidate = sweep.probe.decide_by == "best" or encoder.step.kind == "untrained"
    # Each fold trains on the others, which together is FOLDS - 1 more runs.
    runs = FOLDS if is_candidate and task.spec.validation == "folds" else 1
    for budget in tune.budgets(sweep.probe):
        num_labels = task.num_labels(task.affordable(budget, "finetune"))
        chosen = _schedule(encoder, sweep, tune, num_labels)
        batch_size = even_batch(num_labels, chosen.batch_size)
        changes = setup and method and method.changes_for_batch(setup.given.batch_size, batch_size)
        augment = chosen.augment if chosen.fast and not weight else None if setup else pretraining
        labels = {**encoder.columns, "task": task.name, "labels": str(budget)}
        samples, blocks = (
            runs * chosen.epochs * num_labels,
            chosen.fast and chosen.fast.train_blocks,
        )
        spared = 2 * (1 - blocks / len(encoder.backbone.blocks())) if blocks else 0
        flops = encoder.backbone.forward_flops(encoder.image_size)
        for draw in range(budget.num_draws(task.counts, tune.num_draws(sweep.probe))):
            spec = FinetuneSpec(
                *(encoder.step, task.spec, budget, draw, weight, chosen.epochs, chosen.batch_size),
                learning_rate=chosen.learning_rate,
                momentum=chosen.momentum,
                weight_decay=chosen.weight_decay,
                method_options=changes or None,
                optimizer=Optimizer.class_for(chosen.optimizer)(chosen.optimizer),
                augment=augment,
                fast=chosen.fast,
                is_candidate=is_candidate,
            )
            yield Step(
                spec,
                labels | {"label_draw": draw, "contrastive_weight": weight, **axes},
                samples * (passes - spared) * flops,
                [encoder.step.speed_depends_on or encoder.step, passes, batch_size],
                METRICS,
                gpu_gb=backbone_gb(encoder.backbone, sides, batch_size),
                decoding_seconds=samples * decoding,
                scorer=task.scorer,
            )


def even_batch(num_labels: int, at_most: int) -> int:
    """Returns the largest batch size up to `at_most` that divides the labels nearly evenly.

    Shapes are fixed, so a partial batch is dropped: at 256, half of 500 labelled images.
    """
    return max(2, num_labels // math.ceil(num_labels / at_most))
