"""The `nearest` step: the images of a pool that an encoder finds nearest to a target's."""

import math

import numpy as np
from safetensors.numpy import save_file

from tradeoff.data.beton import Beton, Joined
from tradeoff.data.mixture import Mixture
from tradeoff.engine.job import Job, Outcome
from tradeoff.errors import InputError
from tradeoff.seeding import permutation
from tradeoff.study.features.run import needed
from tradeoff.study.inputs import TaskImages, open_split, open_splits
from tradeoff.study.nearest.nearness import MAX_CLUSTERED, Nearness, nearest_rows
from tradeoff.study.nearest.plan import PICKS, NearestSpec
from tradeoff.study.pretrain.subset import write_subset
from tradeoff.study.training import set_up

SHEET_IMAGES, SHEET_SIZE = 32, 64


def run(spec: NearestSpec, job: Job) -> Outcome:
    hardware, pool, target = set_up(job), open_splits(job, *spec.pool), open_split(job, spec.target)
    anchors, allowed = np.arange(len(target)), np.ones(len(pool), bool)
    for guarded in spec.guarded:
        task = TaskImages.open(job, guarded)
        allowed[task.copies_among(Mixture.whole(pool, pool.image_size))] = False
        if guarded.train.key == spec.target.key:
            anchors = task.split.rows
    dropped = np.flatnonzero(~allowed)
    if (room := len(pool) - len(dropped)) < spec.images:
        raise InputError(
            f"`nearest` asks for {spec.images:,} images, but only {room:,} are left without the "
            f"{len(dropped):,} copies of test and validation images. Lower `images`"
        )

    readout, device = spec.readout.replace(" ", "").split("+"), hardware.device
    splits = [needed(job, split, device) for split in spec.pool]
    if unknown := set(readout) - splits[0].parts.keys():
        known = ", ".join(splits[0].parts)
        raise InputError(f"`readout`: the judge has no `{min(unknown)}`. Join some of: {known}")
    sample = np.concatenate([each.read(readout, _sample(len(each), len(pool))) for each in splits])
    nearness = Nearness(needed(job, spec.target, device).read(readout, anchors).numpy(), sample)
    blocks = (
        nearness(block.numpy())
        for each in splits
        for block in each.blocks(readout, np.arange(len(each)))
    )
    picked = nearest_rows(blocks, spec.images, allowed)
    write_subset(job, pool, np.sort(picked))

    allowed[picked] = False
    groups = {"picked": picked, "left": np.flatnonzero(allowed), "dropped": dropped}
    sheet = {name: _thumbnails(pool, rows) for name, rows in groups.items()}
    save_file({"rows": picked, "target": _thumbnails(target, anchors), **sheet}, job.out / PICKS)
    counts = {"distinct_images": len(picked), "pool_images": len(pool), "dropped": len(dropped)}
    return Outcome(info=counts, metrics=counts, ran={"device": hardware.name, "precision": "fp32"})


def _sample(num_images: int, in_pool: int) -> np.ndarray:
    """Samples one split's share of the pool.

    At random: even steps could meet only one kind of a pool that takes its kinds in turn.
    """
    count = math.ceil(MAX_CLUSTERED * num_images / in_pool)
    return np.sort(permutation(num_images, 0, "pool sample")[:count])


def _thumbnails(images: Beton | Joined, rows: np.ndarray) -> np.ndarray:
    """Reads small images, evenly spaced among the rows and in their order."""
    shown = np.linspace(0, len(rows) - 1, min(SHEET_IMAGES, len(rows))).round().astype(int)
    return Mixture([(images, rows)], min(SHEET_SIZE, images.image_size)).read(shown).numpy()
