"""Seeded draws of a test split: stratified by class, or of whole groups."""

import numpy as np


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
