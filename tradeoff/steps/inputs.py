"""A job's data, opened."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_prep.manifest import Split
from tradeoff.data.beton import Beton, open_beton
from tradeoff.data.mixture import Mixture
from tradeoff.evaluation.labels import LabelPool
from tradeoff.steps.job import Job


def open_split(job: Job, digest: str) -> tuple[Beton, np.ndarray | None]:
    """The beton, and the original that each image is a copy of, if the set has copies."""
    location = job.inputs[digest]
    split = Split.from_json(location["split"])
    remedy = f"Run `tradeoff prepare {location['name']}` again."
    beton = open_beton(job.cache.fetch(location["folder"], split.beton, remedy))
    groups = split.groups and job.cache.fetch(location["folder"], split.groups, remedy)
    return beton, np.load(groups, allow_pickle=False) if groups else None


@dataclass(frozen=True)
class Task:
    train: Beton
    test: Beton
    pool: LabelPool

    @classmethod
    def open(cls, job: Job, settings: Mapping[str, Any]) -> "Task":
        train, groups = open_split(job, settings["train"])
        pool = LabelPool.split(train.labels, groups, settings["validation"], settings["seed"])
        return cls(train, open_split(job, settings["test"])[0], pool)

    def scored_images(self, image_size: int) -> Mixture:
        """The test images, then the validation images."""
        parts = [(self.test, np.arange(len(self.test))), (self.train, self.pool.validation_rows)]
        return Mixture(parts, image_size)
