"""Running the `features` step, and reading what it has left."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from data_prep.temporary import scratch
from tradeoff.data.beton import Beton
from tradeoff.data.mixture import Mixture
from tradeoff.engine.graph import Step
from tradeoff.engine.job import Job, Outcome
from tradeoff.errors import StoreError
from tradeoff.evaluation.features import Features, extract, in_blocks
from tradeoff.models.encoder import Encoder
from tradeoff.models.readouts import Reader, plan_readouts
from tradeoff.specs import Ref, Stored, from_json
from tradeoff.store.markers import choose
from tradeoff.study.features.plan import FeaturesSpec, sampled_rows
from tradeoff.study.inputs import open_encoder, open_split
from tradeoff.study.training import set_up

FEATURES = "features.npy"
"""float32 [images, features]. The marker's `parts` gives the columns of each part."""


def run(spec: FeaturesSpec, job: Job) -> Outcome:
    hardware = set_up(job)
    layout = _write(spec, job, job.out / FEATURES, hardware.device)
    return Outcome(info=layout, ran={"device": hardware.name, "precision": "fp32"})


def needed(job: Job, images: Ref, device: torch.device, encoder: Ref | None = None) -> Features:
    """Reads the features of a split, which the job's step `needs`.

    A step that needs those of several encoders names the `encoder`.
    """
    specs = (from_json(FeaturesSpec, raw) for raw in job.needs.values())
    own = (spec for spec in specs if encoder is None or spec.encoder.key == encoder.key)
    spec = next(spec for spec in own if spec.images.key == images.key)
    return features_of(job, spec, device)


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
    """Writes a block at a time, so that a split of any size fits in memory. Returns the layout."""
    encoder, images = open_encoder(job, spec.encoder), open_split(job, spec.images)
    parts, readouts = plan_readouts(encoder, spec.extra_width)
    width, wanted = sum(parts.values()), sampled_rows(len(images), spec.sample)
    earlier = list(_before_relabelling(spec, job))
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(wanted), width)}
        np.lib.format.write_array_header_1_0(file, header)
        for rows in in_blocks(wanted):
            values, new = np.empty((len(rows), width), np.float32), np.ones(len(rows), bool)
            for features, places in earlier:
                known = places[rows] >= 0
                values[known], new[known] = features.values[places[rows][known]], False
            if new.any():
                values[new] = read_parts(encoder, list(parts), images, rows[new], device)
            file.write(values.data)
    return {"parts": parts, "readouts": readouts}


def read_parts(
    encoder: Encoder, parts: list[str], images: Beton, rows: np.ndarray, device: torch.device
) -> np.ndarray:
    """Runs the encoder over some rows, and returns those parts side by side."""
    chunks = Mixture([(images, rows)], encoder.image_size).chunks()
    return extract(Reader(encoder, parts), chunks, encoder.mean, encoder.std, device).cpu().numpy()


def _before_relabelling(spec: FeaturesSpec, job: Job) -> Iterator[tuple[Features, np.ndarray]]:
    """Features of the same images under other labels, with each image's row there, or -1."""
    datasets, location = job.store.datasets, job.location(spec.images)
    versions = datasets.versions(location["name"])
    own = next((found for found in versions if found.folder == location["folder"]), None)
    splits = own.manifest.splits if own else {}
    split = next((name for name in splits if splits[name].digest == spec.images.key), "test")
    if not own or not own.same_images_as or split == "test":
        return
    wanted = datasets.rows_in_earliest(own, split)
    for other in versions:
        same = (other.same_images_as or other).folder == own.same_images_as.folder
        for name in other.manifest.splits.keys() - {"test"} if same else ():
            images = Stored(other.manifest.splits[name].digest)
            if features := _stored(job, replace(spec, images=images, sample=None)):
                rows = datasets.rows_in_earliest(other, name)
                places = np.full(max(rows.max(), wanted.max()) + 1, -1)
                places[rows] = np.arange(len(rows))
                yield features, places[wanted]
