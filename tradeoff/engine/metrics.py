"""What Tune is told of a finished step, after its history."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from tradeoff.store.markers import HISTORY, Marker

CHOOSES = "val_accuracy"


def last_records(
    marker: Marker, parents: Iterable[Marker], names: Mapping[str, str]
) -> list[dict[str, Any]]:
    """One record or none. `names` are the step's `metric_names`."""
    metrics = dict(marker.metrics)
    if names:
        metrics = {new: metrics[old] for old, new in names.items() if metrics.get(old) is not None}
    columns = [parent.info.get("columns", {}) for parent in parents]
    if marker.metrics.get("collapsed") or any(found.get("collapsed") for found in columns):
        # The report never chooses a collapsed encoder, and Tune's best result passes over a NaN.
        metrics |= {name: _void(value) for name, value in metrics.items() if CHOOSES in name}
        metrics["collapsed"] = True
    if not metrics and HISTORY not in marker.files:
        metrics = {"seconds": marker.ran["seconds"]}  # Tune shows no config for a silent trial.
    return [metrics] if metrics else []


def _void(value: Any) -> Any:
    return dict.fromkeys(value, math.nan) if isinstance(value, dict) else math.nan
