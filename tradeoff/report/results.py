"""The table of results of any kind of sweep."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pandas as pd

from tradeoff.engine.graph import Step
from tradeoff.engine.outcomes import Row, rows_of
from tradeoff.engine.survey import Survey
from tradeoff.store.markers import READERS, Marker


class Fit(NamedTuple):
    """A row of results, and where it stands among the rows of its step."""

    row: Row
    marker: Marker
    position: int


def read_fits(survey: Survey) -> list[Fit]:
    """Reads the finished steps' rows, in the graph's order, so that every run gives the same."""

    def read(result: tuple[Step, Mapping[str, Any]]) -> list[Fit]:
        step, front = result
        marker = survey.marker(step)
        rows = rows_of(survey.store, marker, step.scorer) if marker else []
        return [Fit({**front, **row}, marker, n) for n, row in enumerate(rows) if marker]

    with ThreadPoolExecutor(READERS) as threads:
        return [fit for fits in threads.map(read, survey.graph.results) for fit in fits]


def collect(survey: Survey) -> pd.DataFrame:
    rows = [fit.row for fit in read_fits(survey)]
    columns = dict.fromkeys([*survey.sweep.result_columns, *(name for row in rows for name in row)])
    frame = pd.DataFrame(rows, columns=list(columns))
    for name in frame:
        values = [row.get(name) for row in rows]
        if None in values and {type(value) for value in values} == {int, type(None)}:
            frame[name] = frame[name].astype("Int64")  # Or a seed would be written as 1.0.
        elif rows and all(value is None for value in values):
            frame[name] = frame[name].astype(float)
    return frame
