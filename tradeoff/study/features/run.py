"""Running the `features` step, and reading what it has left."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from data_prep.temporary import scratch
from tradeoff.data.beton import Beton
from tradeoff.data.mixture import Mixture
from tradeoff.engine.graph import Step
from tradeoff.engine.job import Job, Outcome
from tradeoff.errors import StoreError
from tradeoff.evaluation.extraction import extract, fast_reader
from tradeoff.evaluation.features import Features, PiecedFeatures, packed
from tradeoff.models.encoder import Encoder
from tradeoff.models.readouts import plan_readouts
from tradeoff.specs import Ref, from_json
from tradeoff.store.markers import FEATURE_INDEX, Marker, choose
from tradeoff.study.features.plan import FeaturesSpec
from tradeoff.study.inputs import open_encoder, open_split
from tradeoff.study.training import set_up
from tradeoff.training.hardware import Hardware

FEATURES, ROWS = "features.npy", "rows.npy"
"""[rows, features], as `packed` gives them, and those rows' numbers unless they are all there.

The marker's `parts` gives the columns of each part.
"""
BLOCK_FLOPS, LARGEST_BLOCK = 5e11, 4096
Piece = tuple[np.ndarray, Features]
"""Some rows of a split, and their features as they are stored."""


def run(spec: FeaturesSpec, job: Job) -> Outcome:
    hardware = set_up(job)
    hardware = hardware if spec.half else replace(hardware, precision="fp32")
    layout = _write(spec, job, job.out, hardware)
    with suppress(StoreError):  # It only spares later steps some work.
        job.store.files.write(f"{FEATURE_INDEX}/{spec.encoder.key}/{job.key}", b"")
    return Outcome(info=layout, ran={"device": hardware.name, "precision": hardware.precision})


def needed(
    job: Job, images: Ref, device: torch.device, encoder: Ref | None = None, whole: bool = False
) -> Features:
    """Reads the features of a split, which the job's step `needs`.

    A step that needs those of several encoders names the `encoder`. With `whole`, any rows that
    the step itself does not read are extracted too.
    """
    needs = (from_json(FeaturesSpec, raw) for raw in job.needs.values())
    specs = [
        s
        for s in needs
        if s.images.key == images.key and (encoder or s.encoder).key == s.encoder.key
    ]
    pieces = [_piece(job, replace(s, rows=None) if whole else s, device) for s in specs]
    if not any(spec.rows or spec.span or spec.half for spec in specs):
        return pieces[0][1]
    return PiecedFeatures(job.location(images)["split"]["num_images"], pieces)


def _piece(job: Job, spec: FeaturesSpec, device: torch.device) -> Piece:
    """Maps them from the disk. They may have been deleted, and are then made again for this job."""
    if found := _stored(job, spec.encoder, Step(spec).key):
        return found[1]
    hardware = Hardware.detect(
        device.type == "cuda", job.runtime.precision if spec.half else "fp32"
    )
    with scratch() as folder:
        layout = _write(spec, job, folder, hardware)
        return open_piece(lambda name: folder / name, (folder / ROWS).exists(), layout)


def _stored(job: Job, encoder: Ref, key: str) -> tuple[Marker, Piece] | None:
    parent = job.parent(encoder)
    with suppress(StoreError, FileNotFoundError):
        if marker := choose(job.store.markers.of(key), {parent.key: parent.digest}):
            return marker, open_piece(partial(job.file, marker), ROWS in marker.files, marker.info)
    return None


def open_piece(path_of: Callable[[str], Path], has_rows: bool, layout: dict[str, Any]) -> Piece:
    values = np.load(path_of(FEATURES), mmap_mode="r")
    return np.load(path_of(ROWS)) if has_rows else np.arange(len(values)), Features(
        values, **layout
    )


def _write(spec: FeaturesSpec, job: Job, folder: Path, hardware: Hardware) -> dict[str, Any]:
    """Writes a block at a time, so that a split of any size fits in memory. Returns the layout."""
    encoder, images = open_encoder(job, spec.encoder), open_split(job, spec.images)
    parts, readouts = plan_readouts(encoder, spec.extra_width)
    reader, width = fast_reader(encoder, list(parts), hardware), sum(parts.values())
    wanted = (
        np.array(job.location(spec.rows)["rows"])
        if spec.rows
        else np.arange(*spec.span or [len(images)])
    )
    if spec.rows or spec.span:
        np.save(folder / ROWS, wanted)
    earlier = list(_earlier_pieces(spec, job))
    known = PiecedFeatures(len(images), earlier) if earlier else None
    flops = encoder.card.backbone.reading_flops(encoder.image_size) * (
        hardware.device.type == "cpu"
    )
    block = int(min(LARGEST_BLOCK, max(64, BLOCK_FLOPS / max(flops, 1))))
    with (folder / FEATURES).open("wb") as file:
        header = {"descr": "<i2" if spec.half else "<f4", "fortran_order": False}
        np.lib.format.write_array_header_1_0(file, header | {"shape": (len(wanted), width)})
        for start in range(0, len(wanted), block):
            rows = wanted[start : start + block]
            values, new = torch.empty(len(rows), width), np.ones(len(rows), bool)
            if known:
                new = ~known.has(rows)
                values[np.flatnonzero(~new)] = known.read(list(parts), rows[~new])
            if new.any():
                values[np.flatnonzero(new)] = run_over(
                    reader, encoder, images, rows[new], hardware.device
                )
            file.write(packed(values, spec.half).data)
            if job.hints.get("reports_progress"):
                job.report({"done": start + len(rows), "total": len(wanted)})
    return {"parts": parts, "readouts": readouts}


def run_over(
    reader: nn.Module, encoder: Encoder, images: Beton, rows: np.ndarray, device: torch.device
) -> Tensor:
    """Runs a reader of the encoder over some rows, and returns its features on the CPU."""
    chunks = Mixture([(images, rows)], encoder.image_size).chunks()
    return extract(reader, chunks, encoder.mean, encoder.std, device).cpu()


def _earlier_pieces(spec: FeaturesSpec, job: Job) -> Iterator[Piece]:
    """What other steps have extracted of these images, for other budgets or under other labels."""
    same_images = _same_images(spec, job)
    for key in job.store.files.names(f"{FEATURE_INDEX}/{spec.encoder.key}"):
        attempts = job.store.markers.of(key)
        other = from_json(FeaturesSpec, attempts[0].settings) if attempts else None
        alike = other and (other.extra_width, other.half) == (spec.extra_width, spec.half)
        if (
            other
            and alike
            and other.images.key in same_images
            and (found := _stored(job, spec.encoder, key))
        ):
            rows, features = found[1]
            yield same_images[other.images.key](rows), features


def _same_images(spec: FeaturesSpec, job: Job) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """For each split that shares images with this one, by digest: its rows to ours, or -1."""
    datasets, location = job.store.datasets, job.location(spec.images)
    found: dict[str, Callable[[np.ndarray], np.ndarray]] = {spec.images.key: lambda rows: rows}
    versions = datasets.versions(location["name"])
    own = next((each for each in versions if each.folder == location["folder"]), None)
    splits = own.manifest.splits if own else {}
    split = next((name for name in splits if splits[name].digest == spec.images.key), "test")
    if not own or not own.same_images_as or split == "test":
        return found
    ours = pd.Index(datasets.rows_in_earliest(own, split))
    for other in versions:
        same = (other.same_images_as or other).folder == own.same_images_as.folder
        for name in other.manifest.splits.keys() - {"test"} if same else ():
            places = ours.get_indexer(pd.Index(datasets.rows_in_earliest(other, name)))
            found.setdefault(other.manifest.splits[name].digest, places.__getitem__)
    return found
