"""Tells which layout the user's own images have, and reads them."""

import re
from pathlib import Path

from data_prep.errors import DataError
from data_prep.formats.arrays import read_arrays
from data_prep.formats.folders import TEST_NAMES, TRAIN_NAMES, Folder, list_images
from data_prep.formats.listed import list_rows
from data_prep.formats.table import has_label_header, mentions_images
from data_prep.job import Job, RawSet, listing
from data_prep.labelled import read_labelled
from data_prep.tree import Entry, Tree, ambiguous

TABLE = r".*\.[ct]sv"
NPZ = r".*\.npz"


def read_own(job: Job, source: Path) -> RawSet:
    if source.is_file() and re.fullmatch(TABLE, source.name, re.IGNORECASE):
        (table,) = Tree.at(source).files
        splits = list_rows(job, {"train": table}, lambda: Tree.at(source.parent))
        return read_labelled(job, source, *splits)
    for tree in Tree.at(source).unpacking(job, lambda archive: True):
        if raw := _read(job, tree):
            if packed := [file for file in tree.files if file.is_archive]:
                job.notes.append(f"Archives beside the images were left packed: {listing(packed)}.")
            return raw
    raise DataError(
        f"Found no images in {source}. Pass --from class folders, a folder of images, a CSV of "
        "paths and labels, an npz, or a zip or tar of one of these."
    )


def _read(job: Job, tree: Tree) -> RawSet | None:
    images = [file for file in tree.files if file.is_image]
    if arrays := tree.named(NPZ):
        # A picture or two beside an npz are previews.
        if len(images) <= 2:
            return read_arrays(job, _by_split(job, arrays))
        job.notes.append(f"Read the image files, and not {listing(arrays)}.")
    if not images or (len(images) <= 2 and any(file.is_archive for file in tree.files)):
        return None
    if tables := _tables(job, tree, images):
        by_split = _by_split(job, tables)
        job.notes.append(f"Read the images listed in {listing(by_split.values())}.")
        return read_labelled(job, tree.source, *list_rows(job, by_split, lambda: tree))
    return read_labelled(job, tree.source, *list_images(job, Folder.of(images)))


def _tables(job: Job, tree: Tree, images: list[Entry]) -> list[Entry]:
    """The tables that label the images. Beside class folders one must say so, by a header."""
    folders = [folder for folder in Folder.of(images).all_folders() if folder.images]
    class_folders = {folder.parts for folder in folders if folder.parts and not folder.split_name}
    tables = [file for file in tree.named(TABLE) if mentions_images(file)]
    if len(class_folders) < 2:
        return tables
    outside = [file for file in tables if file.parts[:-1] not in class_folders]
    used = [file for file in outside if has_label_header(file)]
    if outside and not used:
        job.notes.append(f"Labels are the folders' names: {listing(outside)} has no `label`.")
    return used


def _by_split(job: Job, files: list[Entry]) -> dict[str, Entry]:
    """One file, or files whose names say train and test."""
    if len(files) == 1:
        return {"train": files[0]}

    def called(names: tuple[str, ...]) -> list[Entry]:
        return [f for name in names for f in files if name in re.split(r"[\W_]", f.name.lower())]

    trains, tests = called(TRAIN_NAMES), called(TEST_NAMES)
    if len(trains) != 1:
        raise ambiguous(trains or files)
    chosen = {"train": trains[0]}
    if tests and tests[0] != trains[0]:
        chosen["test"] = tests[0]
    if unused := [file for file in files if file not in chosen.values()]:
        job.notes.append(f"Not used: {listing(unused)}.")
    return chosen
