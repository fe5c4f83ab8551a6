"""The user's own `.npz` of images and labels."""

import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from data_prep import archives
from data_prep.errors import DataError
from data_prep.formats.array_values import channels_last, class_names, white_level
from data_prep.formats.folders import TEST_NAMES, TRAIN_NAMES
from data_prep.job import CHUNK_BYTES, Batch, Job, RawSet, check_num_classes, listing, parsing
from data_prep.names import in_order
from data_prep.pixels import to_uint8
from data_prep.tree import Entry

IMAGE_KEYS = ("images", "image", "imgs", "x", "data", "features", "arr0")
LABEL_KEYS = ("labels", "label", "y", "targets", "target", "arr1")
CLASS_KEYS = ("classes", "classnames", "labelnames")

Arrays = dict[str, Path]
"""Unpacked `.npy` files, by key in lower case and without underscores."""


def read_arrays(job: Job, files: dict[str, Entry]) -> RawSet:
    """`files` holds `train`, which may carry both splits, and perhaps `test`."""
    file = files["train"]
    arrays = _unpack(job, file)
    train = _find_split(file, arrays, (*TRAIN_NAMES, ""))
    if train is None:
        raise DataError(
            f"{file} has the arrays {listing(arrays)}. Name them `images` and `labels`, or "
            "`x_train`, `y_train`, `x_test` and `y_test`."
        )
    if "test" in files:
        test = _find_split(files["test"], _unpack(job, files["test"]), (*TEST_NAMES, ""))
    else:
        test = _find_split(file, arrays, TEST_NAMES)
    found = {"train": train} | ({"test": test} if test and test[1] and train[1] else {})
    if not train[1] and len(arrays) > 1:
        job.notes.append(f"No labels were read from {file}, which has {listing(arrays)}.")
    classes = _classes(file, arrays, train[1])
    white = white_level(file, [images for images, _ in found.values()])
    samples = {
        split: job.collect(
            f"Reading {split}",
            _batches(images, _labels(files.get(split, file), names, classes, len(images)), white),
            len(images),
        )
        for split, (images, names) in found.items()
    }
    return RawSet(tuple(classes.values()), samples["train"], samples.get("test"))


def _unpack(job: Job, file: Entry) -> Arrays:
    """An npz is a zip, and unpacked its arrays can be mapped instead of loaded."""
    target = Path(tempfile.mkdtemp(dir=job.scratch))
    progress = partial(job.progress, f"Unpacking {file.name}")
    archives.unpack(Path(file.path), str(file), target, progress)
    return {re.sub(r"[\W_]", "", p.stem.lower()): p for p in sorted(target.glob("*.npy"))}


def _load(file: Entry, arrays: Arrays, keys: list[str]) -> np.ndarray | None:
    for key in keys:
        if key in arrays:
            with parsing(f"`{arrays[key].stem}` of {file}", "an array of numbers or strings"):
                return np.load(arrays[key], mmap_mode="r", allow_pickle=False)
    return None


def _find_split(
    file: Entry, arrays: Arrays, splits: tuple[str, ...]
) -> tuple[np.ndarray, list[str]] | None:
    """The images of the first of `splits` that occurs, and their labels as text."""
    for split in splits:
        images, labels = (
            _load(file, arrays, [key for word in words for key in (split + word, word + split)])
            for words in (IMAGE_KEYS, LABEL_KEYS)
        )
        if images is not None:
            images = channels_last(file, images)
            return images, [] if labels is None else class_names(file, labels, len(images))
    return None


def _classes(file: Entry, arrays: Arrays, labels: list[str]) -> dict[str, str]:
    """Each class's name by its label, in order."""
    classes = {label: label for label in in_order(set(labels))}
    names = _load(file, arrays, list(CLASS_KEYS))
    if names is not None and labels and all(label.isdecimal() for label in classes):
        classes = {str(i): name for i, name in enumerate(names.astype(str).reshape(-1).tolist())}
    check_num_classes(file, len(classes))
    return classes


def _labels(file: Entry, names: list[str], classes: dict[str, str], count: int) -> np.ndarray:
    if unknown := set(names) - set(classes):
        raise DataError(
            f"{file} has the labels {listing(sorted(unknown))}, which are not among the training "
            f"classes ({listing(classes)}). Label both splits alike."
        )
    label_of = {name: label for label, name in enumerate(classes)}
    return np.array([label_of[name] for name in names]) if names else np.full(count, -1)


def _batches(images: np.ndarray, labels: np.ndarray, white: int) -> Iterator[Batch]:
    step = max(1, CHUNK_BYTES // images[0].size)
    for start in range(0, len(images), step):
        chunk = np.asarray(images[start : start + step])
        as_is = chunk.dtype == np.uint8
        yield chunk if as_is else to_uint8(chunk, white), labels[start : start + step]
