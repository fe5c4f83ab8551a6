"""The validation split and the label subsets. They depend on the task alone, not on the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tradeoff.evaluation.budget import Budget
from tradeoff.seeding import permutation


def held_out_counts(class_counts: Sequence[int] | np.ndarray, validation: float) -> np.ndarray:
    """Validation takes its share of each class, but never the last image."""
    counts = np.asarray(class_counts)
    return np.minimum(np.rint(validation * counts), np.maximum(counts - 1, 0)).astype(int)


def pool_counts(class_counts: Sequence[int], validation: float) -> list[int]:
    return (np.asarray(class_counts) - held_out_counts(class_counts, validation)).tolist()


def ranks_in_class(labels: np.ndarray, seed: int, purpose: str, draw: int = 0) -> np.ndarray:
    """Each image's place in a seeded shuffle of its own class."""
    shuffled = permutation(len(labels), seed, purpose, draw)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    counts = np.bincount(labels)
    ranks = np.empty(len(labels), np.int64)
    ranks[by_class] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def ranks_of_groups(
    labels: np.ndarray, groups: np.ndarray, seed: int, purpose: str
) -> tuple[np.ndarray, np.ndarray]:
    """As `ranks_in_class`, with one rank for a whole group; and the groups in each class."""
    ranks, _, _ = _ranked_strata(labels, groups, seed, purpose)
    return ranks, np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])


def fold_masks(labels: np.ndarray, groups: np.ndarray, parts: int, wanted: int) -> list[np.ndarray]:
    """The held-out images of `wanted` of `parts` folds: whole groups, and never a whole class."""
    ranks, strata, sizes = _ranked_strata(labels, groups, 0, "folds")
    spare = sizes[strata] > 1
    masks = (spare & (ranks % parts == fold) for fold in range(wanted))
    return [held for mask in masks if (held := _sparing_each_class(mask, labels, groups)).any()]


def _ranked_strata(
    labels: np.ndarray, groups: np.ndarray, seed: int, purpose: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's group's rank and stratum, and the groups in each stratum.

    A group's stratum is its class. Those that span classes make one more stratum, after the rest.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    strata = labels[first].astype(np.int64)
    strata[group[labels != strata[group]]] = int(labels.max()) + 1
    return ranks_in_class(strata, seed, purpose)[group], strata[group], np.bincount(strata)


def _sparing_each_class(held: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`held` without one group for each class that it would take whole."""
    while len(lost := np.flatnonzero(~np.isin(labels, labels[~held]))):
        held = held & (groups != groups[lost[0]])
    return held


@dataclass(frozen=True)
class LabelPool:
    """A training split divided into the images that may be labelled and those held out."""

    labels: np.ndarray
    groups: np.ndarray
    rows: np.ndarray
    validation_rows: np.ndarray
    seed: int

    @classmethod
    def split(
        cls, labels: np.ndarray, groups: np.ndarray | None, validation: float, seed: int
    ) -> "LabelPool":
        groups = np.arange(len(labels)) if groups is None else groups
        ranks, strata, sizes = _ranked_strata(labels, groups, seed, "validation")
        quotas = held_out_counts(sizes, validation)
        if validation and len(sizes) > labels.max() + 1 and sizes[-1] > 1:
            quotas[-1] = max(quotas[-1], 1)  # A few patients may hold all of the images.
        held = _sparing_each_class(ranks < quotas[strata], labels, groups)
        return cls(labels, groups, np.flatnonzero(~held), np.flatnonzero(held), seed)

    @property
    def counts(self) -> list[int]:
        return np.bincount(self.labels[self.rows]).tolist()

    def within(self, rows: np.ndarray) -> "LabelPool":
        """As if the split had only these ascending rows, which hold all of validation's."""
        held = np.isin(rows, self.validation_rows)
        places = np.flatnonzero(~held), np.flatnonzero(held)
        return LabelPool(self.labels[rows], self.groups[rows], *places, self.seed)

    def draw(self, budget: Budget, draw: int) -> np.ndarray:
        """Ascending rows. Stratified, with every class present, and nested as the budget grows."""
        labels, counts = self.labels[self.rows], np.array(self.counts)
        ranks = ranks_in_class(labels, self.seed, "labels", draw)
        if budget.per_class is not None:
            return self.rows[ranks < budget.per_class]
        ties = permutation(len(counts), self.seed, "label ties", draw)
        order = np.lexsort((ties[labels], ranks / counts[labels]))
        return np.sort(self.rows[order[: budget.num_labels(self.counts)]])
