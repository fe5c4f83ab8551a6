"""The one way from a candidate and some labels to a model.

A probe, a search's validation, a fine-tuning and an export all call `fit`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.task import Answers, Truth
from tradeoff.models.classifier import Classifier

SplitName = Literal["train", "test", "unlabeled"]
Draw = tuple[Budget, int]
OUTPUTS_AT_ONCE = 320
"""The outputs of all the models that answer in one pass over the features."""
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

    def outputs(
        self, models: Sequence[Model], split: SplitName, rows: np.ndarray
    ) -> list[np.ndarray]:
        """The outputs of several of its models, which may share their reading of the images."""
        return [model.outputs(split, rows) for model in models]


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
    return _fit_together(candidate, split, [(budget, draw)], calibrate)[0]


def fit_each(candidate: Candidate, split: LabelSplit, draws: Sequence[Draw]) -> Iterator[Fitted]:
    """Does as `fit` for each budget and draw, with no calibration, and some of them at a time."""
    count = max(1, OUTPUTS_AT_ONCE // candidate.truth.num_outputs)
    for start in range(0, len(draws), count):
        yield from _fit_together(candidate, split, draws[start : start + count], calibrate=False)


def _fit_together(
    candidate: Candidate, split: LabelSplit, draws: Sequence[Draw], calibrate: bool
) -> list[Fitted]:
    def train(on: LabelSplit) -> list[Model]:
        return [candidate.train(on.draw(*draw), on) for draw in draws]

    models, held = train(split), split.validation_rows
    folds = split.folds() if len(held) else [split]
    by_fold, gaps = [], [list[float]() for _ in draws]
    for fold in folds:  # One at a time, since a fold's model may be a whole network.
        own, rows = models if fold is split else train(fold), fold.validation_rows
        by_fold.append(candidate.outputs(own, "train", rows))
        for found, one in zip(gaps, own, strict=True):
            found += [len(rows) * gap / len(held) for gap in _typicality(one, rows, candidate)]
    order = np.argsort(np.concatenate([fold.validation_rows for fold in folds]))
    on_held = [np.concatenate(each)[order] for each in zip(*by_fold, strict=True)]
    on_test = [each[:0] for each in on_held]
    if candidate.num_test:
        on_test = candidate.outputs(models, "test", np.arange(candidate.num_test))
    fits = []
    for n, model in enumerate(models):
        if calibrate and not model.calibrated and len(held):
            model.sharpening = candidate.truth.sharpening(on_held[n], model.offset, held)
        columns = split.describe(*draws[n]) | model.columns
        columns |= {"typicality": float(sum(gaps[n]))} if gaps[n] else {}
        fits.append(Fitted(model, model.answers(np.concatenate([on_test[n], on_held[n]])), columns))
    return fits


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
