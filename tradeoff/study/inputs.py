"""Opening what a spec refers to: images, tasks, encoders and their features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from data_prep.known.catalog import prepare_command
from data_prep.output.manifest import File, Split
from tradeoff.data.beton import Beton, Joined, open_beton
from tradeoff.data.mixture import Mixture
from tradeoff.data.order import repeat_rows, source_rows
from tradeoff.engine.job import Job
from tradeoff.evaluation.features import extract
from tradeoff.evaluation.labels import LabelPool
from tradeoff.models.backbones import Backbone
from tradeoff.models.card import WEIGHTS, Card
from tradeoff.models.encoder import Encoder
from tradeoff.specs import Ref, digest_of, from_json
from tradeoff.store.features import Features
from tradeoff.study.pretrain.importing import make_importable
from tradeoff.study.pretrain.sources import SUBSET, SourceSpec
from tradeoff.study.probe.plan import TaskSpec

BLOCK_IMAGES = 2**16


def open_split(job: Job, split: Ref) -> Beton:
    return open_beton(_fetch(job, split, Split.from_json(job.location(split)["split"]).beton))


def open_splits(job: Job, *splits: Ref | None) -> Joined:
    return Joined([open_split(job, split) for split in splits if split])


def _fetch(job: Job, split: Ref, file: File) -> Path:
    location = job.location(split)
    remedy = f"Run `{prepare_command(location['name'])}` again."
    return job.cache.fetch(location["folder"], file, remedy)


def open_sources(job: Job, sources: Sequence[SourceSpec]) -> list[tuple[Joined, np.ndarray]]:
    """Each source's images, and the rows that it takes from them."""
    opened = []
    for source in sources:
        if source.subset:
            images = Joined([open_beton(job.file(job.parent(source.subset), SUBSET))])
        else:
            images = open_splits(job, source.data, source.unlabeled)
        rows, seed = np.arange(len(images)), source.seed or 0
        if source.repeat_to:
            rows = repeat_rows(len(images), source.repeat_to, seed)
        elif source.fraction:
            rows = source_rows(images.labels, None, None, source.fraction, seed)
        opened.append((images, rows))
    return opened


@dataclass(frozen=True)
class Task:
    train: Beton
    test: Beton
    pool: LabelPool

    @classmethod
    def open(cls, job: Job, spec: TaskSpec) -> "Task":
        train, file = open_split(job, spec.train), job.location(spec.train)["split"]["groups"]
        groups = (
            np.load(_fetch(job, spec.train, File(**file)), allow_pickle=False) if file else None
        )
        pool = LabelPool.split(train.labels, groups, spec.validation, spec.seed)
        return cls(train, open_split(job, spec.test), pool)

    def scored_images(self, image_size: int) -> Mixture:
        """The test images, then the validation images."""
        parts = [(self.test, np.arange(len(self.test))), (self.train, self.pool.validation_rows)]
        return Mixture(parts, image_size)


def open_encoder(job: Job, encoder: Ref) -> Encoder:
    """What a parent finished with. A user's backbone comes from the sweep, not from the card."""
    parent, build = job.parent(encoder), None
    if parent.settings.get("backbone"):
        backbone = from_json(Backbone, parent.settings["backbone"])
        make_importable(job, backbone.name, backbone.code)
        build = backbone.build
    return Encoder.load(Card.from_json(parent.info["card"]), job.file(parent, WEIGHTS), build)


def features_of(
    job: Job, encoder: Ref, split: Ref, device: torch.device, rows: Sequence[int] = ()
) -> torch.Tensor:
    """[images, features] for a split, or for some `rows` of it. They are kept in the store."""
    kept = Features(job.store.files, 1e9 * job.runtime.features_gb)
    key = digest_of([encoder.key, job.parent(encoder).digest, split.key, *rows])
    if data := kept.load(key):
        return safetensors.torch.load(data)["features"].to(device)
    opened, images = open_encoder(job, encoder), open_split(job, split)
    chunks = Mixture([(images, np.array(rows or range(len(images))))], opened.image_size).chunks()
    features = extract(opened, chunks, opened.mean, opened.std, device)
    if kept.has_room_for(features[0].nbytes * len(images)):
        kept.save(key, safetensors.torch.save({"features": features.cpu().contiguous()}))
    return features


def feature_blocks(
    job: Job, encoder: Ref, split: Ref, device: torch.device
) -> Iterator[torch.Tensor]:
    """The same a block at a time, for a split of any size. One block shares a probe's features."""
    total = len(open_split(job, split))
    for start in range(0, total, BLOCK_IMAGES):
        rows = range(total)[start : start + BLOCK_IMAGES] if total > BLOCK_IMAGES else ()
        yield features_of(job, encoder, split, device, rows)
