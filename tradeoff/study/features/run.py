"""Running the `features` step, and reading what it has left."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from data_prep.temporary import scratch
from tradeoff.data.mixture import Mixture
from tradeoff.engine.graph import Step
from tradeoff.engine.job import Job, Outcome
from tradeoff.errors import StoreError
from tradeoff.evaluation.features import Features, extract
from tradeoff.models.readouts import Reader, plan_readouts
from tradeoff.specs import Ref, Stored, from_json
from tradeoff.store.markers import choose
from tradeoff.study.features.plan import FeaturesSpec
from tradeoff.study.inputs import open_encoder, open_split
from tradeoff.study.training import set_up

FEATURES = "features.npy"
"""float32 [images, features]. The marker's `parts` gives the columns of each part."""
BLOCK = 4096


def run(spec: FeaturesSpec, job: Job) -> Outcome:
    hardware = set_up(job)
    layout = _write(spec, job, job.out / FEATURES, hardware.device)
    return Outcome(info=layout, ran={"device": hardware.name, "precision": "fp32"})


def needed(job: Job, images: Ref, device: torch.device) -> Features:
    """The features of a split, of those that the job's step `needs`."""
    specs = (from_json(FeaturesSpec, raw) for raw in job.needs.values())
    return features_of(job, next(spec for spec in specs if spec.images.key == images.key), device)


def features_of(job: Job, spec: FeaturesSpec, device: torch.device) -> Features:
    """Mapped from the disk. They may have been deleted, and are then made again for this job."""
    if stored := _stored(job, spec):
        return stored
    with scratch() as folder:
        layout = _write(spec, job, folder / FEATURES, device)
        return Features(np.load(folder / FEATURES, mmap_mode="r"), **layout)


def _stored(job: Job, spec: FeaturesSpec) -> Features | None:
    encoder = job.parent(spec.encoder)
    with suppress(StoreError, FileNotFoundError):
        attempts = job.store.markers.of(Step(spec).key)
        if marker := choose(attempts, {encoder.key: encoder.digest}):
            return Features(np.load(job.file(marker, FEATURES), mmap_mode="r"), **marker.info)
    return None


def _write(spec: FeaturesSpec, job: Job, path: Path, device: torch.device) -> dict[str, Any]:
    """A block at a time, so that a split of any size fits in memory. Returns their layout."""
    encoder, images = open_encoder(job, spec.encoder), open_split(job, spec.images)
    parts, readouts = plan_readouts(encoder, spec.extra_width)
    reader, width = Reader(encoder, list(parts)), sum(parts.values())
    earlier = list(_before_relabelling(spec, job))
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(images), width)}
        np.lib.format.write_array_header_1_0(file, header)
        for rows in np.split(np.arange(len(images)), range(BLOCK, len(images), BLOCK)):
            values, new = np.empty((len(rows), width), np.float32), np.ones(len(rows), bool)
            for features, places in earlier:
                known = places[rows] >= 0
                values[known], new[known] = features.values[places[rows][known]], False
            if new.any():
                chunks = Mixture([(images, rows[new])], encoder.image_size).chunks()
                values[new] = extract(reader, chunks, encoder.mean, encoder.std, device).cpu()
            file.write(values.data)
    return {"parts": parts, "readouts": readouts}


def _before_relabelling(spec: FeaturesSpec, job: Job) -> Iterator[tuple[Features, np.ndarray]]:
    """Features of the same images under other labels, with each image's row there, or -1."""
    datasets, location = job.store.datasets, job.location(spec.images)
    versions = datasets.versions(location["name"])
    own = next((found for found in versions if found.folder == location["folder"]), None)
    if not own or not own.same_images_as or own.manifest.splits["train"].digest != spec.images.key:
        return
    wanted = datasets.rows_in_earliest(own, "train")
    for other in versions:
        same = (other.same_images_as or other).folder == own.same_images_as.folder
        for name in other.manifest.splits.keys() - {"test"} if same else ():
            images = Stored(other.manifest.splits[name].digest)
            if features := _stored(job, replace(spec, images=images)):
                rows = datasets.rows_in_earliest(other, name)
                places = np.full(max(rows.max(), wanted.max()) + 1, -1)
                places[rows] = np.arange(len(rows))
                yield features, places[wanted]
