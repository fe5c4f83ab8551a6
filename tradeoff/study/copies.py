"""Finding the copies among a sweep's images.

The search reads betons without FFCV, so that planning and reporting can do it. What it finds is a
fact about those versions of the data, which the store keeps under their digests.

Within a set whose files `prepare` has compared, nothing is searched again: at the stored size,
different images may look like copies.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from data_prep.catalog import KNOWN
from data_prep.splits.copies import copy_groups, find_copies
from tradeoff.errors import StoreError
from tradeoff.evaluation.kinds import TRUTHS
from tradeoff.evaluation.task import Task, Truth
from tradeoff.observer import Observer
from tradeoff.specs import digest_of
from tradeoff.store.betons import read_images
from tradeoff.store.datasets import Dataset
from tradeoff.store.store import Store

VERSION = 2
"""Raise it when the same images come to give other copies."""
TRAINED_ON = "train", "unlabeled"
WITHIN, LABELLED = "/within", "/labelled"
"""Stand for a source's name in what `find_all` gives."""


def find_all(
    store: Store, tasks: Sequence[Dataset], sources: Sequence[Dataset], observer: Observer
) -> dict[tuple[str, str], np.ndarray]:
    """Finds the copies of each task's images, within the task and in each source.

    By (task, source): the rows `source index`, `test index` and `exact` for each copy.

    (task, LABELLED) has the same for the task's own training split, and (task, WITHIN) has the
    first copy of each training image.
    """
    found = {}
    for done, task in enumerate(tasks):
        observer.count("Looking for copies of images", done, len(tasks))
        found[task.name, WITHIN] = _within(store, task)
        if "test" in task.manifest.splits:
            found |= {(task.name, each.name): between(store, task, each) for each in sources}
            if task.name not in KNOWN:  # A known set keeps its official split.
                found[task.name, LABELLED] = between(store, task, task, ["train"])
    observer.count("Looking for copies of images", 1, 1)
    return found


def _within(store: Store, task: Dataset) -> np.ndarray:
    if task.manifest.copies_are_settled:
        return np.arange(task.manifest.splits["train"].num_images)
    digests = [task.manifest.splits["train"].digest]
    return _kept(store, digests, lambda: copy_groups(_chunks(store, task, ["train"])))


def between(
    store: Store, task: Dataset, source: Dataset, among: Sequence[str] = TRAINED_ON
) -> np.ndarray:
    def search() -> np.ndarray:
        test = np.concatenate(list(_chunks(store, task, ["test"])))
        copies = find_copies(test, _chunks(store, source, splits))
        return np.array([copies.source_index, copies.test_index, copies.exact])

    if source.name == task.name and task.manifest.copies_are_settled:
        return np.zeros((3, 0), np.int32)
    splits = [name for name in among if name in source.manifest.splits]
    digests = [source.manifest.splits[name].digest for name in splits]
    return _kept(store, [task.manifest.splits["test"].digest, *digests], search)


def _kept(store: Store, digests: list[str], search: Callable[[], np.ndarray]) -> np.ndarray:
    name = f"audits/{digest_of(['copies', VERSION, *digests])}.safetensors"
    with suppress(FileNotFoundError, SafetensorError):
        return load(store.files.read(name))["copies"]
    found = search().astype(np.int32)
    with suppress(StoreError):  # A store that can only be read is searched each time.
        store.files.write(name, save({"copies": found}))
    return found


def _chunks(store: Store, dataset: Dataset, splits: Iterable[str]) -> Iterator[np.ndarray]:
    for split in splits:
        yield from read_images(store, dataset, split)


def read_task(store: Store, dataset: Dataset) -> Task:
    def truth(split: str) -> Truth:
        if (labels := store.datasets.values(dataset, split)) is None:
            labels = store.datasets.labels(dataset, split).astype(int)
        return TRUTHS[manifest.label_kind].of(labels, store.datasets.groups(dataset, split))

    manifest = dataset.manifest
    train = truth("train")
    test = truth("test") if "test" in manifest.splits else train[np.zeros(0, int)]
    return Task(dataset.name, manifest.classes, train, test, train.default_metric)


def source_labels(store: Store, dataset: Dataset) -> np.ndarray:
    splits = (split for split in TRAINED_ON if split in dataset.manifest.splits)
    return np.concatenate([store.datasets.labels(dataset, split) for split in splits])
