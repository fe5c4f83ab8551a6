"""A task as planning sees it: its split, its budgets, and the images that its scores count."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from data_prep.label_kinds import CLASSES
from data_prep.splits.copies import merged_groups
from tradeoff.config.document import Where
from tradeoff.engine.graph import Input, Step
from tradeoff.engine.sweep import Pins
from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.kinds import TRUTHS
from tradeoff.evaluation.labels import LabelSplit, Validation, held_out_counts
from tradeoff.evaluation.task import Task
from tradeoff.evaluation.ways import WAYS
from tradeoff.specs import Ref, digest_of, later
from tradeoff.study.copies import LABELLED, WITHIN
from tradeoff.study.scoring import TaskScorer
from tradeoff.study.sections.probe import Probe
from tradeoff.study.sections.sweep import Sections
from tradeoff.study.sources import DatasetInfo

FEW_COPIES = 0.02
"""Up to this share of the validation images is left out of its score, rather than drawn anew."""

Planned = Iterator[tuple[Step, Mapping[str, Any] | None]]
"""Steps, each with the columns that its rows get besides its encoder's, or None for no rows."""


@dataclass(frozen=True)
class TaskSpec:
    """What defines a task's images and its label subsets."""

    train: Ref
    test: Ref | None
    validation: Validation
    seed: int
    copies: Ref | None = later(None)
    """Training images that join an earlier one's group, since they are copies."""
    every_class: bool = later(False)
    """Whether validation takes a group of each class whose share would round to none."""


