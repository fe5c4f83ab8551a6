"""The kinds of label, and their metrics."""

from typing import Literal

from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.number import Number
from tradeoff.evaluation.tags import Tags
from tradeoff.evaluation.task import Truth

TRUTHS: dict[str, type[Truth]] = {truth.kind: truth for truth in (Classes, Tags, Number)}
"""By the name that a data set gives its kind of label."""
Metric = Literal["accuracy", "balanced_accuracy", "mean_average_precision", "r2"]
TRUTH_OF = {metric: truth for truth in TRUTHS.values() for metric in truth.metrics}


def in_words(metric: str) -> str:
    return "R²" if metric == "r2" else metric.replace("_", " ")
