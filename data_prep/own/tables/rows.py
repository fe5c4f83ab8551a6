"""A table's rows as items: each row's image, split, label and group."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from data_prep.errors import DataError
from data_prep.job import Job, counted
from data_prep.label_kinds import NO_TAGS
from data_prep.own.cells import Labels
from data_prep.own.items import Item
from data_prep.own.labels import MISSING, meaning_no_label
from data_prep.own.tables.columns import (
    group_column,
    image_column,
    label_column,
    split_column,
)
from data_prep.own.tables.delimited import SHEETS
from data_prep.own.tables.lookup import Lookup
from data_prep.own.tables.records import DISPUTED
from data_prep.own.tables.table import USUAL_HEADERS, Table
from data_prep.splits.names import names_a_part, split_along, split_in
from data_prep.tree import IMAGE, Entry

NO_GROUP = re.compile(rf"|{MISSING.pattern}|na|inf(inity)?", re.IGNORECASE)


@dataclass(frozen=True)
class Listing:
    """What one table says. An item has a split only where a column or the table's name gives it."""

    table: Table
    file: Entry | None
    """None for sidecars."""
    items: list[Item]
    labels: str
    splits: str
    groups: str
    """Where the labels, the splits and the groups came from, or empty."""
    leads: bool
    """Whether it decides the images and their order, even beside class folders."""

    @property
    def folder_split(self) -> str:
        return split_along(self.file.parts[:-1]) if self.file else ""


def list_rows(
    job: Job,
    table: Table,
    file: Entry | None,
    lookup: Lookup,
    placed: Mapping[Entry, Item],
    *,
    chosen: bool = False,
    with_labels: bool = True,
) -> Listing | None:
    """None if the table is not about these images, or says nothing of them.

    `placed` is what the folders say. A table that the user has `chosen` is believed more readily.
    """
    images = None if table.files or not table.lines else image_column(table, lookup)
    if images is None and not table.files:
        return None
    options = job.options
    has_paths = images is not None and bool(IMAGE.search(table.columns[images][0]))
    for row, cell in enumerate(() if images is None else table.columns[images]):
        if not cell or (has_paths and not IMAGE.search(cell)):
            raise DataError(
                f"{table.where(row)}: `{cell}` is not an image's path. Correct or remove the row."
            )
    groups = group_column(job, table, images)
    splits, row_splits = split_column(table, {images, table.find(options.label_column or "")})
    by_name = split_in(file.stem) if file else ""
    row_splits = [split or by_name for split in row_splits]
    files = table.files or _locate(table, file, images, row_splits, lookup)
    folders = {placed[f].label for f in files if f in placed}
    if not (chosen or table.files or folders):
        return None

    classes = {item.label for item in placed.values()} - {""}
    are_parts = all(map(names_a_part, folders))
    beside_classes = not (chosen or are_parts) and len(classes) > 1 and any(folders)
    with_labels = with_labels and not (options.unlabeled or options.folder_level)
    guess = not beside_classes or bool(by_name and not table.header and len(table.columns) == 2)
    taken = {images, splits, groups}
    labels = label_column(job, table, taken, classes, guess) if with_labels else None
    if not (chosen or by_name or table.files) and _is_an_index(
        table, labels, has_paths, len(placed)
    ):
        return None
    cells = labels.values if labels else [""] * len(files)
    cells = ["" if split == "unlabeled" else x for x, split in zip(cells, row_splits, strict=True)]
    if kind := labels and labels.kind:
        # A split in which no image has a tag is one whose labels are hidden.
        tagged = {
            split for x, split in zip(cells, row_splits, strict=True) if x not in ("", NO_TAGS)
        }
        values = cells = [x * (split in tagged) for x, split in zip(cells, row_splits, strict=True)]
    else:
        blanks = meaning_no_label(job, set(cells), table.classes)
        values = ["" if cell in blanks else cell for cell in cells]
        check_labels(table, values)
    for row in (
        (row for row, split in enumerate(row_splits) if not split) if any(row_splits) else ()
    ):
        if values[row] or not (labels or options.unlabeled):
            raise DataError(
                f"{table.where(row)} has no split. Write train, val, test or unlabeled."
            )
        row_splits[row] = "unlabeled"
    leads = with_labels and has_paths and _leads(table, file, folders, beside_classes)
    if not (any(values) or any(row_splits) or groups is not None or leads or chosen or table.files):
        return None

    if kind:
        job.kind = kind
    else:
        note_strays(job, table, values)
    row_groups = (
        [""] * len(files) if groups is None else _checked_groups(job, table, groups, values)
    )
    # The cells stay, since only all the tables together show whether -1 is a class.
    items = list(map(Item, files, row_splits, cells, row_groups))
    if images is not None:
        items = _each_once(job, table, items, table.columns[images])
    where = table.name if not file else "the Parquet files" if table.files else file.name
    label_origin = f"{labels.origin} of {where}" if labels and any(values) else ""
    split_origin = f"column {table.title(splits)} of {where}" if splits is not None else ""
    split_origin = split_origin or (by_name and f"the name{'s' * bool(table.files)} of {where}")
    group_origin = "" if groups is None else table.title(groups)
    return Listing(table, file, items, label_origin, split_origin, group_origin, leads)


