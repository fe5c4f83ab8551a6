"""A task: its labels, its groups, its metric, and the images that may count in a score.

A kind of label is a subclass of `Truth`, in a file of its own. Nothing else asks what a label is.
Planning imports these modules, so they need no torch.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


class Answers(NamedTuple):
    """What a model says about some images."""

    predicted: np.ndarray
    confidences: np.ndarray
    """The probability that each answer is right."""


@dataclass(frozen=True)
class Truth(ABC):
    """The right answers for some images, and all that follows from their kind of label."""

    kind: ClassVar[str]
    """Its name in a data set's manifest."""
    metrics: ClassVar[tuple[str, ...]]
    """The scores that it gives. Higher is better, and 1 is the best."""
    default_metric: ClassVar[str]
    scores_are_shares: ClassVar[bool] = True
    """Whether its scores cannot fall below 0."""

    labels: np.ndarray
    groups: np.ndarray
    """Images of one group, such as a patient's, are not independent of one another."""
    counted: np.ndarray
    """False for an image that was trained on through a copy."""

    @classmethod
    def of(cls, labels: np.ndarray, groups: np.ndarray | None = None) -> Self:
        """Makes one in which every image counts, by default each in a group of its own."""
        own = np.arange(len(labels)) if groups is None else groups
        return cls(labels, own, np.ones(len(labels), bool))

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.labels[rows], self.groups[rows], self.counted[rows])

    def __len__(self) -> int:
        """The number of images that count."""
        return int(self.counted.sum())

    def without(self, rows: np.ndarray) -> Self:
        """Returns a copy in which these rows no longer count in a score."""
        counted = self.counted.copy()
        counted[rows] = False
        return replace(self, counted=counted)

    @property
    def num_groups(self) -> int:
        """The number of groups among the images that count."""
        return len(np.unique(self.groups[self.counted]))

    def effective_size(self, metric: str) -> float:
        """Kish's effective sample size, 1 / sum(w^2), where w is each group's share of the score.

        That many independent images would give a score as steady. A rare class makes it small.
        """
        shares = np.bincount(np.unique(self.groups, return_inverse=True)[1], self.weights(metric))
        return float(1 / (shares @ shares)) if len(self) else 0.0

    def weights(self, metric: str) -> np.ndarray:
        """Each image's share of the score."""
        return self.counted / (self.counted.sum() or 1)

    @property
    @abstractmethod
    def strata(self) -> np.ndarray:
        """A small integer for each image. Splits and label draws keep each stratum's share."""

    @property
    @abstractmethod
    def scored(self) -> np.ndarray:
        """The indices of the task's names of which a score on these images says something."""

    def details(self, predicted: np.ndarray) -> dict[str, float | None]:
        """What is stated beside a score, in the labels' own units."""
        return {}

    @abstractmethod
    def score(self, predicted: np.ndarray, metric: str) -> float | None:
        """Scores one model's answers. None if no image counts."""

    @abstractmethod
    def chance(self, metric: str) -> float:
        """The score of the best constant answer."""

    @abstractmethod
    def influence(self, runs: np.ndarray, metric: str) -> np.ndarray:
        """Each group's influence on the mean score of the answers [runs, images].

        The variance that comes from the choice of images is the sum of their squares.
        """

    # The rest is asked of the training images, and says how a model is fitted to them.

    @property
    @abstractmethod
    def present(self) -> np.ndarray:
        """The indices of the task's names for which a model has an output."""

    @property
    def num_outputs(self) -> int:
        """The width of a model's last layer."""
        return len(self.present)

    @property
    def unit(self) -> float:
        """The factor on the outputs of a model that has not been calibrated."""
        return 1.0

    @abstractmethod
    def label_counts(self, rows: np.ndarray) -> np.ndarray:
        """How many of these rows each output has to learn from."""

    @abstractmethod
    def targets(self, rows: np.ndarray) -> np.ndarray:
        """The labels of these rows, in the form that `loss` takes."""

    @staticmethod
    @abstractmethod
    def loss(outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """The training loss of each image."""

    @abstractmethod
    def answers(self, outputs: np.ndarray, offset: np.ndarray) -> Answers:
        """Turns a model's outputs into answers. For classes, `offset` moves only confidences."""

    @abstractmethod
    def prior_offset(self, rows: np.ndarray | None) -> np.ndarray:
        """The offset for a model that was fitted to these rows, or with None to balanced ones."""

    @abstractmethod
    def sharpening(self, outputs: np.ndarray, offset: np.ndarray, rows: np.ndarray) -> float:
        """The factor that calibrates a model's outputs, from those for these held-out rows."""


@dataclass(frozen=True)
class Task:
    name: str
    classes: tuple[str, ...]
    """The names of what is predicted."""
    train: Truth
    test: Truth
    """Of no images, if the task has no test split."""
    metric: str = "balanced_accuracy"

    def divide(
        self, predicted: np.ndarray, validation_rows: np.ndarray
    ) -> dict[str, tuple[Truth, np.ndarray]]:
        """Parts answers for the test images and then `validation_rows`, each with its truth."""
        size = len(self.test.labels)
        if len(predicted) != size + len(validation_rows):
            images = size + len(validation_rows)
            raise ValueError(f"{len(predicted)} predictions for {images} images")
        validation = self.train[validation_rows], predicted[size:]
        return {"test": (self.test, predicted[:size]), "validation": validation}

    def unscored(self, scored: Truth) -> list[str]:
        """The classes that a model can answer, but of which that score says nothing."""
        return [self.classes[index] for index in np.setdiff1d(self.train.present, scored.scored)]

    def scores(self, predicted: np.ndarray, validation_rows: np.ndarray) -> dict[str, Any]:
        """The columns of one fit's results."""
        (test, on_test), (held, on_held) = self.divide(predicted, validation_rows).values()
        return {
            "num_test": len(test),
            "num_test_left_out": len(test.labels) - len(test),
            **{metric: test.score(on_test, metric) for metric in test.metrics},
            **{f"val_{metric}": held.score(on_held, metric) for metric in held.metrics},
            "metric": self.metric,
            "score": test.score(on_test, self.metric),
            "val_score": held.score(on_held, self.metric),
            **test.details(on_test),
            **{f"val_{name}": value for name, value in held.details(on_held).items()},
        }
