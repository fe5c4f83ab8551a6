"""Opening what a spec refers to: images, tasks and encoders."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.catalog import prepare_command
from data_prep.manifest import File, Split
from data_prep.splits.copies import find_copies
from tradeoff.data.beton import Beton, Joined, open_beton
from tradeoff.data.mixture import Mixture
from tradeoff.data.order import repeat_rows, source_rows
from tradeoff.engine.job import Job
from tradeoff.evaluation.kinds import TRUTHS
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.task import Truth
from tradeoff.models.backbones import Backbone
from tradeoff.models.card import WEIGHTS, Card
from tradeoff.models.encoder import Encoder
from tradeoff.specs import Ref, from_json
from tradeoff.study.importing import make_importable
from tradeoff.study.sources import SUBSET, SourceSpec
from tradeoff.study.tasks import TaskSpec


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
class TaskImages:
    train: Beton
    test: Beton | None
    truth: Truth
    """Of the training images."""
    split: LabelSplit

    @classmethod
    def open(cls, job: Job, spec: TaskSpec) -> "TaskImages":
        train = open_split(job, spec.train)
        stored = Split.from_json(job.location(spec.train)["split"])
        groups, values = (
            np.load(_fetch(job, spec.train, file)) if file else None
            for file in (stored.groups, stored.values)
        )
        if spec.copies:
            groups, pairs = np.arange(len(train)), job.location(spec.copies)
            groups[pairs["rows"]] = pairs["groups"]
        truth = TRUTHS[stored.label_kind].of(train.labels if values is None else values, groups)
        split = LabelSplit.of(truth.strata, groups, spec.validation, spec.seed, spec.every_class)
        return cls(train, open_split(job, spec.test) if spec.test else None, truth, split)

    def copies_among(self, others: Mixture) -> np.ndarray:
        """The positions of the exact and near copies of test and validation images."""
        test = [(self.test, np.arange(len(self.test)))] if self.test else []
        scored = Mixture([*test, (self.train, self.split.validation_rows)], self.train.image_size)
        chunks = (chunk.numpy() for chunk in others.chunks())
        return find_copies(scored.read(np.arange(len(scored))).numpy(), chunks).source_index


def open_encoder(job: Job, encoder: Ref) -> Encoder:
    """What a parent finished with. A user's backbone comes from the sweep, not from the card."""
    parent, build = job.parent(encoder), None
    if parent.settings.get("backbone"):
        backbone = from_json(Backbone, parent.settings["backbone"])
        make_importable(job, backbone.name, backbone.code)
        build = backbone.build
    found = Encoder.load(Card.from_json(parent.info["card"]), job.file(parent, WEIGHTS), build)
    found.key = parent.key
    return found
