"""A task: its labels, its groups, its metric, and the images that may count in a score."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Metric = Literal["balanced_accuracy", "accuracy"]


@dataclass(frozen=True)
class Truth:
    """The right answers for some images."""

    labels: np.ndarray
    groups: np.ndarray
    """Images of one group, such as a patient's, are not independent of one another."""
    counted: np.ndarray
    """False for an image that was trained on through a copy."""

    @classmethod
    def of(cls, labels: np.ndarray, groups: np.ndarray | None = None) -> "Truth":
        own = np.arange(len(labels)) if groups is None else groups
        return cls(labels, own, np.ones(len(labels), bool))

    def __getitem__(self, rows: np.ndarray) -> "Truth":
        return Truth(self.labels[rows], self.groups[rows], self.counted[rows])

    def __len__(self) -> int:
        """The images that count."""
        return int(self.counted.sum())

    @property
    def num_groups(self) -> int:
        """Of the images that count."""
        return len(np.unique(self.groups[self.counted]))

    def weights(self, metric: Metric) -> np.ndarray:
        """Each image's share of the score. Balanced accuracy gives each class the same."""
        weights = self.counted.astype(float)
        if metric == "balanced_accuracy":
            weights /= np.bincount(self.labels, weights).clip(min=1)[self.labels]
        return weights / (weights.sum() or 1)

    def effective_size(self, metric: Metric) -> float:
        """How many independent images would give a score as steady. A rare class makes it few."""
        shares = np.bincount(np.unique(self.groups, return_inverse=True)[1], self.weights(metric))
        return float(1 / (shares @ shares)) if len(self) else 0.0

    def score(self, predicted: np.ndarray, metric: Metric) -> float | None:
        if not len(self):
            return None
        right, labels = (predicted == self.labels)[self.counted], self.labels[self.counted]
        if metric == "accuracy":
            return float(right.mean())
        counts = np.bincount(labels)
        return float((np.bincount(labels, right)[counts > 0] / counts[counts > 0]).mean())

    def chance(self, metric: Metric) -> float:
        """The score of the best constant answer."""
        return float(np.bincount(self.labels, self.weights(metric)).max())

    def influence(self, right: np.ndarray, metric: Metric) -> np.ndarray:
        """Each group's share of the score's error, from how often each image was answered rightly.

        The variance from the choice of images is the sum of their squares. Each image is set
        against the whole score, not its class's, so a class of one group still adds to it.
        """
        weights = self.weights(metric)
        shares = (weights * (right - weights @ right))[self.counted]
        return np.bincount(np.unique(self.groups[self.counted], return_inverse=True)[1], shares)


@dataclass(frozen=True)
class Task:
    """Classification: each image has one class, which is an index into `classes`."""

    name: str
    classes: tuple[str, ...]
    train: Truth
    test: Truth
    """Of no images, if the task has no test split."""
    metric: Metric = "balanced_accuracy"

    def divide(
        self, predicted: np.ndarray, validation_rows: np.ndarray
    ) -> dict[str, tuple[Truth, np.ndarray]]:
        """`predicted` is [..., the test images and then those of `validation_rows`]."""
        size = len(self.test.labels)
        if predicted.shape[-1] != size + len(validation_rows):
            images = size + len(validation_rows)
            raise ValueError(f"{predicted.shape[-1]} predictions for {images} images")
        validation = self.train[validation_rows], predicted[..., size:]
        return {"test": (self.test, predicted[..., :size]), "validation": validation}

    def scores(self, predicted: np.ndarray, validation_rows: np.ndarray) -> dict[str, Any]:
        """The columns of one fit's results."""
        (test, on_test), (held, on_held) = self.divide(predicted, validation_rows).values()
        return {
            "num_test": len(test),
            "num_test_left_out": len(test.labels) - len(test),
            "accuracy": test.score(on_test, "accuracy"),
            "balanced_accuracy": test.score(on_test, "balanced_accuracy"),
            "val_accuracy": held.score(on_held, "accuracy"),
            "val_balanced_accuracy": held.score(on_held, "balanced_accuracy"),
        }
