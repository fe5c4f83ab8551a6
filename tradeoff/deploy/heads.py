"""From a model's outputs to the answers that a user gets."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from torch import Tensor

from tradeoff.models.classifier import answer_scores

RESERVED = "path", "label", "confidence"


def class_columns(
    outputs: Tensor, offset: Tensor, names: Sequence[str], all_scores: bool
) -> dict[str, Any]:
    confidences, best = answer_scores(outputs, offset).exp().max(dim=1)
    labels = pd.Series([names[index] for index in best.tolist()], dtype=object)
    columns = {"label": labels, "confidence": confidences.double().numpy().round(6)}
    return columns | (_by_name(names, (outputs + offset).softmax(dim=1)) if all_scores else {})


def _by_name(names: Sequence[str], probabilities: Tensor) -> dict[str, Any]:
    """A column for each name. One that is taken gets `p_` in front, as often as it needs."""
    columns: dict[str, Any] = {}
    for name, values in zip(names, probabilities.double().numpy().round(6).T, strict=True):
        header = name
        while header.casefold() in RESERVED or (header != name and header in [*names, *columns]):
            header = f"p_{header}"
        columns[header] = values
    return columns
