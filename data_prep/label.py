"""Adds labels from a table to a stored data set, as a new version of it."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from data_prep.catalog import KNOWN
from data_prep.class_names import in_order
from data_prep.errors import DataError
from data_prep.job import (
    AddedLabel,
    Job,
    Progress,
    RawSet,
    check_num_classes,
    counted,
    listing,
    working_in,
)
from data_prep.label_kinds import LabelKind
from data_prep.manifest import Manifest
from data_prep.options import Options
from data_prep.output.folder import write_folder
from data_prep.own.cells import Labels
from data_prep.own.labels import caution_on_classes, meaning_no_label, name_blanks
from data_prep.own.spellings import class_meant
from data_prep.own.tables.columns import image_column, label_column
from data_prep.own.tables.find import read_table
from data_prep.own.tables.lookup import Lookup
from data_prep.own.tables.rows import check_labels, note_strays
from data_prep.own.tables.table import Table
from data_prep.splits.added import added_labels
from data_prep.splits.confirm import Confirm
from data_prep.splits.rows import TEST, Rows
from data_prep.splits.stored import Stored
from data_prep.tree import Entry, Home

GUARD = re.compile(r"^'(?=\s*[-=+@])")
"""The apostrophe that keeps a spreadsheet from running a cell."""


def add_labels(
    table: Path, out: Path, *, earlier: list[Stored], options: Options, progress: Progress
) -> Manifest:
    """Fills the empty folder `out` with the first of `earlier`, labelled as the table says."""
    before = earlier[0].manifest
    with working_in(out, before.name) as scratch:
        options = replace(options, keep_aspect=before.keep_aspect)
        job = Job(before.name, before.image_size, scratch, False, progress, options, before.stretch)
        if before.classes:
            if options.label_kind not in (None, before.label_kind):
                raise DataError(f"{before.name} has {before.label_kind}. Drop --label-kind.")
            job.expect(before.label_kind, before.classes)
        job.empty_is_unlabeled, job.copies_are_settled = True, before.copies_are_settled
        job.scale = before.scale | {"range": before.value_range, "bands": before.bands}
        for topic, _, text in (line.removesuffix(".").partition(": ") for line in before.summary):
            if topic in ("Layout", "Values", "Groups") or (topic == "Splits" and before.classes):
                job.say(topic, text)
        raw = _with_test_groups_apart(earlier[0].read())
        was_searched = bool(before.classes) and before.name not in KNOWN
        rows = Rows.of(
            job, raw, find_copies=True, agree=_stored_together(raw) if was_searched else None
        )
        rows = _labelled(job, rows, _read_labels(job, table, rows), table, added_labels(earlier))
        raw = replace(rows.split(job, rows.places), test_share=before.test_share)
        return write_folder(job, raw, out, earlier)


def _stored_together(raw: RawSet) -> Confirm:
    """Whether two images share a stored group. `prepare` has compared their files."""
    numbers, start = [], 0
    for name, samples in raw.splits.items():
        own = np.arange(len(samples.labels))
        alone = -1 - own if name == "test" else start + own
        numbers.append(alone if samples.groups is None else samples.groups)
        start += len(own) * (name != "test")
    groups = np.concatenate(numbers)
    return lambda row, other: bool(groups[row] == groups[other])


def _with_test_groups_apart(raw: RawSet) -> RawSet:
    """A stored test split numbers its groups from 0 again."""
    if not raw.test or raw.test.groups is None:
        return raw
    count = sum(len(samples.labels) for samples in raw.splits.values())
    return replace(raw, test=replace(raw.test, groups=raw.test.groups + count))


def _read_labels(job: Job, path: Path, rows: Rows) -> dict[int, str]:
    """The class of each image that the table labels, by its row in the set."""
    if not path.is_file():
        raise DataError(f"{path} is not a file. Pass --from a table with `path` and `label`.")
    files = (Entry(PurePosixPath(name).parts, Home("", ""), name) for name in rows.paths)
    row_of = {file: row for row, file in enumerate(files)}
    lookup = Lookup(lambda: list(row_of))
    table = read_table(job, Entry.of(path), lookup)
    images = labels = None
    if table:
        images = table.find("path") if "path" in table.keys else image_column(table, lookup)
        labels = label_column(job, table, {images}, set(rows.raw.classes), guess=True)
    if not table or images is None or not labels:
        raise DataError(
            f"{path} labels no image of {job.name}. Give it a column `path`, with names such as "
            f"{rows.paths[-1]}, and a column `label`."
        )
    job.kind = labels.kind
    values = labels.values if labels.kind else _classes_meant(job, table, labels, rows.raw.classes)
    found: dict[int, str] = {}
    for line, (cell, value) in enumerate(zip(table.columns[images], values, strict=True)):
        name = GUARD.sub("", cell).removeprefix("./")
        matches = lookup.matches(name) if name and value else []
        matches = [file for file in matches if file.file_name == name] or matches
        if value and len(matches) != 1:
            may_be = f"may be {listing(x.file_name for x in matches)}" if matches else "is no image"
            raise DataError(
                f"{table.where(line)}: `{cell}` {may_be} of {job.name}. Write the path as "
                f"`suggest` does, such as {rows.paths[-1]}."
            )
        if value and found.setdefault(row_of[matches[0]], value) != value:
            raise DataError(f"{table.where(line)}: {cell} has another label above. Keep one.")
    if not found:
        raise DataError(f"No label is filled in in {path}. Write some in its column `label`.")
    return found


def _classes_meant(job: Job, table: Table, labels: Labels, classes: tuple[str, ...]) -> list[str]:
    values = [GUARD.sub("", value) for value in labels.values]
    first_row = {value: row for row, value in reversed(list(enumerate(values)))}
    meant = {x: class_meant(x, classes, table.where(row)) for x, row in first_row.items()}
    for written, name in meant.items():
        if written != name:
            job.say("Labels", f"`{written}` read as the class `{name}`")
    blanks = meaning_no_label(job, {*meant.values(), *classes}, classes) - set(classes)
    name_blanks(job, Counter(meant[value] for value in values), blanks)
    values = ["" if meant[value] in blanks else meant[value] for value in values]
    check_labels(table, values)
    note_strays(job, table, ["" if value in classes else value for value in values])
    return values


def _merged(job: Job, kind: LabelKind, found: dict[int, str], names: np.ndarray) -> dict[int, str]:
    """What the table does not know of an image stays as it was."""
    whole = kind.covering(found.values())
    if kind.names and (new := whole.names[len(kind.names) :]):
        job.notes.append(
            f"These tags are new, and no earlier image is taken to have them: {listing(new, 10)}. "
            "Check their spelling."
        )
    rows = [row for row in found if names[row]]
    now, before = (whole.values([labels[row] for row in rows]) for labels in (found, names))
    return found | dict(zip(rows, whole.texts(np.where(np.isnan(now), before, now)), strict=True))


def _labelled(
    job: Job, rows: Rows, found: dict[int, str], table: Path, earlier: list[AddedLabel]
) -> Rows:
    """Also lists, for a later `prepare`, which of the set's labels are not those of its files."""
    old, names = rows.raw.classes, rows.names
    if job.kind:
        found = _merged(job, job.kind, found, names)
    changed = {row: found[row] for row in sorted(found) if names[row] != found[row]}
    if tests := [rows.paths[row] for row in changed if rows.places[row] == TEST]:
        raise DataError(
            f"{table} changes the labels of test images: {listing(tests)}. Remove those rows, or "
            "correct the raw files and run `prepare` again."
        )
    new = in_order(set(found.values()) - set(old))
    num_added = sum(not names[row] for row in changed)
    job.say(
        "Labels", f"{counted(num_added, 'label')} added and {len(changed) - num_added:,} corrected"
    )
    if not job.kind:
        check_num_classes(table, len(old) + len(new))
        if new and old:
            job.notes.append(f"These classes are new: {listing(new, 10)}. Check their spelling.")
        caution_on_classes(job, new)
    listed = {one.path: one for one in earlier}
    for row, name in changed.items():
        before = listed.get(path := rows.paths[row])
        listed[path] = AddedLabel(path, name, before.in_files if before else names[row])
    labelled = rows.relabelled(changed, new)
    job.added_labels = [listed[path] for path in labelled.paths if path in listed]
    return labelled
