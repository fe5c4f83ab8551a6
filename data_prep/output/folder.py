"""Writes a data set's folder: its betons, what is known of each image, and the manifest."""

import csv
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from data_prep.catalog import KNOWN
from data_prep.errors import DataError
from data_prep.job import Job, RawSet, Samples, listing
from data_prep.label_kinds import LabelKind
from data_prep.manifest import (
    ADDED_LABELS,
    CONTACT_SHEET,
    COPIES,
    LOST_LABELS,
    MANIFEST,
    File,
    Manifest,
    Split,
)
from data_prep.output.contact_sheet import save_contact_sheet
from data_prep.splits.stored import Stored, rows_among

TOPICS = (
    *("Labels in train", "Labels in test", "Layout", "Labels", "Splits", "Groups", "Copies"),
    *("Values", "Stored", "Passed over"),
)
FORMULA = re.compile(r"^(?=\s*[-=+@])")
"""Where an apostrophe keeps a spreadsheet from running a cell."""
SQUEEZED = "a model sees each image whole, squeezed to a square if it is not one (see --crop)"
CUT = "a model sees only the central square of each image (--no-crop keeps all of it)"


def write_folder(job: Job, raw: RawSet, out: Path, earlier: Sequence[Stored]) -> Manifest:
    """`earlier` are the stored versions of the same name, newest first."""
    kind = job.kind.covering(raw.classes) if job.kind and raw.classes else None
    splits = {name: _write_split(job, out, name, x, raw, kind) for name, x in raw.splits.items()}
    if kind:
        _describe_values(job, raw, kind)
    else:
        _name_absent_classes(job, raw)
    if job.options.keep_aspect:
        job.say("Stored", f"whole, as JPEGs whose shorter side is {job.size} pixels")
    else:
        job.say("Stored", f"at {job.size} x {job.size} pixels (see --size)")
    if job.name not in KNOWN:
        job.say("Stored", SQUEEZED if job.stretch else CUT)
    said = {"Values": ["8-bit, with 0 black and 255 white"]} | job.summary
    scale = dict(job.scale)
    manifest = Manifest(
        *(job.name, job.size, kind.names if kind else raw.classes, splits),
        tuple(dict.fromkeys(job.notes)),
        tuple(f"{topic}: {listing(said[topic], 8, '; ')}." for topic in TOPICS if said.get(topic)),
        *(scale.pop("range", None), scale.pop("bands", None), job.options.keep_aspect, scale),
        raw.test_share,
        added_labels=_write_label_lists(job, out),
        stretch=job.stretch,
        copies_are_settled=job.copies_are_settled,
    )
    manifest = _with_earliest(manifest, raw, out, earlier)
    save_contact_sheet(out / CONTACT_SHEET, raw)
    if job.copies:
        (out / COPIES).write_text(json.dumps(job.copies, indent=2, ensure_ascii=False), "utf-8")
    (out / MANIFEST).write_text(json.dumps(manifest.to_json(), indent=2) + "\n")
    return manifest


def _name_absent_classes(job: Job, raw: RawSet) -> None:
    for samples, lack in (
        (raw.train, "no training image, so they cannot be learned"),
        (raw.test, "no test image, so the test score says nothing of them"),
    ):
        if samples and (absent := sorted({*range(len(raw.classes))} - {*samples.labels.tolist()})):
            job.notes.append(
                f"These classes have {lack}: {listing(raw.classes[i] for i in absent)}."
            )


def _describe_values(job: Job, raw: RawSet, kind: LabelKind) -> None:
    values = kind.values(raw.classes)
    for name, lack in (
        ("train", "nothing can be learned"),
        ("test", "the test score says nothing"),
    ):
        if samples := raw.splits.get(name):
            job.say(f"Labels in {name}", kind.describe(values[samples.labels]))
            if uniform := listing(f"`{x}`" for x in kind.uniform(values[samples.labels])):
                job.notes.append(f"All {name} images are alike in {uniform}, so {lack} of that.")


def _write_label_lists(job: Job, out: Path) -> File | None:
    """Returns the list of added labels, if there are any."""
    if job.lost_labels:
        with (out / LOST_LABELS).open("w", newline="", encoding="utf-8-sig") as file:
            rows = ([FORMULA.sub("'", cell) for cell in (x.path, x.label)] for x in job.lost_labels)
            csv.writer(file).writerows([("path", "label"), *rows])
    if not job.added_labels:
        return None
    (out / ADDED_LABELS).write_text(json.dumps([vars(x) for x in job.added_labels], indent=0))
    return File.of(out / ADDED_LABELS)


def _write_split(
    job: Job, out: Path, name: str, samples: Samples, raw: RawSet, kind: LabelKind | None
) -> Split:
    from data_prep.output.beton import write_split  # FFCV is slow to import: bad input goes first.

    def progress(done: int) -> None:
        job.progress(f"Writing {name}", done, len(samples.labels))

    keyed = samples.groups if name == "train" and raw.classes else None
    path, labels, num_classes = out / f"{name}.beton", samples.labels, len(raw.classes)
    if kind and name != "unlabeled":
        values = kind.values(raw.classes)[labels]
        labels = kind.strata(values)
        split = write_split(path, samples.images, labels, labels.max() + 1, keyed, progress)
        np.save(path := out / f"{name}-values.npy", values.astype("<f8"))
        content = f"{split.digest} {kind.name} ".encode() + values.astype("<f8").tobytes()
        digest = hashlib.sha256(content).hexdigest()
        split = replace(split, digest=digest, label_kind=kind.name, values=File.of(path))
    else:
        split = write_split(path, samples.images, labels, num_classes, keyed, progress)
    if keyed is None and samples.groups is not None:
        split = replace(split, groups=_save(out / f"{name}-groups.npy", samples.groups))
    if samples.paths is not None:
        (path := out / f"{name}-paths.json").write_text(
            json.dumps(samples.paths.tolist(), indent=0)
        )
        split = replace(split, paths=File.of(path))
    return split


def _with_earliest(
    manifest: Manifest, raw: RawSet, out: Path, earlier: Sequence[Stored]
) -> Manifest:
    """Links the earliest version with the same images. One that is written again keeps its link."""
    version, form = manifest.version, (manifest.image_size, manifest.keep_aspect)
    links = {one.manifest.version: one.manifest.same_images_as for one in earlier}
    for one in earlier:
        other = one.manifest
        may_be = other.version == links[version] if version in links else not other.same_images_as
        with suppress(DataError):  # A damaged version must not stand in the way of a new one.
            if may_be and (other.image_size, other.keep_aspect) == form:
                if (rows := rows_among(raw, one.read())) is None:
                    continue
                splits, count = dict(manifest.splits), len(raw.train.labels)
                for name, some in (("train", rows[:count]), ("unlabeled", rows[count:])):
                    if name in splits:
                        file = _save(out / f"{name}-earliest-rows.npy", some)
                        splits[name] = replace(splits[name], earliest_rows=file)
                return replace(manifest, splits=splits, same_images_as=other.version)
    return manifest


def _save(path: Path, numbers: np.ndarray) -> File:
    np.save(path, numbers.astype("<i8"))
    return File.of(path)
