"""From a model's outputs to the answers that a user gets, for each kind of label."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_prep.label_kinds import CLASSES, NumberLabels, TagLabels
from tradeoff.models.classifier import answer_scores

RESERVED = "path", "label", "confidence"


def tag_probabilities(logits: Tensor, offset: Tensor) -> Tensor:
    """Returns the probability of each tag."""
    return (logits + offset).sigmoid()


def number_in_units(outputs: Tensor, offset: Tensor) -> Tensor:
    """Returns the number in the units of the labels, as [images, 1]."""
    return outputs + offset


class Head(ABC):
    ending: ClassVar[Callable[[Tensor, Tensor], Tensor]]
    """What the exported loader does with the layer's outputs and the offset."""
    meaning: ClassVar[str]
    """Of what that gives."""
    onnx_name: ClassVar[str] = "probabilities"

    def onnx(self, outputs: Tensor, offset: Tensor) -> Tensor:
        return type(self).ending(outputs, offset)

    def predicted(self, outputs: Tensor, offset: Tensor) -> np.ndarray:
        """The answers in the form in which a `Truth` scores them."""
        return type(self).ending(outputs.double(), offset).numpy()

    @abstractmethod
    def columns(
        self, outputs: Tensor, offset: Tensor, names: Sequence[str], all_scores: bool
    ) -> dict[str, Any]:
        """The columns that `predict` gives after `path`."""

    @abstractmethod
    def doubt(self, outputs: Tensor, offset: Tensor) -> Tensor:
        """From 0 to 1, how unsure the model is of each image."""


class ClassHead(Head):
    ending = answer_scores
    meaning = "The largest is the answer, and its exponential is the probability that it is right."

    def onnx(self, outputs: Tensor, offset: Tensor) -> Tensor:
        return answer_scores(outputs, offset).exp()

    def predicted(self, outputs: Tensor, offset: Tensor) -> np.ndarray:
        return outputs.argmax(dim=1).numpy()

    def columns(
        self, outputs: Tensor, offset: Tensor, names: Sequence[str], all_scores: bool
    ) -> dict[str, Any]:
        confidences, best = answer_scores(outputs, offset).exp().max(dim=1)
        labels = pd.Series([names[index] for index in best.tolist()], dtype=object)
        columns = {"label": labels, "confidence": confidences.double().numpy().round(6)}
        return columns | (_by_name(names, (outputs + offset).softmax(dim=1)) if all_scores else {})

    def doubt(self, outputs: Tensor, offset: Tensor) -> Tensor:
        """One less the margin between the two likeliest classes."""
        first, second = outputs.softmax(dim=1).topk(2).values.T
        return 1 - (first - second)


class TagHead(Head):
    ending, meaning = tag_probabilities, "Each is the probability that the image has that tag."

    def columns(
        self, outputs: Tensor, offset: Tensor, names: Sequence[str], all_scores: bool
    ) -> dict[str, Any]:
        probabilities = tag_probabilities(outputs, offset)
        labels = TagLabels(tuple(names)).texts((probabilities >= 0.5).double().numpy())
        return {"label": pd.Series(labels, dtype=object)} | _by_name(names, probabilities)

    def doubt(self, outputs: Tensor, offset: Tensor) -> Tensor:
        """One less the margin between yes and no, for the tag of which it is least sure."""
        return 1 - (2 * tag_probabilities(outputs, offset) - 1).abs().amin(dim=1)


class NumberHead(Head):
    ending, onnx_name = number_in_units, "value"
    meaning = "There is only one, which is the number in the units of the labels."

    def columns(
        self, outputs: Tensor, offset: Tensor, names: Sequence[str], all_scores: bool
    ) -> dict[str, Any]:
        values = number_in_units(outputs, offset)[:, 0].numpy()
        return {"value": values.astype(str).astype(float)}  # With no more digits than it has.

    def doubt(self, outputs: Tensor, offset: Tensor) -> Tensor:
        """A regression cannot tell."""
        return torch.ones(len(outputs))


HEADS = {CLASSES: ClassHead(), TagLabels.name: TagHead(), NumberLabels.name: NumberHead()}


def kind_of(about: Mapping[str, Any]) -> str:
    """The kind of label of a card's `classifier`. The first releases had only classes."""
    return about.get("label_kind", CLASSES)


def _by_name(names: Sequence[str], probabilities: Tensor) -> dict[str, Any]:
    """A column for each name. One that is taken gets `p_` in front, as often as it needs."""
    columns: dict[str, Any] = {}
    for name, values in zip(names, probabilities.double().numpy().round(6).T, strict=True):
        header = name
        while header.casefold() in RESERVED or (header != name and header in [*names, *columns]):
            header = f"p_{header}"
        columns[header] = values
    return columns
