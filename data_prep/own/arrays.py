"""The user's own arrays of images and labels, in npy, npz or HDF5 files or in memory."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from data_prep.decoding.arrays import Array, decode_rows, linked_files, open_arrays
from data_prep.errors import DataError
from data_prep.job import Job, RawSet, listing
from data_prep.own.cells import Cells
from data_prep.own.items import Item
from data_prep.own.kinds import read_unless_classes
from data_prep.own.labelled import read_items
from data_prep.own.labels import clear_blanks
from data_prep.own.left_out import is_excluded
from data_prep.own.tables.table import as_text, header_key, plain
from data_prep.own.tags import read_tag_columns
from data_prep.splits.names import HELD_OUT, SPLIT_OF, split_along, words
from data_prep.tree import Entry

IMAGE_KEYS = ("images", "image", "imgs", "x", "data", "features", "arr0")
LABEL_KEYS = ("labels", "label", "y", "targets", "target", "arr1")
CLASS_KEYS = ("classes", "classnames", "labelnames", "listclasses")
_SPLIT = f"({'|'.join(sorted(SPLIT_OF, key=len, reverse=True))})(?:set)?"


@dataclass(frozen=True)
class Named:
    """An array, and what its name says."""

    array: Array
    split: str
    role: str
    """Its name without the split, in lower case and without punctuation."""

    @classmethod
    def of(cls, array: Array, split: str = "train") -> "Named":
        key = header_key(array.key)
        says = split_along(tuple(array.key.split("/")))
        if says or re.fullmatch(rf"[xy]{_SPLIT}|{_SPLIT}[xy]", key):
            word = re.search(f"^{_SPLIT}|{_SPLIT}$", key) or re.search(_SPLIT, key)
            assert word is not None
            key, split = key.replace(word[0], "", 1), says or SPLIT_OF[word[word.lastindex or 0]]
        return cls(array, split, key)


def read_array_files(job: Job, source: object, files: Sequence[Entry]) -> RawSet:
    """An array's split is in its own name, or else among several files in its file's path."""
    linked = {path for file in files for path in linked_files(file)}
    files = [file for file in files if Path(file.path).resolve() not in linked] or files
    job.say("Layout", f"arrays in {listing(dict.fromkeys(file.suffix for file in files))} files")
    splits = {file: split_along(file.parts) if len(files) > 1 else "" for file in files}
    default = "" if "train" in splits.values() else "train"
    named = [
        Named.of(array, splits[file] or default)
        for file in files
        for array in open_arrays(file, job.scratch, job.progress)
        if not is_excluded(job, Entry.of(Path(array.shown)))
    ]
    return _read(job, source, named)


def read_arrays_in_memory(job: Job, arrays: Mapping[str, np.ndarray]) -> RawSet:
    job.say("Layout", "arrays")
    return _read(job, job.name, [Named.of(Array.of(*pair)) for pair in arrays.items()])


def partners(file: Entry, beside: Sequence[Entry]) -> list[Entry]:
    """A file, and those that are named as it is but for labels: `y.npy` for `X.npy`."""

    def rest(one: Entry, roles: Sequence[str]) -> str:
        return re.sub(
            "|".join(rf"(?<![a-z]){role}(?![a-z])" for role in roles), "/", one.name.lower()
        )

    own = rest(file, IMAGE_KEYS)
    return [file, *(x for x in beside if "/" in own and rest(x, LABEL_KEYS) == own)]


def _read(job: Job, source: object, named: list[Named]) -> RawSet:
    used: list[Array] = []
    items = []
    names = _find([one for one in named if one.split in ("train", "")], CLASS_KEYS)
    stated = _texts(names.read(...).reshape(-1)) if names else []
    for split in ("train", *HELD_OUT, "unlabeled"):
        own = [one for one in named if one.split == split]
        fitting = [one for one in own if one.array.may_be_images]
        images = _find(fitting or own, IMAGE_KEYS) or _only([one.array for one in fitting])
        if images:
            others = [x for x in own if x.array is not images]
            items += _items(job, images, split, others, used, stated)
            if split != "train":
                job.say("Splits", "the arrays' names")
    if not items:
        raise DataError(
            f"{source} has the arrays {listing(one.array.key for one in named)}. Name them "
            "`images` and `labels`, or `x_train`, `y_train`, `x_test` and `y_test`."
        )
    declared: tuple[str, ...] = ()
    clear_blanks(job, items)
    labels = {item.label for item in items} - {""}
    if names and not job.kind and all(label.isdecimal() for label in labels):
        declared = tuple(stated)
        name_of = {"": ""} | {str(number): name for number, name in enumerate(declared)}
        if unknown := labels - set(name_of):
            raise DataError(
                f"{names} names {len(declared)} classes, and {min(unknown)} is a label."
            )
        for item in items:
            item.label = name_of[item.label]
    if unused := [x.array for x in named if x.array not in used and x.role not in CLASS_KEYS]:
        job.notes.append(f"Not used: the arrays {listing(map(job.path_of, unused), 10)}.")
    return read_items(job, source, items, declared, partial(decode_rows, used))


def _find(named: Sequence[Named], roles: Sequence[str]) -> Array | None:
    """The array with the first of these names, or else with a name that ends in one."""
    for role in map(header_key, roles):
        if found := _only([one.array for one in named if one.role == role]):
            return found
    ends = {x.array: [w for w in words(x.array.key) if w not in SPLIT_OF][-1:] for x in named}
    found_by_end = [array for array, end in ends.items() if set(end) & set(roles)]
    return found_by_end[0] if len(found_by_end) == 1 else None


def _only(arrays: list[Array]) -> Array | None:
    if len(arrays) > 1:
        raise DataError(
            f"Cannot tell which array to use: {listing(arrays)}. Leave the others out with "
            "--exclude, or save all the images as one array."
        )
    return next(iter(arrays), None)


def _items(
    job: Job, images: Array, split: str, others: list[Named], used: list[Array], names: list[str]
) -> list[Item]:
    """Adds the arrays that it reads to `used`. `names` are those of the classes or the tags."""
    options, rows = job.options, images.rows()
    count, choices = len(rows), listing((one.array.key for one in others), 20) or "it has no others"
    labels = groups = [""] * count
    used.append(images)
    if split != "unlabeled" and not options.unlabeled:
        if found := _find(others, [options.label_column] if options.label_column else LABEL_KEYS):
            labels = _labels(job, found, count, names)
            used.append(found)
        elif split == "train" and (options.label_column or _may_be_labels(job, others, count)):
            raise DataError(
                f"Found no labels for {images} among the arrays: {choices}. Pass --label-column "
                "with the name of one, or --unlabeled if none holds labels."
            )
    if found := _find(
        [x for x in others if options.group_by or x.array not in used], options.group_columns
    ):
        job.say("Groups", f"by the array `{found.key}`")
        groups = _texts(found.read(...).reshape(-1))
        used.append(found)
        if len(groups) != count:
            raise DataError(f"{found} has {len(groups):,} groups for {count:,} images.")
    elif options.group_by and options.group_columns and split == "train":
        raise DataError(f"--group-by `{options.group_by}` is not among the arrays: {choices}.")
    return [Item(row, split, *pair) for row, *pair in zip(rows, labels, groups, strict=True)]


def _may_be_labels(job: Job, others: list[Named], count: int) -> bool:
    """Whether an array has a value for each image, and repeats some."""
    arrays = [x.array for x in others if x.role not in map(header_key, job.options.group_columns)]
    flat = (x for x in arrays if x.shape[:1] == (count,) and math.prod(x.shape) == count)
    return any(len(set(_texts(array.read(...).reshape(-1)))) < count for array in flat)


def _labels(job: Job, array: Array, count: int, names: list[str]) -> list[str]:
    """Each image's label as text, of whichever kind the array holds."""

    def cells(column: np.ndarray, header: str) -> Cells:
        return Cells(_texts(column), header, lambda row: f"{array}, row {row}")

    values = np.broadcast_to(0, array.shape) if array.may_be_images else array.read(...)
    is_column, found = values.size == count == max(values.shape, default=0), None
    if is_column:
        found = read_unless_classes(job, cells(values.reshape(-1), "value"), "an array")
    elif values.ndim == 2 and len(values) == count and _are_tags(job, values):
        names = list(job.kind.names if job.kind else ()) or names
        if len(headers := names or list(map(str, range(values.shape[1])))) != values.shape[1]:
            raise DataError(f"{array} has {values.shape[1]} columns, for {len(names)} tags.")
        found = read_tag_columns(job, list(map(cells, values.T, headers)))
    job.say("Labels", found.origin if found else "an array")
    if not found:
        return _classes(array, values, count, is_column)
    job.kind = found.kind
    return found.values


