"""The data sets of the scoreboard, and the features that a finished sweep has left of them."""

from pathlib import Path
from typing import Any

import numpy as np

import tradeoff
from tradeoff.engine.survey import Survey
from tradeoff.evaluation.features import Features, JoinedFeatures, PiecedFeatures
from tradeoff.seeding import permutation
from tradeoff.store.betons import read_images
from tradeoff.store.datasets import Dataset
from tradeoff.store.store import Store
from tradeoff.study.features.run import open_piece

FOLDERS = {
    "eurosat": ("eurosat-sample", 64),
    "coffee": ("coffee-symptoms", 112),
    "flowers": ("flowers-sample", 224),
    "gtsrb": ("gtsrb-sample", None),
    "cifar10": ("cifar10-jpeg", None),
    "fashion-mnist": (None, None),
}
"""Each set's folder, and the size at which it is stored unless it is a known set.

The sets with a size are cut to their central square, for our side and the sceptic's alike.
"""
SAMPLED = {"cifar10-sample": "cifar10", "fashion-sample": "fashion-mnist"}
SAMPLE_SIZES = {"train": 5000, "test": 2000}
BySplit = dict[str, Features]


def prepared(name: str, data: Path, store: Store) -> Dataset:
    if not (store.exists and store.datasets.get(name)):
        given: dict[str, Any] = {"store": store.location, "quiet": True}
        if name in SAMPLED:
            whole = prepared(SAMPLED[name], data, store)
            (x, y), (test_x, test_y) = (_sample(whole, split, store) for split in SAMPLE_SIZES)
            size: int | None = whole.manifest.image_size
            tradeoff.prepare(name, x, y, test_images=test_x, test_labels=test_y, size=size, **given)
        else:
            folder, size = FOLDERS[name]
            given |= {"test_share": 0.4} if name == "flowers" else {}
            given |= {"crop": True} if size else {}
            tradeoff.prepare(name, folder and data / folder, size=size, **given)
    dataset = store.datasets.get(name)
    assert dataset is not None
    return dataset


def images_of(dataset: Dataset, split: str, store: Store) -> np.ndarray:
    return np.concatenate(list(read_images(store, dataset, split)))


def _sample(dataset: Dataset, split: str, store: Store) -> tuple[np.ndarray, np.ndarray]:
    labels = store.datasets.labels(dataset, split)
    rows = np.sort(permutation(len(labels), 0, "scoreboard")[: SAMPLE_SIZES[split]])
    return images_of(dataset, split, store)[rows], labels[rows]


def stored_features(survey: Survey, encoder: str) -> BySplit:
    """By split. The sweep must have read each split whole, in one step, and kept it."""
    found: BySplit = {}
    for step in survey.graph.steps:
        if step.kind == "features" and step.labels["mixture"] == encoder:
            marker = survey.markers[step.key]
            folder = Path(survey.store.files.path(marker.folder))
            piece = open_piece({name: folder / name for name in marker.files}, marker.info)
            found[step.labels["split"]] = PiecedFeatures(len(piece[0]), [piece])
    return found


def some_features(
    stored: dict[str, BySplit], encoders: tuple[str, ...], split: str, rows: np.ndarray
) -> Features:
    """Those encoders side by side, on rows of the test split or else of the training split."""
    sources = (stored[name]["test" if split == "test" else "train"] for name in encoders)
    each = [Features(x.read(list(x.parts), rows).numpy(), x.parts, x.readouts) for x in sources]
    return JoinedFeatures(each) if len(each) > 1 else each[0]
