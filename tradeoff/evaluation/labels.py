"""The validation split and the label subsets. They depend on the task alone, not on the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tradeoff.evaluation.budget import Budget
from tradeoff.seeding import permutation

Validation = float | Literal["folds"]
FOLDS = 5


def held_out_counts(class_counts: Sequence[int] | np.ndarray, validation: float) -> np.ndarray:
    """Validation takes its share of each class, but never the last image."""
    counts = np.asarray(class_counts)
    return np.minimum(np.rint(validation * counts), np.maximum(counts - 1, 0)).astype(int)


def ranks_in_class(labels: np.ndarray, seed: int, purpose: str, draw: int = 0) -> np.ndarray:
    """Each image's place in a seeded shuffle of its own class."""
    shuffled = permutation(len(labels), seed, purpose, draw)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    counts = np.bincount(labels)
    ranks = np.empty(len(labels), np.int64)
    ranks[by_class] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def fold_masks(
    labels: np.ndarray, groups: np.ndarray, parts: int, wanted: int, seed: int = 0
) -> list[np.ndarray]:
    """The held-out images of `wanted` of `parts` folds: whole groups, and never a whole class."""
    ranks, strata, sizes = _ranked_strata(labels, groups, seed, "folds")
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
class LabelSplit:
    """A training split, divided into the `rows` that may be labelled and those held out."""

    labels: np.ndarray
    groups: np.ndarray
    rows: np.ndarray
    validation_rows: np.ndarray
    seed: int
    cross_validated: bool = False
    """Every image may then be labelled, and is validated by a fit without its fold."""

    @classmethod
    def of(
        cls, labels: np.ndarray, groups: np.ndarray | None, validation: Validation, seed: int
    ) -> "LabelSplit":
        every = np.arange(len(labels))
        groups = every if groups is None else groups
        if validation == "folds":
            held = np.any([every < 0, *fold_masks(labels, groups, FOLDS, FOLDS, seed)], axis=0)
            return cls(labels, groups, every, every[held], seed, cross_validated=True)
        ranks, strata, sizes = _ranked_strata(labels, groups, seed, "validation")
        quotas = held_out_counts(sizes, validation)
        if validation and len(sizes) > labels.max() + 1 and sizes[-1] > 1:
            quotas[-1] = max(quotas[-1], 1)  # A few patients may hold all of the images.
        held = _sparing_each_class(ranks < quotas[strata], labels, groups)
        return cls(labels, groups, every[~held], every[held], seed)

    @property
    def counts(self) -> list[int]:
        """The images of each class that may be labelled."""
        return np.bincount(self.labels[self.rows]).tolist()

    def folds(self) -> list["LabelSplit"]:
        """Plain splits whose validation images are, together, each of its own once."""
        if not self.cross_validated:
            return [self]
        return [
            LabelSplit(self.labels, self.groups, self.rows[~held], self.rows[held], self.seed)
            for held in fold_masks(self.labels, self.groups, FOLDS, FOLDS, self.seed)
        ]

    def draw(self, budget: Budget, draw: int) -> np.ndarray:
        """Ascending rows. Stratified, with every class present, and nested as the budget grows."""
        labels, counts = self.labels[self.rows], np.array(self.counts)
        ranks = ranks_in_class(labels, self.seed, "labels", draw)
        if budget.per_class is not None:
            return self.rows[ranks < budget.per_class]
        ties = permutation(len(counts), self.seed, "label ties", draw)
        order = np.lexsort((ties[labels], ranks / counts[labels]))
        return np.sort(self.rows[order[: max(budget.num_labels(self.counts), np.sum(counts > 0))]])

    def describe(self, budget: Budget, draw: int) -> dict[str, Any]:
        """The columns of results that say which labels a fit had."""
        num_labels = budget.num_labels(self.counts)
        return {
            "label_fraction": budget.fraction or num_labels / len(self.rows),
            "labels_per_class": budget.per_class,
            "label_draw": draw,
            "num_labels": num_labels,
        }
