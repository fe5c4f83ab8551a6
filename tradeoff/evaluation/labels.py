"""The validation split and the label subsets. They depend on the task alone, not on the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tradeoff.evaluation.settings import Budget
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
    """As `ranks_in_class`, with one rank for an original and its copies; and originals a class."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    return ranks_in_class(labels[first], seed, purpose)[group], np.bincount(labels[first])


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
        ranks, originals = ranks_of_groups(labels, groups, seed, "validation")
        held = ranks < held_out_counts(originals, validation)[labels]
        return cls(labels, groups, np.flatnonzero(~held), np.flatnonzero(held), seed)

    @property
    def counts(self) -> list[int]:
        return np.bincount(self.labels[self.rows]).tolist()

    def draw(self, budget: Budget, draw: int) -> np.ndarray:
        """Ascending rows. Stratified, with every class present, and nested as the budget grows."""
        labels, counts = self.labels[self.rows], np.array(self.counts)
        ranks = ranks_in_class(labels, self.seed, "labels", draw)
        if budget.per_class is not None:
            return self.rows[ranks < budget.per_class]
        ties = permutation(len(counts), self.seed, "label ties", draw)
        order = np.lexsort((ties[labels], ranks / counts[labels]))
        return np.sort(self.rows[order[: budget.num_labels(self.counts)]])