def _leads(table: Table, file: Entry | None, folders: set[str], beside_classes: bool) -> bool:
    """A CSV of paths does, but beside class folders it must be headed as one of labels."""
    if not file or file.suffix not in ("csv", "tsv", *SHEETS) or folders == {*file.parts[-2:-1]}:
        return False
    return not beside_classes or bool(set(USUAL_HEADERS) & set(table.keys))


def _locate(
    table: Table, file: Entry | None, column: int | None, splits: list[str], lookup: Lookup
) -> list[Entry]:
    assert file is not None and column is not None
    folder_split = split_along(file.parts[:-1])
    return [
        lookup.locate(file, cell, splits[row] or folder_split, table.where(row))
        for row, cell in enumerate(table.columns[column])
    ]


def _is_an_index(table: Table, labels: Labels | None, has_paths: bool, num_images: int) -> bool:
    """Checksums give each image a value of its own, and a class map has the ids 0, 1, 2."""
    if not labels or labels.kind or len(set(labels.values)) < len(labels.values):
        return False
    return not table.header and num_images > 3 if has_paths else len(labels.values) < num_images


def check_labels(table: Table, values: list[str]) -> None:
    """Refuses several labels in a cell, and a class that is spelled in two ways."""
    spellings: dict[str, int] = {}
    for row, value in enumerate(values):
        if value.startswith(DISPUTED):
            raise DataError(
                f"{table.where(row)}: the annotators of {table.columns[0][row]} chose different "
                f"labels: {value.removeprefix(DISPUTED)}. In Label Studio, delete or change the "
                "wrong annotation, and export again."
            )
        if re.fullmatch(r"\[.*,.*\]|\{.*\}", value):
            raise DataError(
                f"{table.where(row)}: the labels are {value[:60]}, but an image can have only one. "
                "Pass --label-kind tags for lists of tags, --label-column for another column, or "
                "--unlabeled to pre-train on them."
            )
        alike = spellings.setdefault(value.casefold().rstrip(".,;\0") or value, row)
        # Single letters are classes in both cases, in a set of characters.
        if values[alike] != value and len(value) > 1 and not table.classes:
            raise DataError(
                f"{table.where(row)}: the label `{value}` is `{values[alike]}` in "
                f"{table.where(alike)}. Spell each class one way."
            )


def note_strays(job: Job, table: Table, values: list[str]) -> None:
    """A mistyped label makes a class of one image, among classes of several."""
    counts = Counter(filter(None, values))
    strays = [label for label, count in counts.items() if count == 1]
    if strays and not table.classes and median(counts.values()) >= 3:
        more = f" That also holds for {counted(len(strays) - 1, 'other label')}." * (
            len(strays) > 1
        )
        job.notes.append(
            f"{table.where(values.index(strays[0]))}: no other image there has the label "
            f"{strays[0]!r}.{more} Check the spelling, since each label becomes a class."
        )


def _checked_groups(job: Job, table: Table, column: int, labels: list[str]) -> list[str]:
    """An image without a label may lack a group, as it is on neither side of a split."""
    groups = ["" if NO_GROUP.fullmatch(name) else name for name in table.names(column)]
    for row, group in enumerate(groups if job.options.group_by else ()):
        if not group and (labels[row] or not any(labels)):
            raise DataError(
                f"{table.where(row)}: `{table.columns[column][row]}` in the column "
                f"{table.title(column)} is no group. Give every image one, if only its own."
            )
    return groups


def _each_once(job: Job, table: Table, items: list[Item], cells: list[str]) -> list[Item]:
    """Rows may repeat where they agree, as those of two annotators do."""
    rows: dict[Entry, int] = {}
    for row, item in enumerate(items):
        first = rows.setdefault(item.file, row)
        if (items[first].label, items[first].split) != (item.label, item.split):
            remedy = "" if job.options.unlabeled else ", or pass --unlabeled to read no labels"
            raise DataError(
                f"{table.where(row)}: {cells[row]} is also in {table.where(first)}. "
                f"List each image once: if two annotators differ, keep the right row{remedy}."
            )
    return [items[row] for row in rows.values()]
