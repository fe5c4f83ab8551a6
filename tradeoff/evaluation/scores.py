"""From predictions to a row of results. The only place that sees test labels."""

from typing import Any

import numpy as np

from tradeoff.evaluation.labels import LabelPool
from tradeoff.evaluation.settings import Budget


def score(predictions: np.ndarray, test_labels: np.ndarray, pool: LabelPool) -> dict[str, Any]:
    """`predictions` covers the test images, then the validation images."""
    truth = np.concatenate([test_labels, pool.labels[pool.validation_rows]])
    if predictions.shape != truth.shape:
        raise ValueError(f"{len(predictions)} predictions for {len(truth)} images")
    test, validation = np.split(predictions == truth, [len(test_labels)])
    counts = np.bincount(test_labels)
    recalls = np.bincount(test_labels, weights=test)[counts > 0] / counts[counts > 0]
    return {
        "num_test": len(test),
        "accuracy": float(test.mean()),
        "balanced_accuracy": float(recalls.mean()),
        "val_accuracy": float(validation.mean()) if len(validation) else None,
    }


def describe_labels(budget: Budget, draw: int, pool: LabelPool) -> dict[str, Any]:
    num_labels = budget.num_labels(pool.counts)
    return {
        "label_fraction": budget.fraction or num_labels / len(pool.rows),
        "labels_per_class": budget.per_class,
        "label_draw": draw,
        "num_labels": num_labels,
    }
