"""A contrastive sweep and its data, as a graph: subset, pre-train, then probe and fine-tune."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from itertools import product
from typing import Any

from tradeoff.evaluation.labels import pool_counts
from tradeoff.evaluation.settings import Budget, Finetune, even_batch, finetune_passes
from tradeoff.sweep.base import Pins
from tradeoff.sweep.contrastive.arms import Arm, outside_arm, pretrained_arm, untrained_arm
from tradeoff.sweep.contrastive.settings import LABEL_FIELDS, UNTRAINED, ContrastiveSweep
from tradeoff.sweep.contrastive.sizes import Facts, Part
from tradeoff.sweep.document import Where
from tradeoff.sweep.graph import Graph, Step
from tradeoff.sweep.reading import Point

ALL_LABELS = Budget(fraction=1.0)
PROBE_GPUS = 0.25
PROBE_FLOPS_A_LABEL = 2e7
OTHER_TASK_METRICS = {
    "accuracy": "task_accuracy",
    "val_accuracy": "task_val_accuracy",
    "accuracy_by_budget": "task_accuracy_by_budget",
}


class Study:
    """Raises InputError for whatever the data cannot meet."""

    def __init__(self, sweep: ContrastiveSweep, pins: Pins) -> None:
        self.sweep, self.pins, self._document = sweep, pins, sweep.document
        self.facts: dict[str, Facts] = {}
        self.skipped: list[str] = []
        """Budgets that one of the `others` cannot supply."""
        self.pools: dict[str, list[int]] = {}
        """By task: how many images of each class may be labelled."""
        self.budgets = {task: self._task_budgets(task) for task in sweep.tasks}

    @cached_property
    def arms(self) -> list[Arm]:
        """Pre-trained encoders in the file's order, then the untrained and the outside ones."""
        sweep, arms = self.sweep, []
        for name in sweep.mixtures:
            parts = {seed: self._parts(name, seed) for seed in sweep.seeds}
            for point, seed in product(sweep.pretrain, sweep.seeds):
                arms.append(self._checked(pretrained_arm(name, parts[seed], point, seed), name))
        starts = {(p.backbone.name, p.given.image_size): p for p in sweep.pretrain}
        arms += [untrained_arm(UNTRAINED, *pair) for pair in product(starts.values(), sweep.seeds)]
        weights = self.pins.weights
        return arms + [outside_arm(n, e, weights.get(n)) for n, e in sweep.encoders.items()]

    def graph(self) -> Graph:
        graph = Graph()
        for arm in self.arms:
            columns = {**arm.columns, "encoder": graph.add(arm.step).key}
            if any(s.classes for sources in self.sweep.mixtures.values() for s in sources):
                columns["mixture_classes"] = arm.classes
            for task in self.sweep.tasks:
                graph.add(self._probe(arm, task), columns | {"task": task})
            for point in self.sweep.finetune if arm.pretrain else ():
                tuned = columns | finetune_columns(point) | {"task": self.sweep.probe.target}
                for step in self._finetunes(arm, point):
                    graph.add(step, tuned)
        return graph

    @property
    def audit_key(self) -> str | None:
        """Names the images of every mixture and task. None until they are all prepared."""
        drawn = {(a.columns["mixture"], a.columns["seed"]): a for a in self.arms if a.pretrain}
        mixtures = [[name, arm.step.settings["sources"]] for (name, _), arm in drawn.items()]
        tasks = {task: self.facts[task].input("test") for task in self.sweep.tasks}
        return Step("audit", 1, "", {"mixtures": mixtures, "tasks": tasks}).key

    def _facts(self, name: str, where: Where) -> Facts:
        if name not in self.facts:
            self.facts[name] = Facts.of(name, self.pins, self._document, where)
        return self.facts[name]

    def _parts(self, mixture: str, seed: int) -> tuple[Part, ...]:
        where = ("mixtures", mixture)
        return tuple(
            Part.draw(source, self._facts(source.dataset, where), seed, self._document, (*where, n))
            for n, source in enumerate(self.sweep.mixtures[mixture])
        )

    def _checked(self, arm: Arm, mixture: str) -> Arm:
        assert arm.pretrain is not None
        if (batch_size := arm.pretrain.given.batch_size) > arm.images:
            raise self._document.error(
                ("pretrain", "batch_size"),
                f"{batch_size:,} is larger than the mixture `{mixture}`, which has {arm.images:,} "
                "images. Lower it, or add images",
            )
        if 0 in arm.quotas:
            problem = "a `weight` is so small that its source is never sampled. Raise it"
            raise self._document.error(("mixtures", mixture), problem)
        return arm

    def _task_budgets(self, task: str) -> list[Budget]:
        probe = self.sweep.probe
        where = ("probe", "target" if task == probe.target else "others")
        facts = self._facts(task, where)
        if not facts.test_images or sum(count > 0 for count in facts.class_counts) < 2:
            problem = f"`{task}` cannot be a task: that takes labels, and two classes or more"
            raise self._document.error(where, problem)
        pool = self.pools[task] = pool_counts(facts.class_counts, probe.validation)
        if task == probe.target:
            return [self._affordable(budget, "probe") for budget in probe.budgets]
        problems = {budget: budget.problem(pool) for budget in probe.budgets}
        self.skipped += [f"`{task}` is not probed at {b}: {p}." for b, p in problems.items() if p]
        kept = [b for b in probe.budgets if not problems[b] and b.num_labels(pool) < sum(pool)]
        return [*kept, ALL_LABELS]

    def _affordable(self, budget: Budget, section: str) -> Budget:
        target = self.sweep.probe.target
        if problem := budget.problem(self.pools[target]):
            field = "labels_per_class" if budget.per_class else "label_fractions"
            remedy = "Lower it" if budget.per_class else "Raise it, or use `labels_per_class`"
            raise self._document.error((section, field), f"for `{target}`, {problem}. {remedy}")
        return budget

    def _task(self, task: str) -> dict[str, Any]:
        """What defines a task's images and its label subsets."""
        facts, probe = self.facts[task], self.sweep.probe
        splits = {split: facts.input(split) for split in ("train", "test")}
        return splits | {"validation": probe.validation, "seed": probe.seed}

    def _probe(self, arm: Arm, task: str) -> Step:
        probe, facts = self.sweep.probe, self.facts[task]
        labels = sum(budget.num_labels(self.pools[task]) for budget in self.budgets[task])
        return Step(
            kind="probe",
            version=1,
            runner="tradeoff.steps.probe:run",
            settings={
                "encoder": arm.step,
                "task": self._task(task),
                "budgets": [
                    {"fraction": b.fraction, "per_class": b.per_class} for b in self.budgets[task]
                ],
                "label_draws": probe.label_draws,
                "evaluations": list(dict.fromkeys([probe.headline, *sorted(probe.evaluations)])),
            },
            labels={**arm.columns, "task": task},
            work=(facts.train_images + facts.test_images) * arm.forward_flops
            + labels * PROBE_FLOPS_A_LABEL,
            gpus=PROBE_GPUS,
            alike=[task, arm.columns["backbone"], arm.forward_flops, sorted(probe.evaluations)],
            metric_names={} if task == probe.target else OTHER_TASK_METRICS,
        )

    def _finetunes(self, arm: Arm, point: Point[Finetune]) -> Iterator[Step]:
        assert arm.pretrain is not None
        tune, target = point.value, self.sweep.probe.target
        training = {name: value for name, value in asdict(tune).items() if name not in LABEL_FIELDS}
        settings = {"encoder": arm.step, "task": self._task(target), **training}
        axes = {"contrastive_weight": tune.contrastive_weight, **finetune_columns(point)}
        method, original_batch = arm.pretrain.method.defaults, arm.pretrain.given.batch_size
        passes = finetune_passes(method.passes, tune.contrastive_weight)
        for budget in tune.budgets(self.sweep.probe):
            num_labels = self._affordable(budget, "finetune").num_labels(self.pools[target])
            batch_size = even_batch(num_labels, tune.batch_size)
            sized = settings | {"budget": asdict(budget)}
            if changes := method.changes_for_batch(original_batch, batch_size):
                sized["method_options"] = changes
            labels = {**arm.columns, "task": target, "labels": str(budget)}
            for draw in range(budget.num_draws(self.pools[target], tune.label_draws)):
                yield Step(
                    kind="finetune",
                    version=1,
                    runner="tradeoff.steps.finetune:run",
                    settings=sized | {"label_draw": draw},
                    labels=labels | {"label_draw": draw, **axes},
                    work=tune.epochs * num_labels * passes * arm.forward_flops,
                    gpus=1,
                    alike=[arm.step.alike, passes, batch_size],
                )


def finetune_columns(point: Point[Finetune]) -> dict[str, Any]:
    """Its axes as the results name them. Pre-training has an `epochs` too."""
    return {
        name if name == "contrastive_weight" else f"finetune_{name}": value
        for name, value in point.axes.items()
    }
