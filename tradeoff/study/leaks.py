"""The test images that a mixture holds copies of. They are left out of every encoder's score."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from data_prep.catalog import KNOWN
from tradeoff.data.order import source_rows
from tradeoff.engine.sweep import Pins
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.sources import DrawnSource
from tradeoff.study.tasks import TaskPlan

LEAK_HEADER = ["mixture", "task", "exact copies", "near copies", "test images"]


@dataclass(frozen=True)
class Leak:
    """How many of a task's test images a mixture holds, under any of the sweep's seeds."""

    mixture: str
    task: str
    overlap: int
    """With the same pixels."""
    near_copies: int
    """Only as a re-encoded or resized copy."""
    num_test: int


def leave_out_leaks(
    tasks: Sequence[TaskPlan], plans: Sequence[EncoderPlan], found: Collection[str], pins: Pins
) -> list[Leak]:
    """Tells each task its leaked images, and counts them for the data that is prepared.

    The mixtures that a search has `found` are passed over: its union holds all their images.
    """
    drawn: dict[str, dict[object, DrawnSource]] = defaultdict(dict)
    for plan in (plan for plan in plans if plan.columns["mixture"] not in found):
        drawn[plan.columns["mixture"]] |= {(each.source, each.seed): each for each in plan.sources}
    leaks = []
    for mixture, sources in drawn.items():
        for task in (task for task in tasks if task.task and task.spec.test):
            pairs = [_copies(task, source, pins) for source in sources.values()]
            for source, (rows, _) in zip(sources.values(), pairs, strict=True):
                # A known set keeps its official split against its own training images.
                if len(rows) and not (source.dataset.name == task.name and task.name in KNOWN):
                    task.leave_out(rows)
            rows, exact = np.concatenate(pairs, axis=1)
            same = len(np.unique(rows[exact == 1]))
            near = len(np.unique(rows)) - same
            leaks.append(Leak(mixture, task.name, same, near, task.dataset.test_images))
    return leaks


def _copies(task: TaskPlan, drawn: DrawnSource, pins: Pins) -> np.ndarray:
    """The rows `test index` and `exact`, for the copies among the images that it draws."""
    source = drawn.source
    pairs = pins.copies.get((task.name, source.dataset), np.zeros((3, 0), int))
    if source.nearest:  # Its picks are not known yet, but it drops the copies for these two tasks.
        return pairs[1:, : 0 if task.is_target or task.name == source.nearest else None]
    if not pairs.size or (source.classes and drawn.dataset.original is not drawn.dataset):
        return pairs[1:]
    labels = pins.labels[source.dataset]
    rows = source_rows(labels, source.classes, source.images, source.fraction, drawn.seed)
    return pairs[1:, np.isin(pairs[0], rows)]


def leak_warnings(tasks: Sequence[TaskPlan]) -> Iterator[str]:
    for plan in tasks:
        if plan.task and (left_out := plan.dataset.test_images - len(plan.task.test)):
            yield (
                f"{left_out:,} of the {plan.dataset.test_images:,} test images of `{plan.name}` "
                "have copies among the images that are trained on, so no score counts them."
            )
