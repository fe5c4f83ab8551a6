"""A seeded, stratified test split for a set that has none."""

import numpy as np

from data_prep.errors import DataError
from data_prep.job import Job, RawSet

TEST_FRACTION = 0.2


def with_test_split(job: Job, raw: RawSet) -> RawSet:
    labels = raw.train.labels
    held_out = stratified_draw(labels, round(TEST_FRACTION * len(labels)))
    if not held_out.any():
        raise DataError(
            f"{job.name} has {len(labels):,} images in {len(raw.classes):,} classes: too few to "
            "set a test split aside. Add images, or check that the labels are classes."
        )
    job.notes.append(
        f"There was no test split, so {held_out.sum():,} of the {len(labels):,} images were set "
        "aside as one: a seeded draw, stratified by class."
    )
    train = job.select("Splitting train", raw.train, np.flatnonzero(~held_out))
    test = job.select("Splitting test", raw.train, np.flatnonzero(held_out))
    return RawSet(raw.classes, train, test)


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
