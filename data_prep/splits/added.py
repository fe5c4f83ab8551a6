"""The labels that `tradeoff label` added, which `prepare` carries over to each new version."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from os.path import commonprefix

import numpy as np

from data_prep.errors import DataError
from data_prep.images.form import Form, StoredImages, as_squares
from data_prep.images.scratch import Scratch, as_stored, chunks
from data_prep.job import AddedLabel, Job, RawSet, counted, listing
from data_prep.manifest import LOST_LABELS
from data_prep.splits.copies import find_copies, fingerprints
from data_prep.splits.rows import LEFT_OUT, TEST, Rows
from data_prep.splits.stored import Stored

MADE_BY_LABEL = re.compile(r"Labels: .*\blabels? added and [\d,]+ corrected")
RENAME_SAMPLE = 20
"""So many images of a class that the files no longer have are looked up, for its new name."""


def added_labels(earlier: Sequence[Stored]) -> list[AddedLabel]:
    """Those of the first of `earlier`, in the order of its images."""
    if not earlier:
        return []
    if file := earlier[0].manifest.added_labels:
        return [AddedLabel(**x) for x in json.loads(earlier[0].fetch(file).read_bytes())]
    # The first releases kept no list, so the version is compared with the one from the files.
    from_files = [x for x in earlier if not MADE_BY_LABEL.search(" ".join(x.manifest.summary))]
    if from_files and from_files[0] is earlier[0]:
        return []
    before = from_files[0].labels_by_path() if from_files else {}
    changed = (x for x in earlier[0].labels_by_path().items() if x[1] != before.get(x[0], ""))
    return [AddedLabel(path, label, before.get(path, "")) for path, label in changed if label]


def same_kind(job: Job, raw: RawSet, earlier: Stored) -> bool:
    """Whether the labels of an earlier version answer the question that the files' labels do."""
    before, now = earlier.kind, job.kind
    if before and now:
        return before.name == now.name and now.names in ((), before.names)
    return not raw.classes or before == now


def carry_over(job: Job, rows: Rows, added: list[AddedLabel], earlier: Stored) -> Rows:
    """Gives each label to the same image among `rows`, unless its label in the files has changed.

    An image is known by its pixels, so its file may have been moved or renamed.
    """
    names, labels = rows.names, dict[str, str]()
    with suppress(DataError):
        labels = earlier.labels_by_path()
    by_hand = {x.path for x in added}
    gone = {name for x in added for name in (x.label, x.in_files)} - {"", *rows.raw.classes}
    gone = set() if job.kind else gone  # Only a class can have been renamed.
    witnesses = {
        name: [p for p, x in labels.items() if x == name and p not in by_hand][:RENAME_SAMPLE]
        for name in gone
    }
    wanted = [*by_hand, *(path for paths in witnesses.values() for path in paths)]
    row_of, renamed = _find_again(job, rows, earlier, wanted), {}
    for name, paths in witnesses.items():
        if len(now := {names[row_of[path]] for path in paths if path in row_of} - {""}) == 1:
            renamed[name] = now.pop()
    tested = set(rows.copies[rows.places == TEST].tolist())
    found, lost, overruled = {}, [], []
    for one in added:
        row, label = row_of.get(one.path), renamed.get(one.label, one.label)
        if row is None or (rows.places[row] == LEFT_OUT and rows.copies[row] in tested):
            lost.append(one)
        elif names[row] in ("", one.in_files, renamed.get(one.in_files)):
            found[row] = label
            job.added_labels.append(AddedLabel(rows.paths[row], label, names[row]))
        elif names[row] != label:
            overruled.append(f"{rows.paths[row]} is `{names[row]}`, not `{label}`")
    _tell(job, len(found), lost, overruled)
    if not found:
        return rows
    unknown = set(found.values()) - set(rows.raw.classes)
    new = sorted(unknown) if job.kind else [x for x in earlier.manifest.classes if x in unknown]
    # What was left out although it is no copy belongs to a test group, and now has a label.
    places = rows.places.copy()
    places[[row for row in found if places[row] == LEFT_OUT]] = TEST
    return replace(rows, places=places).relabelled(found, new)


def _tell(job: Job, num_kept: int, lost: list[AddedLabel], overruled: list[str]) -> None:
    if num_kept:
        job.say("Labels", f"{num_kept:,} kept from `tradeoff label`")
    if overruled:
        job.notes.append(
            f"The files now contradict {counted(len(overruled), 'label')} from `tradeoff label`, "
            f"and the files were believed: {listing(overruled, 5, '; ')}."
        )
    if lost:
        job.lost_labels = lost
        job.notes.append(
            f"{counted(len(lost), 'label')} from `tradeoff label` could not be kept, since the "
            f"images are gone, changed or copies of test images: {listing(x.path for x in lost)}. "
            f"{LOST_LABELS}, beside the contact sheet, has them as a table for `tradeoff label`."
        )


def _find_again(job: Job, rows: Rows, earlier: Stored, paths: list[str]) -> dict[str, int]:
    """By its earlier path, each image's row now. Of several copies it takes the closest name."""
    wanted = set(paths)
    try:
        splits = earlier.read().splits.values()
    except DataError:  # Preparing again is how a damaged version is mended.
        return {path: row for row, path in enumerate(rows.paths) if path in wanted}
    rows_with: dict[bytes, list[int]] = {}
    for positions, images in _in_form(job, rows, earlier.form):
        for row, fingerprint in zip(positions.tolist(), fingerprints(images), strict=True):
            rows_with.setdefault(fingerprint, []).append(row)
    found: dict[str, int] = {}
    for samples in splits:
        assert samples.paths is not None
        index = np.flatnonzero([path in wanted for path in samples.paths])
        some = samples.images.select(index)
        same = [rows_with.get(fingerprint, []) for fingerprint in fingerprints(as_stored(some))]
        if changed := [n for n, equal in enumerate(same) if not equal]:  # Perhaps saved again.
            for n, row in _near_copies(job, rows, earlier.form, some.select(np.array(changed))):
                same[changed[n]].append(row)
        for path, candidates in zip(samples.paths[index], same, strict=True):
            if candidates:
                found[path] = max(candidates, key=lambda row: _shared_end(path, rows.paths[row]))
    return found


def _near_copies(job: Job, rows: Rows, form: Form, images: Scratch) -> list[tuple[int, int]]:
    """Pairs of an index into `images` and the row of its copy."""
    positions: list[int] = []

    def squares() -> Iterator[np.ndarray]:
        for some, stored in _in_form(job, rows, form):
            positions.extend(some.tolist())
            yield as_squares(stored)

    copies = find_copies(np.concatenate(list(chunks(images))), squares())
    pairs = zip(copies.test_index.tolist(), copies.source_index.tolist(), strict=True)
    return [(index, positions[source]) for index, source in pairs]


def _in_form(job: Job, rows: Rows, form: Form) -> Iterator[tuple[np.ndarray, StoredImages]]:
    """Runs of rows, with their images as an earlier version would have stored them."""
    assert job.decode_again is not None
    try:
        for positions, images, _ in job.decode_again(rows.paths.tolist(), form):
            job.progress(
                "Finding the labelled images", int(positions.max(initial=0)) + 1, len(rows.paths)
            )
            if len(positions):
                yield positions, images
    except DataError:  # The earlier --bands do not fit these files, so they are other images.
        return


def _shared_end(first: str, second: str) -> tuple[bool, int]:
    """Whether two paths are equal, and how many characters they share at their ends."""
    return first == second, len(commonprefix([first[::-1], second[::-1]]))  # noqa: RUF071