class TaskPlan:
    """A task's split, budgets and scored images.

    Raises InputError for what its data cannot meet.
    """

    def __init__(self, name: str, sweep: Sections, pins: Pins) -> None:
        probe, self.name, self._document = sweep.probe, name, sweep.document
        self.is_target = name == probe.target
        where = ("probe", "target" if self.is_target else "others")
        self.dataset = data = DatasetInfo.of(name, pins, sweep.document, where)
        self._check_kind(probe, where)
        self.metric = (
            probe.metric if probe.metric in TRUTHS[data.label_kind].metrics else Probe.metric
        )
        if sum(count > 0 for count in data.class_counts) < 1 + (data.label_kind == CLASSES):
            problem = f"`{name}` cannot be a task: that takes labels, and two classes or more"
            raise sweep.document.error(where, problem)
        if not data.test_images and not (self.is_target and probe.validation):
            remedy = "Set `validation: folds`" if self.is_target else "Prepare it with one"
            raise sweep.document.error(where, f"`{name}` has no test split. {remedy}")
        validation = probe.validation if self.is_target or probe.validation != "folds" else 0.1
        test = data.input("test") if data.test_images else None
        self.spec = TaskSpec(data.input("train"), test, validation, probe.seed)
        self.task: Task | None = None
        """None until its data set is prepared."""
        held = held_out_counts(data.class_counts, 0 if validation == "folds" else validation)
        self.counts: list[int] = (data.class_counts - held).tolist()
        """The images of each class that may be labelled."""
        self.num_validation = data.train_images if validation == "folds" else int(held.sum())
        self.validation_groups, self.has_spanning_groups = self.num_validation, False
        self.effective_validation_size: float = self.num_validation
        self.split: LabelSplit | None = None
        """None until its data set is prepared."""
        self.uncounted: Input | None = None
        """The validation images that no score counts, since they have labelled copies."""
        if name in pins.tasks:
            self._split(replace(pins.tasks[name], metric=self.metric), pins)
        self.skipped: list[str] = []
        """Why one of the `others` goes without a budget."""
        given = probe.label_fractions or probe.labels_per_class
        listed = [budget for budget in probe.budgets if given or not budget.problem(self.counts)]
        self.budgets = self._budgets(listed, probe.others_budget)

    def _check_kind(self, probe: Probe, where: Where) -> None:
        """Refuses what cannot serve its kind of label."""
        kind, error = self.dataset.label_kind, self._document.error
        has = f"`{self.name}` has labels of the kind `{kind}`"
        if not self.is_target and kind != CLASSES:
            raise error(where, f"{has}, and universality is a mean of accuracies. Remove it")
        if self.is_target and probe.metric not in (metrics := TRUTHS[kind].metrics):
            raise error(("probe", "metric"), f"{has}, so its metric is {' or '.join(metrics)}")
        for name in (name for name in probe.evaluations if not WAYS[name].probe(kind)):
            others = ", ".join(other for other, way in WAYS.items() if way.probe(kind))
            problem = f"`{name}` gives each image exactly one class, but {has}"
            raise error(("probe", "evaluations"), f"{problem}. Choose among {others}")

    def num_labels(self, budget: Budget) -> int:
        return budget.num_labels(self.counts)

    def affordable(self, budget: Budget, section: str) -> Budget:
        if problem := budget.problem(self.counts):
            problem = f"for `{self.name}`, {problem}. Raise it, or use `labels_per_class`"
            raise self._document.error((section, "label_fractions"), problem)
        return budget

    def leave_out(self, test_rows: np.ndarray) -> None:
        """Keeps these test images out of every score. Call it before `scorer` is read."""
        assert self.task is not None
        self.task = replace(self.task, test=self.task.test.without(test_rows))

    @cached_property
    def scorer(self) -> TaskScorer | None:
        return TaskScorer(self.task) if self.task else None

    def _split(self, task: Task, pins: Pins) -> None:
        """Draws the validation split so that none of its scored images has a labelled copy."""
        train, drawn_by = task.train, (self.spec.validation, self.spec.seed, True)
        split = LabelSplit.of(train.strata, train.groups, *drawn_by)
        groups = merged_groups(train.groups, pins.copies[self.name, WITHIN])
        copied = split.validation_rows[np.isin(groups[split.validation_rows], groups[split.rows])]
        spans = train.strata != train.strata[merged_groups(train.groups, train.groups)]
        self.has_spanning_groups = bool(spans.any())
        joined = len(np.unique(groups)) < len(np.unique(train.groups))
        counted = np.ones(len(groups), bool)
        if joined and not len(copied) < FEW_COPIES * len(split.validation_rows):
            rows = np.flatnonzero(groups != np.arange(len(groups)))
            pairs = {"rows": rows.tolist(), "groups": groups[rows].tolist()}
            self.spec = replace(
                self.spec, copies=Input(f"{self.name}/copies", digest_of(pairs), pairs)
            )
            split = LabelSplit.of(train.strata, groups, *drawn_by)
        elif not split.cross_validated:
            counted[copied] = False
        plain = LabelSplit.of(train.strata, split.groups, *drawn_by[:2])
        if len(plain.rows) != len(split.rows):  # Only then, so that other tasks keep their keys.
            self.spec = replace(self.spec, every_class=True)
        if not counted.all():
            listed = {"rows": np.flatnonzero(~counted).tolist()}
            self.uncounted = Input(f"{self.name}/uncounted", digest_of(listed), listed)
        self.split = split
        self.task = replace(task, train=replace(train, groups=groups, counted=counted))
        self.counts, self.num_validation = split.counts, int(counted[split.validation_rows].sum())
        held = self.task.train[split.validation_rows]
        self.validation_groups = held.num_groups
        self.effective_validation_size = held.effective_size(task.metric)
        own = pins.copies.get((self.name, LABELLED))
        if own is not None:
            self.leave_out(own[1])

    def _budgets(self, listed: list[Budget], of_universality: Budget) -> list[Budget]:
        """Lists the budgets that the task is probed at, ascending, and all the labels only once."""
        if self.is_target:
            budgets = [self.affordable(budget, "probe") for budget in listed]
            whole = [b for b in budgets if self.num_labels(b) == sum(self.counts)]
            return [budget for budget in budgets if budget not in whole[:-1]]
        if of_universality.per_class:
            return [of_universality]
        problems = {budget: budget.problem(self.counts) for budget in listed}
        self.skipped = [
            f"`{self.name}` is not probed at {b}: {p}." for b, p in problems.items() if p
        ]
        fewest = min(count for count in self.counts if count)
        kept = [
            b for b, problem in problems.items() if not problem and (b.per_class or 0) <= fewest
        ]
        return [*(b for b in kept if self.num_labels(b) < sum(self.counts)), of_universality]
