"""The table of results of any kind of sweep."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from tradeoff.engine.survey import Survey
from tradeoff.store.markers import READERS


def collect(survey: Survey) -> pd.DataFrame:
    """The rows of the finished steps, in the graph's order, so that every run gives the same."""
    done = [
        (front, marker) for step, front in survey.graph.results if (marker := survey.marker(step))
    ]
    with ThreadPoolExecutor(READERS) as pool:
        tables = pool.map(survey.store.markers.rows, [marker for _, marker in done])
        rows = [
            {**front, **row}
            for (front, _), found in zip(done, tables, strict=True)
            for row in found
        ]
    columns = dict.fromkeys([*survey.sweep.result_columns, *(name for row in rows for name in row)])
    frame = pd.DataFrame(rows, columns=list(columns))
    for name in frame:
        values = [row.get(name) for row in rows]
        if None in values and {type(value) for value in values} == {int, type(None)}:
            frame[name] = frame[name].astype("Int64")  # Or a seed would be written as 1.0.
        elif rows and all(value is None for value in values):
            frame[name] = frame[name].astype(float)
    return frame
