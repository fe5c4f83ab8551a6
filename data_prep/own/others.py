"""Accounts for the files beside the images that were not read. None may hide the labels."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from data_prep.errors import DataError
from data_prep.job import Job, listing
from data_prep.own.items import Item
from data_prep.own.tables.delimited import SHEETS, first_cells, mentions_images
from data_prep.own.tables.find import PROSE, SUFFIXES, read_table
from data_prep.own.tables.lookup import Lookup
from data_prep.own.tables.rows import list_rows
from data_prep.own.tables.table import LABEL_HEADERS, header_key
from data_prep.tree import Entry, Home

UNREAD_DATA = (
    *(*SHEETS, "xml", "mat", "npy", "npz", "h5", "hdf5", "pkl", "arrow", "tfrecord"),
    *("cls", "json", "jsonl", "parquet", "rar", "7z", "gz"),
    *("jp2", "jxl", "nii", "exr", "dng", "cr2", "nef", "arw", "svg", "psd", "tga"),
)
"""Files that may hold labels or images. Passing over one deserves a warning."""
VOLUME = re.compile(r"\.(nii(\.gz)?|nrrd|mh[ad]|mgz)$", re.IGNORECASE)
OF_LABELS = re.compile(r"label|annot|truth|(?<![a-z])(train|test|val|split)", re.IGNORECASE)
LABEL_WORDS = {*LABEL_HEADERS, "annotations", "annotationid", "categories"} - {"y"}


def account_for(
    job: Job, files: Sequence[Entry], has_labels: bool, lookup: Lookup, placed: Mapping[Entry, Item]
) -> None:
    """What may hold labels, splits or images gets a warning, and the rest a line of the summary."""
    packed, warned, passed = [], [], []
    for file in files:
        is_table = file.suffix in SUFFIXES and not PROSE.search(file.stem)
        if file.is_archive:
            packed.append(file)
        elif (
            file.is_image
            or file.suffix in UNREAD_DATA
            or (is_table and (not has_labels or _may_hold_labels(file)))
            or (is_table and mentions_images(file, Lookup(list)))
        ):
            warned.append(file)
        else:
            passed.append(file.name)
    outcomes = {file: _outcome(job, file, lookup, placed) for file in warned[:10]}
    usable = [job.path_of(file) for file, problem in outcomes.items() if problem is None]
    hint = (
        f" To take the labels from {usable[0]}, pass --labels-from {shlex.quote(usable[0])}."
        if usable
        else ""
    )
    if not (has_labels or job.options.unlabeled):
        for file in filter(_may_hold_labels, warned):
            problem = outcomes.get(file) or "None of its labels could be matched to an image."
            raise DataError(
                f"{file} seems to hold labels, but the images got none.{hint or f' {problem}'} "
                "To go on without labels, pass --unlabeled."
            )
    if packed:
        job.notes.append(f"Archives beside the images were left packed: {listing(packed)}.")
    if warned:
        job.notes.append(f"Not used: {listing(warned, 10)}.{hint}")
    if passed:
        job.say("Passed over", listing(passed, 10))


def refuse_volumes(files: Sequence[Entry]) -> None:
    if volumes := [file for file in files if VOLUME.search(file.name)]:
        raise DataError(
            f"{volumes[0]} is a 3D volume, and only 2D images are read. Save the slices that you "
            "want as PNG, TIFF or arrays, for which nibabel or SimpleITK will do. Name each file "
            "after its volume, as in sub-01_slice12.png, and pass --group-by '^(.+)_slice' to keep "
            "a volume's slices on one side of every split."
        )


def refuse_labels_of_folders(job: Job, files: Sequence[Entry], items: Sequence[Item]) -> None:
    """A table that sorts the class folders into fewer kinds shows that they may be no classes."""
    options, folders = job.options, {item.label for item in items if item.label in item.file.parts}
    if options.unlabeled or options.labels_from or len(folders) < 3:
        return
    lookup = Lookup(lambda: [Entry((name,), Home("", ""), name) for name in folders])
    for file in (file for file in files if file.suffix in ("csv", "tsv", *SHEETS)):
        try:
            table = read_table(job, file, lookup) if mentions_images(file, lookup) else None
        except DataError:
            continue
        if not table or not any(_lists(folders, cells, lookup) for cells in table.columns):
            continue
        for column, cells in enumerate(table.columns):
            if 1 < len(set(cells)) <= len(cells) / 2:
                raise DataError(
                    f"{file} has a row for each folder, such as {min(folders)}, so its column "
                    f"{table.title(column)} may hold the labels. They are read only for images: "
                    "give each a row with `path`, `label` and `folder`, and pass --group-by "
                    "folder. If the folders are the classes, pass --labels-from top-folder."
                )


def _lists(folders: set[str], cells: list[str], lookup: Lookup) -> bool:
    """Most of them, once each. The row numbers of a longer table match 0, 1 and 2 by chance."""
    least = max(len(folders), len(cells) * all(map(str.isdecimal, cells))) / 2
    return len(set(cells)) == len(cells) and sum(map(lookup.knows, cells)) > least


def _may_hold_labels(file: Entry) -> bool:
    if file.is_image or PROSE.search(file.stem):
        return False
    if file.suffix in SHEETS or OF_LABELS.search(file.stem):
        return True
    is_text = file.suffix in (*SUFFIXES, "xml") and file.suffix != "parquet"
    return is_text and bool(LABEL_WORDS & set(map(header_key, first_cells(file))))


def _outcome(job: Job, file: Entry, lookup: Lookup, placed: Mapping[Entry, Item]) -> str | None:
    """Why --labels-from would get no labels from the file, or None if it would."""
    if file.suffix not in SUFFIXES or not placed or file.suffix == "parquet":
        return (
            "Its format is not read: save the labels as an array, or as a CSV beside image files."
        )
    try:
        trial = replace(job, notes=[], summary={})
        table = read_table(trial, file, lookup)
        one = table and list_rows(trial, table, file, lookup, placed, chosen=True)
    except DataError as error:
        return str(error)
    if one and one.labels and all(item.file in placed for item in one.items):
        return None
    return (
        "It needs a column that names the images, such as "
        f"{job.path_of(next(iter(placed)))}, and a column `label`."
    )
