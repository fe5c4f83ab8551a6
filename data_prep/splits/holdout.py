"""The test split: drawn for a set that has none, and with no group or copy on both its sides."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import isclose

import numpy as np

from data_prep.catalog import KNOWN
from data_prep.errors import DataError
from data_prep.images.scratch import as_stored
from data_prep.job import AddedLabel, Job, RawSet, counted, listing
from data_prep.manifest import COPIES, LOST_LABELS
from data_prep.splits.added import added_labels, carry_over, same_kind
from data_prep.splits.copies import fingerprints
from data_prep.splits.draws import grouped_draw, stratified_draw
from data_prep.splits.rows import LEFT_OUT, TEST, TRAIN, UNLABELED, Rows
from data_prep.splits.stored import Stored, rows_among

TEST_SHARE = 0.2


def with_test_split(job: Job, raw: RawSet, earlier: Sequence[Stored]) -> RawSet:
    """`raw` numbers its groups across all splits. A known set is not searched for copies.

    The labels that were added to the version before join after the draw, so they do not move it.
    """
    added = _added(job, earlier)
    searches = bool(raw.classes or added) and job.name not in KNOWN
    rows = Rows.of(job, raw, find_copies=searches)
    job.copies_are_settled = searches and not job.options.keep_copies
    share = TEST_SHARE if job.options.test_share is None else job.options.test_share
    if raw.test and job.options.test_share is not None:
        job.notes.append("--test-share was not used, as the set has a test split of its own.")
    if raw.test or not raw.classes:
        places = _apart_from_test(job, rows, rows.places)
    elif not share:
        job.summary["Splits"] = ["no test split"]
        places = rows.places
    else:
        raw = replace(raw, test_share=share)
        kept = _as_earlier(job, rows, earlier[0], share) if earlier else None
        places = _drawn(job, rows, share) if kept is None else kept
    if added and not same_kind(job, raw, earlier[0]):
        job.lost_labels, added = added, []
        job.notes.append(
            f"The labels from `tradeoff label` are of another kind than the files', and were not "
            f"kept. {LOST_LABELS}, beside the contact sheet, lists them."
        )
    if added:
        job.kind = job.kind or earlier[0].kind
        rows = carry_over(job, replace(rows, places=places), added, earlier[0])
        places = rows.places
    _name_left_out(job, rows, places)
    _name_disagreements(job, rows)
    return replace(rows.split(job, places), test_share=raw.test_share)


def _added(job: Job, earlier: Sequence[Stored]) -> list[AddedLabel]:
    try:
        return [] if job.name in KNOWN else added_labels(earlier)
    except DataError as error:  # A damaged version must not stand in the way of a new one.
        job.notes.append(f"The labels from `tradeoff label` could not be kept: {error}")
        return []


def _apart_from_test(job: Job, rows: Rows, places: np.ndarray) -> np.ndarray:
    """Leaves out the copies of test images, and the unlabeled images of their groups."""
    is_test = places == TEST
    out = (places == UNLABELED) & np.isin(rows.given, rows.given[is_test])
    if not job.options.keep_copies:
        out |= ~is_test & np.isin(rows.copies, rows.copies[is_test])
    return np.where(out, LEFT_OUT, places)


def _drawn(job: Job, rows: Rows, share: float) -> np.ndarray:
    labels = job.strata(rows.raw.classes, rows.raw.train.labels)
    groups = rows.groups[: len(labels)]
    num_groups = len(np.unique(groups))
    if rows.raw.train.groups is None and num_groups == len(labels):
        held_out, how = (
            stratified_draw(labels, round(share * len(labels))),
            f"which takes that share of each {job.kind.stratum if job.kind else 'class'}",
        )
    else:
        held_out, how = grouped_draw(labels, groups, share), "which keeps each group whole"
    if not held_out.any():
        in_groups = f" and {num_groups:,} groups" * (num_groups < len(labels))
        raise DataError(
            f"{job.name} has {len(labels):,} images in {len(rows.raw.classes):,} classes"
            f"{in_groups}: too few to set a test split aside. Add images, pass --test-share 0 to "
            "go without one, or pass --unlabeled if the labels are not classes."
            + " If the groups are wrong, pass --group-by none."
            * bool(in_groups)
        )
    job.notes.append(
        f"There was no test split, so {held_out.sum():,} of the {len(labels):,} images were set "
        f"aside as one. They were picked by a seeded draw, {how}."
    )
    job.summary["Splits"] = [f"a seeded draw of {100 * share:g}% for test (see --test-share)"]
    return _holding_out(job, rows, held_out)


def _as_earlier(job: Job, rows: Rows, earlier: Stored, share: float) -> np.ndarray | None:
    """The earlier version's draw, if it leaves the same images to pre-train on as it did then."""
    if job.name in KNOWN or not isclose(earlier.manifest.test_share or 0, share):
        return None
    if not same_kind(job, rows.raw, earlier):  # Its draw was for other strata.
        return None
    with suppress(DataError):
        before = earlier.read()
        assert before.test is not None
        now, tested = (fingerprints(as_stored(x.images)) for x in (rows.raw.train, before.test))
        held_out, groups = np.isin(now, tested), rows.groups[: len(now)]
        if held_out.sum() != len(tested) or np.isin(groups[~held_out], groups[held_out]).any():
            return None
        places = _holding_out(job, rows, held_out)
        if rows_among(rows.split(job, places), before) is not None:
            job.summary["Splits"] = [
                f"the {len(tested):,} test images that were drawn for the version before "
                "(another --test-share draws anew)"
            ]
            return places
    return None


