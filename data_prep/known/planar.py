"""CIFAR-10, CIFAR-100 and ImageNet32: rows of 1,024 red bytes, then green, then blue."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from data_prep.class_names import CLASSES
from data_prep.errors import DataError
from data_prep.job import Batch, Job, RawSet, Samples, checked_labels
from data_prep.known.pickles import load_fields
from data_prep.tree import Entry, Tree

ROW_BYTES = 3 * 32 * 32


def read_cifar10(job: Job, tree: Tree) -> RawSet | None:
    pickled = partial(_pickled, key="labels", first=0, last=9)
    for suffix, load in (("", pickled), (".bin", partial(_binary, label_bytes=1, last=9))):
        if train := _numbered(tree, "data_batch_", suffix):
            test = tree.require(f"test_batch{suffix}")
            return RawSet(CLASSES[job.name], *_splits(job, train, test, load))
    return None


def read_cifar100(job: Job, tree: Tree) -> RawSet | None:
    pickled = partial(_pickled, key="fine_labels", first=0, last=99)
    for suffix, load in (("", pickled), (".bin", partial(_binary, label_bytes=2, last=99))):
        if train := tree.find(f"train{suffix}"):
            test = tree.require(f"test{suffix}")
            return RawSet(CLASSES[job.name], *_splits(job, [train], test, load))
    return None


def read_imagenet32(job: Job, tree: Tree) -> RawSet | None:
    """Its classes are named by its files' numbers, from 1 to the largest that occurs."""
    files = _numbered(tree, "train_data_batch_", ".npz", "")
    if not files:
        if tree.find("val_data.npz", "val_data"):
            raise tree.lacks("train_data_batch_1")
        return None
    validation = tree.require("val_data.npz", "val_data")
    load = partial(_pickled, key="labels", first=1, last=1000)
    train, test = _splits(job, files, validation, load)
    num_classes = max(train.labels.max(), test.labels.max()) + 1
    return RawSet(tuple(str(label + 1) for label in range(num_classes)), train, test)


def _numbered(tree: Tree, stem: str, *suffixes: str) -> list[Entry]:
    """The batches in numeric order: 10 comes after 9."""
    pattern = rf"{stem}([1-9]\d*)({'|'.join(map(re.escape, suffixes))})"
    numbers = {int(re.findall(r"\d+", file.name)[0]) for file in tree.named(pattern)}
    return [tree.require(*(f"{stem}{n}{suffix}" for suffix in suffixes)) for n in sorted(numbers)]


def _splits(
    job: Job, train: list[Entry], test: Entry, load: Callable[[Entry], Batch]
) -> tuple[Samples, Samples]:
    return _collect(job, "train", train, load), _collect(job, "test", [test], load)


def _collect(job: Job, split: str, files: list[Entry], load: Callable[[Entry], Batch]) -> Samples:
    """Holds at most two files in memory. The first one's length estimates the total."""
    waiting = [load(files[0])]
    total = len(files) * len(waiting[0][1])
    batches = (waiting.pop() if waiting else load(file) for file in files)
    return job.collect(f"Reading {split}", batches, total)


def _pickled(file: Entry, key: str, first: int, last: int) -> Batch:
    rows, labels = load_fields(file, "data", key)
    if not isinstance(rows, np.ndarray) or rows.dtype != np.uint8 or rows.shape[1:] != (ROW_BYTES,):
        raise DataError(
            f"`data` in {file} is not rows of {ROW_BYTES:,} bytes. Download the 32 x 32 version."
        )
    return _images(rows), checked_labels(file, labels, len(rows), first, last) - first


def _binary(file: Entry, label_bytes: int, last: int) -> Batch:
    content = np.fromfile(file.path, np.uint8)
    if not len(content) or len(content) % (label_bytes + ROW_BYTES):
        raise DataError(f"{file} ends in the middle of an image. Download it again.")
    records = content.reshape(-1, label_bytes + ROW_BYTES)
    labels = checked_labels(file, records[:, label_bytes - 1], len(records), 0, last)
    return _images(records[:, label_bytes:]), labels


def _images(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
