"""The one way from a candidate and some labels to a model.

A probe, a search's validation, a fine-tuning and an export all call `fit`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.task import Answers, Truth
from tradeoff.models.classifier import Classifier

SplitName = Literal["train", "test", "unlabeled"]


class Model(ABC):
    """A fitted candidate. It answers for the images of its task, and gives a network to save."""

    def __init__(self, truth: Truth, offset: np.ndarray, calibrated: bool, **columns: Any) -> None:
        """`truth` is that of the training images, and `offset` is its `prior_offset`."""
        self.truth, self.offset, self.calibrated = truth, offset, calibrated
        self.columns = columns
        """What the results say of the fit, such as the readout that it chose."""
        self.sharpening = 1.0
        """The factor by which calibration has multiplied its outputs."""

    @abstractmethod
    def outputs(self, split: SplitName, rows: np.ndarray) -> np.ndarray:
        """[rows, outputs], before any sharpening."""

    @abstractmethod
    def network(self) -> Classifier:
        """The encoders and the layer that give `outputs`."""

    def answers(self, outputs: np.ndarray) -> Answers:
        return self.truth.answers(self.sharpening * outputs, self.offset)

    def classifier(self) -> Classifier:
        """The network as it is saved and exported, with its calibration."""
        return self.network().calibrated(self.sharpening, self.offset)


class Candidate(ABC):
    """One or more encoders and a way to fit them, opened on a task. It never sees a test label."""

    truth: Truth
    """Of the training images."""
    num_test: int
    pool_rows: np.ndarray = np.zeros(0, int)
    """The rows of the unlabeled split that it may read."""

    @abstractmethod
    def train(self, rows: np.ndarray, split: LabelSplit) -> Model:
        """Learns from the labels of `rows`. It may look at the other images in `split.rows`."""


@dataclass(frozen=True)
class Fitted:
    model: Model
    answers: Answers
    """For the test images, and then for the split's validation images."""
    columns: dict[str, Any]
    """For its row of results: the labels that it had, and what it chose."""


def fit(
    candidate: Candidate, split: LabelSplit, budget: Budget, draw: int, calibrate: bool = True
) -> Fitted:
    """Fits a model to one draw of the labels, and has it answer for all images that are scored.

    Under cross-validation, each validation image is answered by a model that drew the same budget
    from the other folds. A model that does not calibrate itself is calibrated on those answers.
    """
    model, held = candidate.train(split.draw(budget, draw), split), split.validation_rows
    if split.cross_validated and len(held):
        folds = split.folds()
        each = [
            candidate.train(fold.draw(budget, draw), fold).outputs("train", fold.validation_rows)
            for fold in folds
        ]
        order = np.argsort(np.concatenate([fold.validation_rows for fold in folds]))
        outputs = np.concatenate(each)[order]
    else:
        outputs = model.outputs("train", held)
    if calibrate and not model.calibrated and len(held):
        model.sharpening = candidate.truth.sharpening(outputs, model.offset, held)
    if candidate.num_test:
        outputs = np.concatenate([model.outputs("test", np.arange(candidate.num_test)), outputs])
    return Fitted(model, model.answers(outputs), split.describe(budget, draw) | model.columns)