def _are_tags(job: Job, values: np.ndarray) -> bool:
    if job.wanted_kind:
        return job.wanted_kind == "tags"
    is_bits = values.dtype.kind in "biuf" and np.isin(np.nan_to_num(values), (0, 1)).all()
    return bool(is_bits and np.nansum(values, axis=1).max() > 1)


def _classes(array: Array, values: np.ndarray, count: int, is_column: bool) -> list[str]:
    """Each image's class, from numbers, strings or one-hot rows."""
    is_bits = values.ndim == 2 and len(values) == count and np.isin(values, (0, 1)).all()
    if not is_column and is_bits and values.sum(axis=1).max() == 1:
        values = np.where(values.any(axis=1), values.argmax(axis=1), np.nan)
    elif not is_column:
        raise DataError(
            f"{array} has the shape {values.shape}, for {count:,} images. Save one number or name "
            "for each image, or a column of 0 and 1 for each tag, or pass --unlabeled."
        )
    if values.dtype.kind == "u":  # -1 wraps round to the type's largest value, far above the rest.
        signed = values.astype(f"i{values.itemsize}")
        values = signed if signed.min() == -1 and 0 < signed.max() < 100 and 0 in signed else values
    if values.dtype.kind == "f" and len(wrong := values[np.isfinite(values) & (values % 1 > 0)]):
        raise DataError(f"{array} has the label {wrong[0]:g}. Use names or whole numbers.")
    return _texts(values.reshape(-1).astype(int) if values.dtype == bool else values.reshape(-1))


def _texts(values: np.ndarray) -> list[str]:
    cells = (
        x.decode(errors="backslashreplace") if isinstance(x, bytes) else x for x in values.tolist()
    )
    return [plain(as_text(cell)) for cell in cells]