def _holding_out(job: Job, rows: Rows, held_out: np.ndarray) -> np.ndarray:
    places = rows.places.copy()
    places[np.flatnonzero(held_out)] = TEST
    return _apart_from_test(job, rows, places)


def _name_left_out(job: Job, rows: Rows, places: np.ndarray) -> None:
    tests = np.flatnonzero(places == TEST)[::-1]
    original = dict(zip(rows.copies[tests].tolist(), tests.tolist(), strict=True))
    is_copy = (places != TEST) & np.isin(rows.copies, rows.copies[tests])
    if others := ((places == LEFT_OUT) & ~is_copy).sum():
        job.notes.append(
            f"Not used: {counted(others, 'unlabeled image')} from the same groups as test images. "
            "Pre-training on them would raise the test score."
        )
    if not is_copy.any():
        return
    pairs = [
        (rows.paths[row], rows.paths[original[rows.copies[row]]]) for row in is_copy.nonzero()[0]
    ]
    found = f"{len(set(rows.copies[is_copy])):,} of the test images"
    named = listing((f"{copy} (a copy of {test})" for copy, test in pairs), 10)
    if not (places == TRAIN).any():
        raise DataError(
            f"Every training image is a copy of a test image: {named}. Remove the test split to "
            "have one drawn, or pass --keep-copies."
        )
    job.copies["copies_of_test_images"] = dict(pairs)
    what = "were kept, so those test images cannot be scored"
    what = what if job.options.keep_copies else "were left out (see --keep-copies)"
    job.notes.append(
        f"Train or unlabeled images overlap with {found}. The copies, {len(pairs):,} in all, "
        f"{what}: {named}. {COPIES}, beside the contact sheet, lists them all."
    )


def _name_disagreements(job: Job, rows: Rows) -> None:
    labels_of: dict[int, dict[str, str]] = {}
    for row in np.flatnonzero((np.bincount(rows.copies)[rows.copies] > 1) & (rows.labels >= 0)):
        labels = labels_of.setdefault(rows.copies[row], {})
        labels[rows.paths[row]] = rows.raw.classes[rows.labels[row]]
    if labels_of:
        pictures = counted(len(labels_of), "labelled picture")
        job.say(
            "Copies", f"{pictures} found more than once. No split parts a picture from its copies"
        )
    if mixed := [labels for labels in labels_of.values() if len(set(labels.values())) > 1]:
        job.copies["labels_that_disagree"] = mixed
        texts = (listing((f"{path} is `{x}`" for path, x in one.items()), 4) for one in mixed)
        job.notes.append(
            f"The labels disagree among the copies of {counted(len(mixed), 'picture')}: "
            f"{listing(texts, 5, '; ')}. Look at those files, and correct any label that is wrong. "
            f"{COPIES}, beside the contact sheet, lists them all."
        )
