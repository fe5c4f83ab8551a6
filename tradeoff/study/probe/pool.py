"""The `pool` step: the unlabeled images from which a fit may learn."""

import numpy as np
from safetensors.numpy import load_file, save_file

from tradeoff.data.mixture import Mixture
from tradeoff.engine.job import Job, Outcome
from tradeoff.specs import Ref
from tradeoff.study.features.plan import sampled_rows
from tradeoff.study.inputs import TaskImages, open_split
from tradeoff.study.probe.plan import PoolSpec

POOL = "pool.safetensors"
"""`rows` are those of the unlabeled split."""


def run(spec: PoolSpec, job: Job) -> Outcome:
    rows, sample_size = usable_rows(spec, job)
    save_file({"rows": rows}, job.out / POOL)
    return Outcome(metrics={"pool_images": len(rows), "dropped": sample_size - len(rows)})


def usable_rows(spec: PoolSpec, job: Job) -> tuple[np.ndarray, int]:
    """Returns the rows of the sample that copy no scored image, and the sample's size."""
    task, images = TaskImages.open(job, spec.task), open_split(job, spec.images)
    sample = sampled_rows(len(images), spec.sample)
    copies = task.copies_among(Mixture([(images, sample)], images.image_size))
    return np.delete(sample, copies), len(sample)


def read_pool(job: Job, pool: Ref) -> tuple[str, np.ndarray]:
    """Returns the digest of the unlabeled split, and the rows of it that may be read."""
    marker = job.parent(pool)
    return marker.settings["images"], load_file(job.file(marker, POOL))["rows"]
