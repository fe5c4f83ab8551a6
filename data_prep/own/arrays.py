"""The user's own `.npz` of images and labels."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from data_prep import archives
from data_prep.errors import DataError
from data_prep.images.scratch import chunks
from data_prep.images.values import in_range, pick_bands
from data_prep.job import Batch, Job, RawSet, check_num_classes, listing, parsing
from data_prep.known.class_names import in_order
from data_prep.own.array_values import channels_last, class_names, value_range
from data_prep.own.tables.table import header_key
from data_prep.splits.groups import number_groups
from data_prep.splits.names import HELD_OUT, SPLIT_OF, split_in
from data_prep.tree import Entry, ambiguous

IMAGE_KEYS = ("images", "image", "imgs", "x", "data", "features", "arr0")
LABEL_KEYS = ("labels", "label", "y", "targets", "target", "arr1")
CLASS_KEYS = ("classes", "classnames", "labelnames")


@dataclass
class Npz:
    """An npz is a zip, and unpacked its arrays can be mapped instead of loaded."""

    file: Entry
    arrays: dict[str, Path]
    used: set[str] = field(default_factory=set)

    @classmethod
    def unpack(cls, job: Job, file: Entry) -> "Npz":
        target = Path(tempfile.mkdtemp(dir=job.scratch))
        progress = partial(job.progress, f"Unpacking {file.name}")
        archives.unpack(Path(file.path), str(file), target, progress)
        return cls(file, {header_key(path.stem): path for path in sorted(target.glob("*.npy"))})

    def key(self, names: Sequence[str], split: str = "") -> str | None:
        keys = (key for name in map(header_key, names) for key in (split + name, name + split))
        return next((key for key in keys if key in self.arrays), None)

    def load(self, names: Sequence[str], split: str = "") -> np.ndarray | None:
        if not (key := self.key(names, split)):
            return None
        self.used.add(key)
        with parsing(f"`{self.arrays[key].stem}` of {self.file}", "an array of numbers or strings"):
            return np.load(self.arrays[key], mmap_mode="r", allow_pickle=False)


@dataclass(frozen=True)
class Part:
    """One split's arrays. Labels and groups are text, or empty."""

    file: Entry
    images: np.ndarray
    labels: list[str]
    groups: list[str]


def read_arrays(job: Job, files: list[Entry]) -> RawSet:
    """One file with any of the splits, or files whose names say their splits."""
    job.say("Layout", "arrays in an npz")
    opened = {split: Npz.unpack(job, file) for split, file in _by_split(job, files).items()}
    parts = _parts(job, opened)
    for npz in opened.values():
        if unused := [p.stem for k, p in npz.arrays.items() if k not in {*npz.used, *CLASS_KEYS}]:
            job.notes.append(f"Not used: the arrays {listing(unused, 10)} of {npz.file}.")
    classes = _classes(opened["train"], parts["train"].labels)
    span = value_range(job, parts["train"].file, [part.images for part in parts.values()])
    groups = number_groups(job, {s: p.groups or [""] * len(p.images) for s, p in parts.items()})
    samples = {}
    for split, part in parts.items():
        batches = _batches(job, part.images, _labels(part, classes), span)
        collected = job.collect(f"Reading {split}", batches, len(part.images))
        samples[split] = replace(collected, groups=groups.get(split) if classes else None)
    if not classes and "unlabeled" in samples:
        both = ((c, np.full(len(c), -1)) for s in samples.values() for c in chunks(s.images))
        return RawSet(
            (), job.collect("Pooling", both, sum(len(s.labels) for s in samples.values())), None
        )
    names = tuple(classes.values())
    return RawSet(names, samples["train"], samples.get("test"), samples.get("unlabeled"))


