"""Lists that are joined by an image's number, as CUB's are, made into one table."""

import re
from collections.abc import Sequence
from dataclasses import replace

from data_prep.errors import DataError
from data_prep.own.tables.delimited import mentions_images, read_delimited
from data_prep.own.tables.lookup import Lookup
from data_prep.own.tables.table import Table
from data_prep.splits.names import split_in
from data_prep.tree import IMAGE, Entry, Home

OF_SPLITS = re.compile(r"split|partition", re.IGNORECASE)
OF_LABELS = re.compile(r"(?!(classes|.*names?)$).*(label|class)", re.IGNORECASE)


class JoinError(DataError):
    """The lists belong together but disagree. Passing over them would lose an official split."""


def join_by_id(table: Table, file: Entry, beside: Sequence[Entry]) -> tuple[Table, list[Entry]]:
    """A table of ids and paths, with what the lists of those ids say; and those lists.

    A list is named after its split, or gives each id a split or a label. A split of 1 or 0 without
    a header says whether the image is for training.
    """
    ids, paths = table.columns if len(table.columns) == 2 else ([], [])
    if not (ids and IMAGE.search(paths[0]) and len(set(ids)) == len(ids)):
        return table, []
    by_id = Lookup(lambda: [Entry((name,), Home("", ""), name) for name in ids])
    columns: dict[str, dict[str, str]] = {}
    used = []
    for other in beside:
        split, has_splits = split_in(other.stem), OF_SPLITS.search(other.stem)
        is_list = other.suffix in ("txt", "csv", "tsv") and not mentions_images(other, Lookup(list))
        may_join = (
            other != file and is_list and (split or has_splits or OF_LABELS.match(other.stem))
        )
        one = read_delimited(other, by_id) if may_join else None
        if not one or len(one.columns) > 2 or len(set(one.columns[0])) < len(one.lines):
            continue
        used.append(other)
        if split:
            name = split.replace("trainval", "train")
            columns.setdefault("split", {}).update(dict.fromkeys(one.columns[0], name))
        if len(one.columns) == 2:
            name = "is_train" if set(one.columns[1]) <= {"0", "1"} else "split"
            name = one.header[1] if one.header else name if has_splits and not split else "label"
            columns.setdefault(name, {}).update(zip(*one.columns, strict=True))
        wanted = ids if has_splits and not split else one.columns[0]
        if odd := (set(one.columns[0]) - set(ids)) | (set(wanted) - set(one.columns[0])):
            raise JoinError(f"Only one of {file} and {other} has the id {min(odd)}. Correct that.")
    if not used:
        return table, []
    header = [table.header[1] if table.header else "path", *columns]
    cells = [[value_of.get(name, "") for name in ids] for value_of in columns.values()]
    name = f"{table.name}, joined with {', '.join(other.name for other in used)}"
    return replace(table, name=name, header=header, columns=[paths, *cells]), used
