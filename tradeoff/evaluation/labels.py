"""The validation split and the label subsets. They depend on the task alone, not on the encoder.

They are stratified by the task's strata, which for classes are the classes themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tradeoff.evaluation.budget import Budget
from tradeoff.seeding import permutation

Validation = float | Literal["folds"]
FOLDS = 5


def held_out_counts(counts: Sequence[int] | np.ndarray, validation: float) -> np.ndarray:
    """How many of each stratum are held out: its share, but never the last one."""
    counts = np.asarray(counts)
    return np.minimum(np.rint(validation * counts), np.maximum(counts - 1, 0)).astype(int)


def ranks_in_stratum(strata: np.ndarray, seed: int, purpose: str, draw: int = 0) -> np.ndarray:
    """Each image's place in a seeded shuffle of its own stratum."""
    shuffled = permutation(len(strata), seed, purpose, draw)
    counts = np.bincount(strata)
    narrow = strata.astype(np.min_scalar_type(len(counts)))  # NumPy sorts these in linear time.
    by_stratum = shuffled[np.argsort(narrow[shuffled], kind="stable")]
    ranks = np.empty(len(strata), np.int64)
    ranks[by_stratum] = np.arange(len(strata)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def fold_masks(
    strata: np.ndarray, groups: np.ndarray, parts: int, wanted: int, seed: int = 0
) -> list[np.ndarray]:
    """The held-out images of `wanted` of `parts` folds: whole groups, and never a whole stratum."""
    ranks, of_group, sizes = _rank_groups(strata, groups, seed, "folds")
    spare = sizes[of_group] > 1
    masks = (spare & (ranks % parts == fold) for fold in range(wanted))
    return [held for mask in masks if (held := _keep_each_stratum(mask, strata, groups)).any()]


def _rank_groups(
    strata: np.ndarray, groups: np.ndarray, seed: int, purpose: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shuffles the groups within their strata. Groups that span strata make one more, at the end.

    Returns the rank and the stratum of each image's group, and the groups in each stratum.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    own = strata[first].astype(np.int64)
    own[group[strata != own[group]]] = int(strata.max()) + 1
    return ranks_in_stratum(own, seed, purpose)[group], own[group], np.bincount(own)


def _keep_each_stratum(held: np.ndarray, strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Gives back one group of each stratum that `held` would take whole."""
    while len(lost := np.flatnonzero(~np.isin(strata, strata[~held]))):
        held = held & (groups != groups[lost[0]])
    return held


def _with_a_group_of(
    stratum: int, held: np.ndarray, strata: np.ndarray, groups: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """Also holds out the stratum's first group whose loss leaves every stratum an image."""
    own = np.flatnonzero(strata == stratum)
    for group in () if held[own].any() else dict.fromkeys(groups[own[ranks[own].argsort()]]):
        more = held | (groups == group)
        if np.isin(strata, strata[~more]).all():
            return more
    return held


@dataclass(frozen=True)
class LabelSplit:
    """A training split, divided into the `rows` that may be labelled and those held out."""

    strata: np.ndarray
    groups: np.ndarray
    rows: np.ndarray
    validation_rows: np.ndarray
    seed: int
    cross_validated: bool = False
    """Every image may then be labelled, and is validated by a fit without its fold."""

    @classmethod
    def of(
        cls,
        strata: np.ndarray,
        groups: np.ndarray | None,
        validation: Validation,
        seed: int,
        every_stratum: bool = False,
    ) -> "LabelSplit":
        """Draws the validation split, or the folds.

        With `every_stratum`, one whose share rounds to nothing still holds out a group.
        """
        every = np.arange(len(strata))
        groups = every if groups is None else groups
        if validation == "folds":
            held = np.any([every < 0, *fold_masks(strata, groups, FOLDS, FOLDS, seed)], axis=0)
            return cls(strata, groups, every, every[held], seed, cross_validated=True)
        ranks, of_group, sizes = _rank_groups(strata, groups, seed, "validation")
        quotas = held_out_counts(sizes, validation)
        if validation and len(sizes) > strata.max() + 1 and sizes[-1] > 1:
            quotas[-1] = max(quotas[-1], 1)  # A few patients may hold all of the images.
        held = _keep_each_stratum(ranks < quotas[of_group], strata, groups)
        for stratum in np.setdiff1d(strata, strata[held]) if every_stratum and validation else ():
            held = _with_a_group_of(stratum, held, strata, groups, ranks)
        return cls(strata, groups, every[~held], every[held], seed)

    @property
    def counts(self) -> list[int]:
        """The images of each stratum that may be labelled."""
        return np.bincount(self.strata[self.rows]).tolist()

    def folds(self) -> list["LabelSplit"]:
        """Lists the folds, as plain splits that together validate each image once."""
        if not self.cross_validated:
            return [self]
        return [
            LabelSplit(self.strata, self.groups, self.rows[~held], self.rows[held], self.seed)
            for held in fold_masks(self.strata, self.groups, FOLDS, FOLDS, self.seed)
        ]

    def draw(self, budget: Budget, draw: int) -> np.ndarray:
        """Draws the rows to label, ascending. Each stratum has one, and larger budgets add more."""
        strata, counts = self.strata[self.rows], np.array(self.counts)
        ranks = ranks_in_stratum(strata, self.seed, "labels", draw)
        if budget.per_class is not None:
            return self.rows[ranks < budget.per_class]
        ties = permutation(len(counts), self.seed, "label ties", draw)
        order = np.lexsort((ties[strata], ranks / counts[strata]))
        return np.sort(self.rows[order[: max(budget.num_labels(self.counts), np.sum(counts > 0))]])

    def sample(self, count: int, purpose: str) -> np.ndarray:
        """Samples the rows that may be labelled, ascending. A larger sample holds a smaller one."""
        return np.sort(self.rows[permutation(len(self.rows), 0, purpose)[:count]])

    def describe(self, budget: Budget, draw: int) -> dict[str, Any]:
        """The columns of results that say which labels a fit had."""
        num_labels = budget.num_labels(self.counts)
        return {
            "label_fraction": budget.fraction or num_labels / len(self.rows),
            "labels_per_class": budget.per_class,
            "label_draw": draw,
            "num_labels": num_labels,
        }
