"""Lists that are joined by an image's number, as CUB's are, made into one table."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from data_prep.errors import DataError
from data_prep.own.tables.delimited import read_delimited
from data_prep.own.tables.lookup import Lookup
from data_prep.own.tables.table import Table
from data_prep.tree import IMAGE, Entry, Home

OF_SPLITS, OF_LABELS = re.compile(r"split|partition", re.I), re.compile(r"label|class", re.I)


def join_by_id(table: Table, file: Entry, beside: Sequence[Entry]) -> tuple[Table, list[Entry]]:
    """A table of ids and paths, with the columns of the lists that have the same ids; and those.

    A split list of 0 and 1 without a header says whether an image is for training.
    """
    ids, paths = table.columns if len(table.columns) == 2 else ([], [])
    if not (ids and IMAGE.search(paths[0]) and len(set(ids)) == len(ids)):
        return table, []
    by_id = Lookup(lambda: [Entry((name,), Home("", ""), name) for name in ids])
    header, columns, used = [table.header[1] if table.header else "path"], [paths], []
    for other in beside:
        is_split, is_text = OF_SPLITS.search(other.stem), other.suffix in ("txt", "csv", "tsv")
        if other == file or not is_text or not (is_split or OF_LABELS.search(other.stem)):
            continue
        with suppress(DataError):
            one = read_delimited(other, by_id)
            if one and len(one.columns) == 2 and sorted(one.columns[0]) == sorted(ids):
                value_of = dict(zip(*one.columns, strict=True))
                name = "is_train" if set(one.columns[1]) <= {"0", "1"} else "split"
                header.append(one.header[1] if one.header else name if is_split else "label")
                columns.append([value_of[name] for name in ids])
                used.append(other)
    return (replace(table, header=header, columns=columns) if used else table), used
