"""The one way from a candidate and some labels to a model.

A probe, a search's validation, a fine-tuning and an export all call `fit`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.task import Answers, Truth
from tradeoff.models.classifier import Classifier

SplitName = Literal["train", "test", "unlabeled"]
COMPARED_WITH = 2000
"""The most unlabeled images that the labelled ones are compared with."""


class Model(ABC):
    """A fitted candidate. It answers for the images of its task, and gives a network to save."""

    def __init__(self, truth: Truth, offset: np.ndarray, calibrated: bool, **columns: Any) -> None:
        """`truth` is that of the training images, and `offset` is its `prior_offset`."""
        self.truth, self.offset, self.calibrated = truth, offset, calibrated
        self.columns = columns
        """What the results say of the fit, such as the readout that it chose."""
        self.sharpening = truth.unit
        """The factor by which calibration has multiplied its outputs."""
        self.without_pool: Model | None = None
        """For a model that learnt from unlabeled images, its twin that did not."""

    @abstractmethod
    def outputs(self, split: SplitName, rows: np.ndarray) -> np.ndarray:
        """Returns its raw outputs [rows, outputs] for those images, before any sharpening."""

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
    models: Iterable[tuple[Model, np.ndarray]] = [(model, held)]
    if split.cross_validated and len(held):
        models = (
            (candidate.train(f.draw(budget, draw), f), f.validation_rows) for f in split.folds()
        )
    each, typicality = [], []
    for one, rows in models:  # One at a time, since a fold's model may be a whole network.
        each.append((rows, one.outputs("train", rows)))
        typicality += [len(rows) * gap / len(held) for gap in _typicality(one, rows, candidate)]
    in_order, outputs = (np.concatenate(part) for part in zip(*each, strict=True))
    outputs = outputs[np.argsort(in_order)]
    if calibrate and not model.calibrated and len(held):
        model.sharpening = candidate.truth.sharpening(outputs, model.offset, held)
    if candidate.num_test:
        outputs = np.concatenate([model.outputs("test", np.arange(candidate.num_test)), outputs])
    columns = split.describe(budget, draw) | model.columns
    columns |= {"typicality": float(sum(typicality))} if typicality else {}
    return Fitted(model, model.answers(outputs), columns)


def _typicality(model: Model, held: np.ndarray, candidate: Candidate) -> list[float]:
    """How much surer the model is of held-out images than of unlabeled ones, if it can say.

    Images that were picked for labelling tend to be typical, and so easier than the rest. For a
    calibrated model this difference of confidences estimates by how much (Guillory et al.).
    """
    judge, pool = model.without_pool or model, candidate.pool_rows
    if not (judge.calibrated and len(held) and len(pool)):
        return []
    pool = pool[:: math.ceil(len(pool) / COMPARED_WITH)]
    own, others = (judge.answers(judge.outputs(*x)) for x in (("train", held), ("unlabeled", pool)))
    gap = float(own.confidences.mean() - others.confidences.mean())
    return [] if math.isnan(gap) else [gap]
