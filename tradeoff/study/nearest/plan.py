"""The kind of step that picks the images of a pool that lie nearest to a target's."""

from collections.abc import Sequence
from dataclasses import dataclass

from tradeoff.engine.graph import Spec, Step
from tradeoff.specs import Ref, later
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.features.plan import extra_width, features
from tradeoff.study.sources import DatasetInfo, DrawnSource
from tradeoff.study.tasks import TaskPlan, TaskSpec

PICKS = "picks.safetensors"
"""`rows` are the pool's picked images, nearest first. Each of SHEET is uint8 [n, S, S, 3]."""
FLOPS_AN_IMAGE = 1e7
SHEET = ("target", "picked", "left", "dropped")


@dataclass(frozen=True)
class NearestSpec(Spec):
    """Picks a pool's images that are nearest to a target's. Its result is a compact beton."""

    kind = "nearest"
    runner = "tradeoff.study.nearest.run:run"
    gpus = 0.25
    version = 2

    encoder: Ref
    """The judge of what is near."""
    pool: tuple[Ref, ...]
    """A training split, and any unlabeled one."""
    target: Ref
    """A training split."""
    guarded: tuple[TaskSpec, ...]
    """The tasks whose test and validation images must neither attract a pick nor be picked."""
    images: int
    readout: str = later("output")


SPECS = (NearestSpec,)


def picking(
    drawn: DrawnSource, target: DatasetInfo, judge: EncoderPlan, tasks: Sequence[TaskPlan]
) -> Step:
    """Returns the step that picks a source's nearest images.

    A judge with no seed gives the same step under every seed.
    """
    pool, whole = drawn.dataset.original, drawn.dataset.whole()
    spec = NearestSpec(
        judge.step,
        tuple(split for split in (whole.data, whole.unlabeled) if split),
        target.input("train"),
        tuple(task.spec for task in tasks if task.is_target or task.name == target.name),
        drawn.distinct,
        drawn.source.readout,
    )
    labels = {"dataset": pool.name, "images": drawn.distinct, "nearest": target.name}
    labels |= {"by": judge.columns["mixture"], "seed": judge.columns["seed"]}
    seen = pool.train_images + pool.unlabeled_images + target.train_images
    splits = [(pool, "train"), (target, "train"), *[(pool, "unlabeled")] * bool(whole.unlabeled)]
    width = extra_width(seen) if spec.readout != "output" else 0
    needs = tuple(features(judge, dataset, split, width) for dataset, split in splits)
    return Step(spec, labels, seen * FLOPS_AN_IMAGE, judge.backbone.label, needs=needs)