def _by_split(job: Job, files: list[Entry]) -> dict[str, Entry]:
    if len(files) == 1:
        return {"train": files[0]}
    splits = ("train", *HELD_OUT, "unlabeled")
    named = {split: [file for file in files if split_in(file.stem) == split] for split in splits}
    if len(named["train"]) != 1:
        raise ambiguous(named["train"] or files)
    chosen = {split: found[0] for split, found in named.items() if found}
    if unused := [file for file in files if file not in chosen.values()]:
        job.notes.append(f"Not used: {listing(unused)}.")
    return chosen


def _parts(job: Job, opened: dict[str, Npz]) -> dict[str, Part]:
    main = opened["train"]
    train = _part(job, opened, "train")
    if train is None:
        raise DataError(
            f"{main.file} has the arrays {listing(main.arrays)}. Name them `images` and `labels`, "
            "or `x_train`, `y_train`, `x_test` and `y_test`."
        )
    options = job.options
    for flag, name, found in (
        ("--label-column", options.label_column, train.labels),
        ("--group-by", options.group_by, train.groups),
    ):
        if name and not found:
            raise DataError(
                f"{flag} `{name}` is not among {main.file}'s {listing(main.arrays, 20)}."
            )
    parts = {"train": train}
    for split in HELD_OUT if train.labels else ():
        if "test" not in parts and (part := _part(job, opened, split)):
            parts["test"] = part
            job.say("Splits", "the arrays' names" + "; val serves as test" * (split == "val"))
    if pool := _part(job, opened, "unlabeled"):
        parts["unlabeled"] = pool
    job.say("Labels", "an array")
    return parts


def _part(job: Job, opened: dict[str, Npz], split: str) -> Part | None:
    """None if the split is absent, or is a test split without labels."""
    npz, options = opened.get(split, opened["train"]), job.options
    prefixes = [word for word in SPLIT_OF if SPLIT_OF[word] == split] + [""] * (split in opened)
    for prefix in prefixes:
        if (images := npz.load(IMAGE_KEYS, prefix)) is None:
            continue
        count = len(np.atleast_1d(images))
        labels, groups = [], []
        if split != "unlabeled" and not options.unlabeled:
            found = npz.load([options.label_column] if options.label_column else LABEL_KEYS, prefix)
            labels = [] if found is None else class_names(npz.file, found, count)
        if split in HELD_OUT and not labels:
            npz.used.discard(npz.key(IMAGE_KEYS, prefix) or "")
            return None
        if options.group_by and (found := npz.load([options.group_by], prefix)) is not None:
            groups = [str(group) for group in found.reshape(-1).tolist()]
            if len(groups) != count:
                raise DataError(f"{npz.file} has {len(groups):,} groups for {count:,} images.")
        return Part(npz.file, channels_last(npz.file, images, options.bands), labels, groups)
    return None


def _classes(npz: Npz, labels: list[str]) -> dict[str, str]:
    """Each class's name by its label, in order."""
    classes = {label: label for label in in_order(set(labels))}
    names = npz.load(CLASS_KEYS)
    if names is not None and labels and all(label.isdecimal() for label in classes):
        classes = {str(i): name for i, name in enumerate(names.astype(str).reshape(-1).tolist())}
    check_num_classes(npz.file, len(classes))
    return classes


def _labels(part: Part, classes: dict[str, str]) -> np.ndarray:
    if unknown := set(part.labels) - set(classes):
        raise DataError(
            f"{part.file} has the labels {listing(sorted(unknown))}, which are not among the "
            f"training classes ({listing(classes)}). Label both splits alike."
        )
    label_of = {name: label for label, name in enumerate(classes)}
    return np.array([label_of[name] for name in part.labels] or [-1] * len(part.images))


def _batches(
    job: Job, images: np.ndarray, labels: np.ndarray, span: tuple[float, float]
) -> Iterator[Batch]:
    done = 0
    for chunk in chunks(images):
        if bands := job.options.bands:
            chunk = pick_bands(chunk, bands * (3 // len(bands)))
        as_is = chunk.dtype == np.uint8 and span == (0, 255)
        yield chunk if as_is else in_range(chunk, span), labels[done : done + len(chunk)]
        done += len(chunk)
