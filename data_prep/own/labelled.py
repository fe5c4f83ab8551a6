"""Image files with splits and class names to a data set, with one numbering for all splits."""

import re
from collections.abc import Sequence

import numpy as np

from data_prep.errors import DataError
from data_prep.images.decoding import decode_files
from data_prep.job import Job, RawSet, Samples, check_num_classes
from data_prep.known.class_names import CLASSES, in_order, official_labels
from data_prep.own.items import Item, name_unused
from data_prep.splits.groups import number_groups
from data_prep.splits.names import HELD_OUT, UNLABELED_NAMES


def read_items(
    job: Job, source: object, items: Sequence[Item], declared: tuple[str, ...] = ()
) -> RawSet:
    """`declared` are the classes in order, where the files state them."""
    splits = _choose_splits(job, source, items, declared)
    name_unused(job, items)
    found = {item.label for item in splits["train"]} - {""}
    names = declared if found and found <= set(declared) else in_order(found)
    check_num_classes(source, len(names))
    _caution_on_lists(job, names)
    official = official_labels(job.name, names) if names else None
    label_of = dict(zip(names, official or range(len(names)), strict=True))
    labels = {split: _numbers(some, label_of) for split, some in splits.items()}
    groups = number_groups(job, {s: [item.group for item in some] for s, some in splits.items()})
    decoded = decode_files(job, {s: [item.file for item in some] for s, some in splits.items()})
    samples = {
        split: Samples(
            kept.images,
            labels[split][kept.labels],
            groups[split][kept.labels] if groups and names else None,
        )
        for split, kept in decoded.items()
    }
    classes = CLASSES[job.name] if official else names
    return RawSet(classes, samples["train"], samples.get("test"), samples.get("unlabeled"))


def _choose_splits(
    job: Job, source: object, items: Sequence[Item], declared: tuple[str, ...]
) -> dict[str, list[Item]]:
    """`train`, and `test` and `unlabeled` where they exist. Marks the other items as unused."""
    splits: dict[str, list[Item]] = {"train": [], "unlabeled": [], "test": [], "val": []}
    for item in (item for item in items if not item.unused):
        is_pool = item.label.casefold() in UNLABELED_NAMES and item.label not in declared
        if job.options.unlabeled or item.split == "unlabeled" or is_pool:
            item.label = ""
        splits[item.split or "train"].append(item)
    train, pool = splits["train"], splits["unlabeled"]
    held_out = [name for name in HELD_OUT if splits[name]]
    if not (train or pool):
        if len(held_out) != 1:
            raise DataError(f"{source} has no training images. Give some the split `train`.")
        job.say("Splits", f"only {held_out[0]}, which serves as train")
        train = splits[held_out.pop()]
    chosen = {"train": [item for item in train if item.label]}
    if not chosen["train"]:
        _leave_out([item for name in held_out for item in splits[name]], "held out for testing")
        return {"train": train + pool}
    for name in held_out:
        _leave_out([item for item in splits[name] if not item.label], f"{name} has no labels")
        labelled = [item for item in splits[name] if item.label]
        if "test" in chosen:
            _leave_out(labelled, "there is a test split, and validation is drawn from train")
        elif labelled:
            chosen["test"] = labelled
            if name != "test":
                job.say("Splits", f"{name} serves as test")
    if lacking := [item for item in train if not item.label]:
        job.notes.append(
            f"{len(lacking):,} images such as {lacking[0].file} have no label, so they are in "
            "the split `unlabeled`."
        )
    return chosen | ({"unlabeled": lacking + pool} if lacking or pool else {})


def _leave_out(items: list[Item], reason: str) -> None:
    for item in items:
        item.unused = reason


def _numbers(items: Sequence[Item], label_of: dict[str, int]) -> np.ndarray:
    """A test class may differ from its train class in letter case, where that names only one."""
    alike: dict[str, list[int]] = {"": [-1]}
    for name, label in label_of.items():
        alike.setdefault(name.casefold(), []).append(label)
    labels = []
    for item in items:
        name = item.label
        matches = [label_of[name]] if name in label_of else alike.get(name.casefold(), [])
        if len(matches) != 1:
            raise DataError(
                f"The test image {item.file} is of the class `{name}`, which the training images "
                "lack. Spell it as they do, or remove it."
            )
        labels += matches
    return np.array(labels)


def _caution_on_lists(job: Job, classes: tuple[str, ...]) -> None:
    known = set(classes)
    for name in classes if not job.options.label_column else ():
        parts = re.split(r"\s*[|;,]\s*|\s+", name)
        if len(parts) > 1 and (set(parts) <= known or "|" in name):
            job.notes.append(
                f"`{name}` looks like several labels, and was taken as one class. If images have "
                "several, the set is no task: pass --unlabeled."
            )
            return
