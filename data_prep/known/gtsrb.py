"""GTSRB as its authors, torchvision and the 34,799-image pickles lay it out."""

import csv
from pathlib import Path

import numpy as np

from data_prep.class_names import CLASSES
from data_prep.errors import DataError
from data_prep.job import Job, RawSet, Samples, checked_labels, parsing
from data_prep.known.pickles import load_fields
from data_prep.own.groups import NO_TRACKS, group_tracks
from data_prep.own.items import Item
from data_prep.own.labelled import read_items
from data_prep.tree import Entry, Tree, ambiguous

LAST_LABEL = 42
TRAIN_FOLDERS = (("Final_Training", "Images"), ("Training",))


def read_gtsrb_images(job: Job, tree: Tree) -> RawSet | None:
    images = [file for file in tree.files if file.is_image]
    train = _train_files(images)
    if not train:
        return None
    test = _one_folder([f for f in images if f.parts[-3:-1] == ("Final_Test", "Images")], 1)
    if not test:
        raise tree.lacks("GTSRB/Final_Test/Images")
    test, test_labels = _listed(tree.require("GT-final_test.csv"), test)
    numbers = [int(file.parts[-2]) for file in train]
    labels = checked_labels(tree.source, numbers, len(train), 0, LAST_LABEL).tolist()
    classes = CLASSES[job.name]
    items = [
        Item(file, split, classes[label])
        for split, files, numbers in (("train", train, labels), ("test", test, test_labels))
        for file, label in zip(files, numbers, strict=True)
    ]
    group_tracks(job, items)
    return read_items(job, tree.source, items, classes)


def read_gtsrb_pickles(job: Job, tree: Tree) -> RawSet | None:
    if not tree.find("train.p", "test.p"):
        return None
    train, test = tree.require("train.p"), tree.require("test.p")
    job.notes.append(NO_TRACKS)
    return RawSet(CLASSES[job.name], _pickled(job, "train", train), _pickled(job, "test", test))


def _train_files(images: list[Entry]) -> list[Entry]:
    numbered = [f for f in images if len(f.parts) > 2 and len(f.parts[-2]) == 5]
    for folder in TRAIN_FOLDERS:
        files = [f for f in numbered if f.parts[-2 - len(folder) : -2] == folder]
        if files := [f for f in files if f.parts[-2].isdecimal()]:
            return _one_folder(files, 2)
    return []


def _one_folder(files: list[Entry], depth: int) -> list[Entry]:
    """Of several folders with the same file names, the first. Others are refused."""
    folders: dict[tuple[str, ...], list[Entry]] = {}
    for file in files:
        folders.setdefault(file.parts[:-depth], []).append(file)
    if len({tuple(f.parts[-depth:] for f in found) for found in folders.values()}) > 1:
        raise ambiguous([Path(str(found[0])).parents[depth - 1] for found in folders.values()])
    return next(iter(folders.values()), [])


def _listed(table: Entry, images: list[Entry]) -> tuple[list[Entry], list[int]]:
    """The test images in the table's order. A copy may hold fewer than the table lists."""
    with (
        parsing(table, "a table of `Filename` and `ClassId`, separated by semicolons"),
        Path(table.path).open(encoding="utf-8-sig", newline="") as text,
    ):
        rows = csv.DictReader(text, delimiter=";", skipinitialspace=True)
        label_of = {Path(row["Filename"]).stem: int(row["ClassId"]) for row in rows}
    by_stem = {Path(file.name).stem: file for file in images}
    for stem, file in by_stem.items():
        if stem not in label_of:
            raise DataError(f"{table} has no row for {file}. Download GTSRB_Final_Test_GT.zip.")
    stems = [stem for stem in label_of if stem in by_stem]
    labels = checked_labels(table, [label_of[stem] for stem in stems], len(stems), 0, LAST_LABEL)
    return [by_stem[stem] for stem in stems], labels.tolist()


def _pickled(job: Job, split: str, file: Entry) -> Samples:
    images, labels = load_fields(file, "features", "labels")
    if not isinstance(images, np.ndarray) or images.dtype != np.uint8 or images.shape[3:] != (3,):
        raise DataError(
            f"`features` in {file} is not uint8 [N, height, width, 3]. Use the unprocessed pickles."
        )
    batch = images, checked_labels(file, labels, len(images), 0, LAST_LABEL)
    return job.collect(f"Reading {split}", [batch], len(images))
