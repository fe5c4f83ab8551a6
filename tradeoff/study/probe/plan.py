"""The tasks that encoders are scored on, and the kinds of step that score them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tradeoff.config.reading import Combination
from tradeoff.data.augment import Augment
from tradeoff.engine.graph import Spec, Step
from tradeoff.engine.sweep import Pins
from tradeoff.evaluation.budget import Budget, Evaluation, Finetune, even_batch
from tradeoff.evaluation.labels import LabelPool, pool_counts
from tradeoff.specs import Ref, later
from tradeoff.study.pretrain.plan import EncoderPlan
from tradeoff.study.pretrain.sources import DatasetInfo
from tradeoff.study.sections import ContrastiveSettings
from tradeoff.training.optimizers import SGD, Optimizer

PREDICTIONS = "predictions.safetensors"
"""`predictions` is [the step's rows, test images then those in `validation_rows`]."""
SAMPLE = "features.safetensors"
"""`features` is [n, F] for the test images in `rows`, which are the same for every encoder."""

ALL_LABELS = Budget(fraction=1.0)
SCALED_BY = 1000
"""The unlabeled images that a probe of validation only adds, to scale the features by."""
PROBE_FLOPS_A_LABEL = 2e7
FINETUNE_RATES = {"sgd": 0.06, "adamw": 1e-4}
SCORES = "accuracy", "val_accuracy", "accuracy_by_budget", "val_accuracy_by_budget"
Planned = Iterator[tuple[Step, Mapping[str, Any] | None]]
"""Steps, each with the columns that its rows get besides its encoder's, or None for no rows."""


@dataclass(frozen=True)
class TaskSpec:
    """What defines a task's images and its label subsets."""

    train: Ref
    test: Ref
    validation: float
    seed: int


class TaskPlan:
    """A task as planning sees it. Raises InputError for what its data cannot meet."""

    def __init__(self, name: str, sweep: ContrastiveSettings, pins: Pins) -> None:
        probe, self.name, self._document = sweep.probe, name, sweep.document
        self.is_target = name == probe.target
        where = ("probe", "target" if self.is_target else "others")
        self.dataset = data = DatasetInfo.of(name, pins, sweep.document, where)
        if not data.test_images or sum(count > 0 for count in data.class_counts) < 2:
            problem = f"`{name}` cannot be a task: that takes labels, and two classes or more"
            raise sweep.document.error(where, problem)
        self.spec = TaskSpec(data.input("train"), data.input("test"), probe.validation, probe.seed)
        self.pool = pool_counts(data.class_counts, probe.validation)
        """How many images of each class may be labelled."""
        if name in pins.groups:  # Validation takes whole groups.
            self.pool = LabelPool.split(*pins.groups[name], probe.validation, probe.seed).counts
        self.skipped: list[str] = []
        """Why one of the `others` goes without a budget."""
        if self.is_target:
            self.budgets = [self.affordable(budget, "probe") for budget in probe.budgets]
        else:
            problems = {budget: self._problem(budget) for budget in probe.budgets}
            self.skipped = [
                f"`{name}` is not probed at {b}: {p}." for b, p in problems.items() if p
            ]
            kept = [budget for budget, problem in problems.items() if not problem]
            self.budgets = [*(b for b in kept if self.num_labels(b) < sum(self.pool)), ALL_LABELS]

    @property
    def num_validation(self) -> int:
        return self.dataset.train_images - sum(self.pool)

    def num_labels(self, budget: Budget) -> int:
        return budget.num_labels(self.pool)

    def affordable(self, budget: Budget, section: str) -> Budget:
        if problem := self._problem(budget):
            field = "labels_per_class" if budget.per_class else "label_fractions"
            remedy = "Lower it" if budget.per_class else "Raise it, or use `labels_per_class`"
            raise self._document.error((section, field), f"for `{self.name}`, {problem}. {remedy}")
        return budget

    def _problem(self, budget: Budget) -> str | None:
        problem = budget.problem(self.pool)
        left, had = min(p for p in zip(self.pool, self.dataset.class_counts, strict=False) if p[0])
        if problem and budget.per_class and had > left:
            return f"{problem}, since `probe.validation` holds out {had - left} of its {had}"
        return problem


@dataclass(frozen=True)
class ProbeSpec(Spec):
    """Classifiers on one encoder's frozen features, for every budget and draw of one task."""

    kind = "probe"
    runner = "tradeoff.study.probe.run:run"
    gpus = 0.25

    encoder: Ref
    task: TaskSpec
    budgets: tuple[Budget, ...]
    label_draws: int
    evaluations: tuple[Evaluation, ...]
    """The headline first."""
    validation_only: bool = later(False)
    """It then reads no test image, and of the others only what it needs. It leaves no rows."""


def _metric_names(prefix: str) -> dict[str, str]:
    """Tune's best result must be the probe of a full run on the target."""
    return {name: prefix + name for name in SCORES} | {"collapsed": "collapsed"} if prefix else {}


def probes(
    encoder: EncoderPlan,
    tasks: Sequence[TaskPlan],
    sweep: ContrastiveSettings,
    validation_only: bool = False,
) -> Planned:
    probe, flops = sweep.probe, encoder.forward_flops
    evaluations = tuple(dict.fromkeys([probe.headline, *sorted(probe.evaluations)]))
    evaluations = evaluations[:1] if validation_only else evaluations
    for task in tasks:
        labels = sum(map(task.num_labels, task.budgets))
        images = task.dataset.train_images + task.dataset.test_images
        if validation_only:
            needed = task.num_validation + SCALED_BY + probe.label_draws * labels
            images = min(task.dataset.train_images, needed)
        fits = tuple(task.budgets), probe.label_draws, evaluations
        step = Step(
            ProbeSpec(encoder.step, task.spec, *fits, validation_only),
            {**encoder.columns, "task": task.name},
            images * flops + labels * PROBE_FLOPS_A_LABEL,
            [task.name, encoder.columns["backbone"], flops, sorted(evaluations)],
            _metric_names("short_" * validation_only + "task_" * (not task.is_target)),
        )
        yield step, {"task": task.name}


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


def finetunes(
    encoder: EncoderPlan, tasks: Sequence[TaskPlan], sweep: ContrastiveSettings
) -> Planned:
    """Untouched weights have no method here, so they get plain fine-tuning alone."""
    is_outside = encoder.step.kind == "outside"
    is_initial = is_outside and "init" in encoder.columns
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
    sweep: ContrastiveSettings,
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
    for budget in tune.budgets(sweep.probe):
        num_labels = task.num_labels(task.affordable(budget, "finetune"))
        batch_size = even_batch(num_labels, tune.batch_size)
        changes = setup and method and method.changes_for_batch(setup.given.batch_size, batch_size)
        labels = {**encoder.columns, "task": task.name, "labels": str(budget)}
        for draw in range(budget.num_draws(task.pool, tune.label_draws)):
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
            )


def finetune_columns(combination: Combination[Finetune]) -> dict[str, Any]:
    """Its axes as the results name them. Pre-training has an `epochs` too."""
    return {
        name if name == "contrastive_weight" else f"finetune_{name}": value
        for name, value in combination.axes.items()
    }
