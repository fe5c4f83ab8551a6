"""Finds the columns of a table that are tags, with a 1 for each image that has one."""

from collections import Counter
from collections.abc import Sequence

from data_prep.errors import DataError
from data_prep.job import Job, listing
from data_prep.own.cells import Cells, Labels
from data_prep.own.tables.table import LABEL_HEADERS, Table, plain
from data_prep.own.tags import read_tag_columns, tag_value

PLAINLY_SEVERAL = 0.05
"""With fewer rows that have several ones, the columns may be one-hot classes with a slip."""
SLIPS = 0.1


def cells_of(table: Table, column: int) -> Cells:
    header = plain(table.header[column]) if table.keys[column] else f"column {column + 1}"
    return Cells(table.columns[column], header, table.where)


def tag_columns(job: Job, table: Table, free: Sequence[int], guess: bool) -> Labels | None:
    """`free` are the columns that may hold labels. With `guess`, they serve without being named."""
    if job.wanted_kind not in (None, "tags"):
        return None
    if job.options.label_column:
        columns = _named(job, table, job.options.label_column)
    elif job.kind and job.kind.names:
        found = (table.find(name) for name in job.kind.names if table.header)
        columns = [column for column in found if column in free and column is not None]
    else:
        columns = _unnamed(job, table, free, guess)
    return read_tag_columns(job, [cells_of(table, c) for c in columns]) if columns else None


def _named(job: Job, table: Table, asked: str) -> list[int]:
    if (column := table.find(asked)) is not None and (
        "," not in asked or asked in table.header  # `a,b` is not the column `ab`.
    ):
        return [column] * (job.wanted_kind == "tags" and _is_yes_or_no(job, table, column))
    found = {name.strip(): table.find(name.strip()) for name in asked.split(",") if name.strip()}
    columns = [column for column in found.values() if column is not None]
    if columns and len(columns) < len(found):
        missing = next(name for name, column in found.items() if column is None)
        raise DataError(f"{table.name} has no column `{missing}`, but {listing(table.header, 20)}.")
    return columns


def _unnamed(job: Job, table: Table, free: Sequence[int], guess: bool) -> list[int]:
    columns = [column for column in free if _is_yes_or_no(job, table, column)]
    if any(table.keys[c] in (*LABEL_HEADERS, "tags") for c in set(free) - set(columns)):
        return []
    if job.wanted_kind or not (guess and table.header and columns == list(free)):
        return columns * bool(job.wanted_kind)
    rows = zip(*(table.columns[column] for column in columns), strict=True)
    several = sum(sum(tag_value(job, cell) == 1 for cell in row) > 1 for row in rows)
    return columns * (several > max(1, PLAINLY_SEVERAL * len(table.lines)))


def _is_yes_or_no(job: Job, table: Table, column: int) -> bool:
    """A few other cells are slips, which reading the column then names."""
    counts = Counter(table.columns[column])
    slips = sum(count for cell, count in counts.items() if tag_value(job, cell) is None)
    return slips < SLIPS * (counts.total() - counts[""]) or not slips
