"""The `finetune` step as planning sees it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tradeoff.data.augment import Augment
from tradeoff.engine.graph import Spec, Step
from tradeoff.evaluation.budget import Budget
from tradeoff.specs import Ref, later
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.plan import Study
from tradeoff.study.sections.finetune import Finetune, finetune_columns
from tradeoff.study.sections.sweep import Sections
from tradeoff.study.tasks import Planned, TaskPlan, TaskSpec
from tradeoff.training.needs import backbone_gb, decoding_seconds
from tradeoff.training.optimizers import SGD, Optimizer

FINETUNE_RATES = {"sgd": 0.06, "adamw": 1e-4}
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
    """For an encoder that has no pre-training here to take it from."""


SPECS = (FinetuneSpec,)


def after_encoder(encoder: EncoderPlan, study: Study) -> Planned:
    """Untouched weights have no method here, so they get plain fine-tuning alone."""
    sweep, tasks = study.sweep, study.tasks
    is_outside = encoder.step.kind == "outside"
    is_initial = is_outside and "init" in encoder.columns
    if sweep.finetune and not tasks[0].spec.test and tasks[0].spec.validation == "folds":
        problem = "is not cross-validated, so it needs a test split, or a share in `validation`"
        raise sweep.document.error(("finetune",), problem)
    for combination in sweep.finetune:
        tune = combination.value
        plain = not tune.contrastive_weight and (is_initial or (is_outside and tune.outside))
        if encoder.setup or plain:
            columns = finetune_columns(combination)
            for step in _finetunes(encoder, tasks[0], sweep, tune, columns):
                yield step, columns | {"task": tasks[0].name}


def _finetunes(
    encoder: EncoderPlan,
    task: TaskPlan,
    sweep: Sections,
    tune: Finetune,
    axes: Mapping[str, Any],
) -> Iterator[Step]:
    setup, weight, init = (
        encoder.setup,
        tune.contrastive_weight,
        encoder.columns.get("init", "none"),
    )
    method = setup.method.spec.settings if setup else None
    if weight and method and method.needs_num_images:
        problem = f"the loss of `{encoder.columns['method']}` exists only for its own mixture"
        raise sweep.document.error(("finetune", "contrastive_weight"), f"{problem}. Set it to 0")
    # SGD at a rate for small ResNets wrecks public weights.
    optimizer = tune.optimizer or ("sgd" if setup and init == "none" else "adamw")
    augment = next((s.given.augment for s in sweep.pretrain if s.init == init), Augment())
    views = (
        (setup.recipe(0).views or method.num_views) / method.num_views if setup and method else 1
    )
    passes = round(method.passes * views) if method and weight else 3
    sides = [encoder.image_size] * math.ceil(passes / 3)
    decoding = decoding_seconds(task.dataset.photo_size, sides)
    for budget in tune.budgets(sweep.probe):
        num_labels = task.num_labels(task.affordable(budget, "finetune"))
        batch_size = even_batch(num_labels, tune.batch_size)
        changes = setup and method and method.changes_for_batch(setup.given.batch_size, batch_size)
        labels = {**encoder.columns, "task": task.name, "labels": str(budget)}
        for draw in range(budget.num_draws(task.counts, tune.label_draws)):
            spec = FinetuneSpec(
                *(encoder.step, task.spec, budget, draw, weight, tune.epochs, tune.batch_size),
                learning_rate=tune.learning_rate or FINETUNE_RATES[optimizer],
                momentum=tune.momentum,
                weight_decay=tune.weight_decay,
                method_options=changes or None,
                optimizer=Optimizer.class_for(optimizer)(optimizer),
                augment=None if setup else augment,
            )
            yield Step(
                spec,
                labels | {"label_draw": draw, "contrastive_weight": weight, **axes},
                tune.epochs * num_labels * passes * encoder.forward_flops,
                [encoder.step.speed_depends_on or encoder.step, passes, batch_size],
                METRICS,
                gpu_gb=backbone_gb(encoder.backbone, sides, batch_size),
                decoding_seconds=tune.epochs * num_labels * decoding,
                scorer=task.scorer,
            )


def even_batch(num_labels: int, at_most: int) -> int:
    """Shapes are fixed, so a partial batch is dropped: at 256, half of 500 labelled images."""
    return max(2, num_labels // math.ceil(num_labels / at_most))
