"""The test split: drawn for a set that has none, and with no group on both of its sides."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from data_prep.errors import DataError
from data_prep.images.photos import ScratchPhotos
from data_prep.images.scratch import Scratch, chunks
from data_prep.job import Job, RawSet, Samples

TEST_SHARE = 0.2


def with_test_split(job: Job, raw: RawSet) -> RawSet:
    """`raw` numbers its groups across all splits. The result keeps only the training split's."""
    if raw.test and _shared_groups(raw.train, raw.test):
        raw = _pooled(job, raw.train, raw.test, raw)
    if not raw.test:
        raw = _drawn(job, raw)
    elif job.options.test_share:
        job.notes.append("--test-share was not used, as the set has a test split of its own.")
    assert raw.test is not None
    unlabeled = raw.unlabeled
    if unlabeled and unlabeled.groups is not None and raw.test.groups is not None:
        apart = ~np.isin(unlabeled.groups, raw.test.groups)
        if not apart.all():
            job.notes.append(f"Not used: {(~apart).sum():,} unlabeled images of the test groups.")
        unlabeled = replace(unlabeled.select(np.flatnonzero(apart)), groups=None)
        unlabeled = unlabeled if apart.any() else None
    return RawSet(raw.classes, _renumbered(raw.train), replace(raw.test, groups=None), unlabeled)


def _shared_groups(train: Samples, test: Samples) -> int:
    if train.groups is None or test.groups is None:
        return 0
    return len(np.intersect1d(train.groups, test.groups))


def _pooled(job: Job, train: Samples, test: Samples, raw: RawSet) -> RawSet:
    problem = f"{_shared_groups(train, test):,} groups have images in both train and test"
    if not job.options.test_share:
        raise DataError(
            f"{problem}, so test scores would be too high. Pass --test-share {TEST_SHARE} to draw "
            "the test split anew by group, or move each group to one side."
        )
    job.notes.append(f"{problem}, so the two were pooled.")
    labels = np.concatenate([train.labels, test.labels])
    groups = np.concatenate([part.groups for part in (train, test) if part.groups is not None])
    batches = ((chunk, labels[:0]) for part in (train, test) for chunk in _as_stored(part.images))
    images = job.collect("Pooling", batches, len(labels)).images
    return replace(raw, train=Samples(images, labels, groups), test=None)


def _as_stored(images: Scratch) -> Iterator[np.ndarray | list[bytes]]:
    if isinstance(images, ScratchPhotos):
        return ([jpeg] for jpeg in images.jpegs())
    return chunks(images)


def _drawn(job: Job, raw: RawSet) -> RawSet:
    labels, groups = raw.train.labels, raw.train.groups
    share = job.options.test_share or TEST_SHARE
    if groups is None:
        held_out = stratified_draw(labels, round(share * len(labels)))
    else:
        held_out = grouped_draw(labels, groups, share)
    if not held_out.any():
        in_groups = "" if groups is None else f" and {len(np.unique(groups)):,} groups"
        raise DataError(
            f"{job.name} has {len(labels):,} images in {len(raw.classes):,} classes{in_groups}: "
            "too few to set a test split aside. Add images, or pass --unlabeled if the labels "
            "are not classes."
        )
    how = "stratified by class" if groups is None else "of whole groups"
    job.notes.append(
        f"There was no test split, so {held_out.sum():,} of the {len(labels):,} images were set "
        f"aside as one: a seeded draw, {how}."
    )
    job.summary["Splits"] = [f"a seeded draw of {100 * share:g}% for test (see --test-share)"]
    train, test = (raw.train.select(np.flatnonzero(mask)) for mask in (~held_out, held_out))
    if untested := len(np.setdiff1d(train.labels, test.labels)):
        job.notes.append(f"{untested:,} classes are too small to give a test image.")
    return replace(raw, train=train, test=test)


def _renumbered(samples: Samples) -> Samples:
    """Each group by the index of its first image, so that its name leaves no mark on the digest."""
    if samples.groups is None:
        return samples
    _, first, group = np.unique(samples.groups, return_index=True, return_inverse=True)
    return replace(samples, groups=first[group])


def grouped_draw(labels: np.ndarray, groups: np.ndarray, share: float) -> np.ndarray:
    """A mask of whole groups, with about `share` of each class. Every class keeps an image.

    Groups come in a seeded order, and are taken while they bring the classes nearer their shares.
    """
    sizes = np.bincount(labels)
    by_group = np.argsort(groups, kind="stable")
    members = np.split(by_group, np.flatnonzero(np.diff(groups[by_group])) + 1)
    members.sort(key=lambda rows: rows[0])
    order = np.random.RandomState(0).permutation(len(members))
    mask, held = np.zeros(len(labels), dtype=bool), np.zeros_like(sizes)
    for filling_gaps in (False, True):
        for rows in (members[index] for index in order if not mask[members[index][0]]):
            classes, counts = np.unique(labels[rows], return_counts=True)
            lacking = share * sizes[classes] - held[classes]
            if filling_gaps:  # A class without a test image cannot be scored.
                wanted = not held[classes].any()
            else:
                wanted = ((lacking**2 - (lacking - counts) ** 2) / sizes[classes]).sum() > 0
            if wanted and (held[classes] + counts < sizes[classes]).all():
                mask[rows] = True
                held[classes] += counts
    return mask


def stratified_draw(labels: np.ndarray, count: int) -> np.ndarray:
    """A mask of about `count` images, in the classes' proportions.

    Every class keeps an image, and gives one if it has two, which small classes may add to `count`.
    """
    sizes = np.bincount(labels)
    quotas, remainders = np.divmod(sizes * count, len(labels))
    quotas[np.argsort(-remainders, kind="stable")[: count - quotas.sum()]] += 1
    quotas = np.minimum(np.maximum(quotas, 1), np.maximum(sizes - 1, 0))
    # RandomState's stream is frozen, so the split and its digest outlive NumPy releases.
    shuffled = np.random.RandomState(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    rank_in_class = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    mask = np.zeros(len(labels), dtype=bool)
    mask[by_class] = rank_in_class < np.repeat(quotas, sizes)
    return mask
