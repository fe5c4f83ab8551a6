"""A version of a data set that is already written, read back to be compared or labelled."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from data_prep.beton import BetonFile
from data_prep.images.form import Form
from data_prep.images.scratch import as_stored
from data_prep.images.values import Scale
from data_prep.job import RawSet, Samples
from data_prep.label_kinds import LabelKind, label_kind
from data_prep.manifest import File, Manifest, numbered_paths
from data_prep.splits.copies import fingerprints


@dataclass(frozen=True)
class Stored:
    manifest: Manifest
    fetch: Callable[[File], Path]
    """Gives one of its files on this machine, or raises DataError."""

    def read(self) -> RawSet:
        splits = {name: self._samples(name) for name in self.manifest.splits}
        classes = self.manifest.classes
        if kind := self.kind:
            texts = {
                name: kind.texts(np.load(self.fetch(split.values), allow_pickle=False))
                for name, split in self.manifest.splits.items()
                if split.values
            }
            classes = tuple(sorted(set().union(*texts.values())))
            number = {text: label for label, text in enumerate(classes)}
            for name, own in texts.items():
                splits[name] = replace(splits[name], labels=np.array([number[x] for x in own]))
        parts = splits["train"], splits.get("test"), splits.get("unlabeled")
        return RawSet(classes, *parts, self.manifest.test_share)

    @property
    def kind(self) -> LabelKind | None:
        return label_kind(self.manifest.label_kind, self.manifest.classes)

    @property
    def form(self) -> Form:
        """How its images were stored."""
        stored = self.manifest
        scale = Scale(cast(Any, stored.value_range), stored.bands, **stored.scale)
        return Form(stored.image_size, stored.stretch, stored.keep_aspect, scale)

    def labels_by_path(self) -> dict[str, str]:
        """Each image's class, or an empty string."""
        raw = self.read()
        names = [*raw.classes, ""]
        return {
            path: names[label]
            for samples in raw.splits.values()
            for path, label in zip(cast(np.ndarray, samples.paths), samples.labels, strict=True)
        }

    def _samples(self, name: str) -> Samples:
        split = self.manifest.splits[name]
        beton = BetonFile(self.fetch(split.beton))
        groups = np.load(self.fetch(split.groups), allow_pickle=False) if split.groups else None
        if split.paths:
            paths = json.loads(self.fetch(split.paths).read_bytes())
        else:
            paths = numbered_paths(name, split)
        return Samples(beton.as_scratch(), beton.labels, groups, np.array(paths, object))


def rows_among(raw: RawSet, earlier: RawSet) -> np.ndarray | None:
    """For each image of `train` and then `unlabeled`, its row among those of `earlier`.

    None unless the two sets have the same images to pre-train on, in whatever order.
    """
    sides = [[s for s in (one.train, one.unlabeled) if s] for one in (raw, earlier)]
    if len({sum(len(samples.labels) for samples in side) for side in sides}) > 1:
        return None
    new, old = (np.concatenate([fingerprints(as_stored(s.images)) for s in x]) for x in sides)
    rows = np.empty(len(new), "<i8")
    rows[np.argsort(new, kind="stable")] = np.argsort(old, kind="stable")
    return rows if np.array_equal(old[rows], new) else None
