"""Reading a finished step: its rows of results, and the last record that Tune is told."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from tradeoff.store.markers import HISTORY, Marker
from tradeoff.store.store import Store

Row = dict[str, Any]
VALIDATION = "val_"
"""In the name of every metric that may be chosen by."""


class Scorer(Protocol):
    """Makes the scores of a finished step from its files. It is pickled for the trials."""

    @property
    def name(self) -> str: ...

    def rows(self, store: Store, marker: Marker) -> list[Row]: ...

    def metrics(self, rows: list[Row]) -> Row: ...


def rows_of(store: Store, marker: Marker, scorer: Scorer | None) -> list[Row]:
    return scorer.rows(store, marker) if scorer else store.markers.rows(marker)


def last_records(
    store: Store,
    marker: Marker,
    parents: Iterable[Marker],
    names: Mapping[str, str],
    scorer: Scorer | None,
) -> list[Row]:
    """Returns the final record for Tune, if there is one. `names` are the step's `metric_names`."""
    metrics = marker.metrics | (scorer.metrics(scorer.rows(store, marker)) if scorer else {})
    if names:
        metrics = {new: metrics[old] for old, new in names.items() if metrics.get(old) is not None}
    columns = [parent.info.get("columns", {}) for parent in parents]
    if marker.metrics.get("collapsed") or any(found.get("collapsed") for found in columns):
        # The report never chooses a collapsed encoder, and Tune's best result passes over a NaN.
        metrics |= {name: _void(value) for name, value in metrics.items() if VALIDATION in name}
        metrics["collapsed"] = True
    if not metrics and HISTORY not in marker.files:
        metrics = {"seconds": marker.ran["seconds"]}  # Tune shows no config for a silent trial.
    return [metrics] if metrics else []


def _void(value: Any) -> Any:
    return dict.fromkeys(value, math.nan) if isinstance(value, dict) else math.nan
