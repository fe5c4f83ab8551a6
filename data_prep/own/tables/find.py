"""Finds the tables, lists and sidecars that describe a folder's images, and reads them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data_prep.errors import DataError
from data_prep.job import Job, listing, parsing
from data_prep.options import LAST_FOLDER, SIDECARS, TOP_FOLDER
from data_prep.own.items import Item
from data_prep.own.labels import clear_blanks
from data_prep.own.tables.columns import group_column
from data_prep.own.tables.delimited import (
    SHEETS,
    first_cells,
    mentions_images,
    read_delimited,
    read_workbook,
)
from data_prep.own.tables.joined import JoinError, join_by_id
from data_prep.own.tables.lookup import Lookup
from data_prep.own.tables.parquet import count_images, read_parquet
from data_prep.own.tables.records import read_json, read_json_lines
from data_prep.own.tables.rows import Listing, list_rows
from data_prep.own.tables.sidecars import find_sidecars, read_sidecars
from data_prep.own.tables.table import Table, header_key, plain
from data_prep.splits.names import HELD_OUT, split_along
from data_prep.tree import Entry, Tree, ambiguous

SUFFIXES = ("csv", "tsv", "txt", "lst", "list", "jsonl", "ndjson", "json", "parquet", *SHEETS)
PROSE = re.compile(r"readme|licen[cs]e|copying|changelog|submission", re.IGNORECASE)
CLASS_LIST = re.compile(r"(classes|class[_-]?names|label[_-]?names|labels)\.txt", re.IGNORECASE)


@dataclass
class Tables:
    listings: list[Listing] = field(default_factory=list)
    accounted: set[Entry] = field(default_factory=set)
    """The files that were used, or that a note has named."""
    classes: tuple[str, ...] = ()
    joined: set[Entry] = field(default_factory=set)
    """The lists that name images by the ids of another."""
    candidates: Sequence[Entry] = ()
    """All the files that may be tables."""


def read_table(job: Job, file: Entry, lookup: Lookup) -> Table | None:
    if file.suffix == "parquet":
        return read_parquet(job, file)
    if file.suffix in SHEETS:
        return read_workbook(file, lookup)
    if file.suffix in ("jsonl", "ndjson"):
        return read_json_lines(file)
    return read_json(file) if file.suffix == "json" else read_delimited(file, lookup)


def read_tables(job: Job, tree: Tree, lookup: Lookup, placed: Mapping[Entry, Item]) -> Tables:
    """Where one table shows the labels to be tags or a number, all are read again as such."""
    num_notes, found = len(job.notes), _read_each(job, tree, lookup, placed)
    if job.kind and len(found.listings) > 1:
        del job.notes[num_notes:]
        return _read_each(job, tree, lookup, placed)
    return found


def _read_each(job: Job, tree: Tree, lookup: Lookup, placed: Mapping[Entry, Item]) -> Tables:
    found = Tables()
    pairs = find_sidecars(tree.files)
    found.accounted.update(file for _, sidecars in pairs for file in sidecars)
    files = [f for f in tree.files if f not in found.accounted and f.suffix in SUFFIXES]
    found.candidates = files
    chosen = _chosen(job, tree, files, bool(pairs))
    wants_sidecars = SIDECARS in job.options.labels_from
    if chosen or wants_sidecars:
        files = chosen
    else:
        files = [file for file in files if _may_describe(file, lookup, placed)]
    _check_one_set([file for file in files if file.suffix == "parquet" and count_images(file)])
    # Where tables named after the splits give the labels, others are drafts or predictions.
    named = [file for file in files if chosen or split_along(file.parts)]
    for file in named:
        _add(job, found, file, lookup, placed, chosen=bool(chosen), with_labels=True)
    is_done = any(
        (one.labels or one.table.files) and one.file and split_along(one.file.parts) == "train"
        for one in found.listings
    )
    for file in sorted(set(files) - set(named)):
        if not is_done or job.options.group_by or _names_patients(job, file):
            _add(job, found, file, lookup, placed, chosen=False, with_labels=not is_done)
    if pairs and (
        job.options.unlabeled or job.options.folder_level or (chosen and not wants_sidecars)
    ):
        job.say("Passed over", f"the sidecars of {len(pairs):,} images")
    elif (table := read_sidecars(job, pairs)) and (
        one := list_rows(job, table, None, lookup, placed)
    ):
        found.listings.append(one)
    # Ids such as 1 and 2 may also be the names of files, which a joined list does not mean.
    found.listings = [one for one in found.listings if one.file not in found.joined]
    found.accounted |= found.joined
    _name_classes(job, found, tree)
    return found


def _names_patients(job: Job, file: Entry) -> bool:
    wanted = set(map(header_key, job.options.group_columns))
    return file.suffix != "parquet" and bool(wanted & set(map(header_key, first_cells(file))))


def _chosen(job: Job, tree: Tree, files: list[Entry], has_sidecars: bool) -> list[Entry]:
    choices = [TOP_FOLDER, LAST_FOLDER, *[SIDECARS] * has_sidecars]
    chosen: list[Entry] = []
    for name in (name for name in job.options.labels_from if name not in choices):
        endings = (f"/{Path(name)}", str(Path(name).absolute()))
        if not (matches := [file for file in files if file.shown.endswith(endings)]):
            raise DataError(
                f"--labels-from `{name}` is not a table in {tree.source}. The choices are "
                f"{listing([*choices, *dict.fromkeys(file.name for file in files)], 12)}."
            )
        chosen += [file for file in matches if file not in chosen]
    return chosen


def _may_describe(file: Entry, lookup: Lookup, placed: Mapping[Entry, Item]) -> bool:
    if file.suffix == "parquet":  # Of two copies, the image files are read.
        count, split = count_images(file), split_along(file.parts) or "train"
        return not count or count > sum((i.split or "train") == split for i in placed.values())
    is_per_image = lookup.knows(file.stem) and not split_along(file.parts[-1:])
    return not (PROSE.search(file.stem) or is_per_image) and mentions_images(file, lookup)


def _check_one_set(files: Sequence[Entry]) -> None:
    """A Hugging Face repository may hold several versions of a set, in a folder each."""
    folders = {f.home.shown for f in files if split_along(f.parts) == "train"}
    if len(folders) > 1 and len(
        {f.parts[-2:] if split_along(f.parts[-2:-1]) else f.name for f in files}
    ) < len(files):
        raise ambiguous(sorted(folders))


def _add(
    job: Job,
    found: Tables,
    file: Entry,
    lookup: Lookup,
    placed: Mapping[Entry, Item],
    *,
    chosen: bool,
    with_labels: bool,
) -> None:
    try:
        if table := read_table(job, file, lookup):
            beside = [other for other in found.candidates if other.home == file.home]
            table, joined = join_by_id(table, file, beside)
            found.joined.update(joined)
        if table and not with_labels and group_column(job, table, None) is None:
            return
        one = table and list_rows(
            job, table, file, lookup, placed, chosen=chosen, with_labels=with_labels
        )
    except JoinError:
        raise
    except DataError as error:
        # Notes may mention an image without being a list, and class folders need none.
        is_loose = file.suffix in ("txt", "json", *SHEETS) and not (
            chosen or split_along(file.parts[-1:])
        )
        may_be_labels = file.suffix != "txt" or "label" in file.stem.lower()
        has_classes = any(item.label for item in placed.values())
        if not (is_loose and (has_classes or job.options.unlabeled or not may_be_labels)):
            raise
        job.notes.append(f"Not used: {file}. {error}")
        found.accounted.add(file)
        return
    if one:
        found.listings.append(one)
        found.accounted.add(file)
    elif chosen:
        raise no_images_in(file)


def no_images_in(table: Entry) -> DataError:
    return DataError(
        f"No cell of {table} names an image. Give it a column of paths, such as images/0001.jpg, "
        "or of the files' names without their extensions."
    )


def _name_classes(job: Job, found: Tables, tree: Tree) -> None:
    """Takes the classes that the tables declare, or names numbers after a list of classes."""
    found.classes = next((one.table.classes for one in found.listings if one.table.classes), ())
    clear_blanks(job, [item for one in found.listings for item in one.items], found.classes)
    items = [item for one in found.listings for item in one.items if item.label]
    lists = [f for f in tree.files if CLASS_LIST.fullmatch(f.name) and f not in found.accounted]
    is_led = any(one.leads and one.items[0].split not in HELD_OUT for one in found.listings)
    if not items or len(lists) != 1 or is_led or job.kind:
        return
    with parsing(lists[0], "a list of class names in UTF-8"):
        lines = Path(lists[0].path).read_text(encoding="utf-8-sig").strip().splitlines()
    name_of = {str(number): plain(line.strip()) for number, line in enumerate(lines)}
    numbered = [re.fullmatch(r"(\d+)\s+(\S.*)", line.strip()) for line in lines]
    if is_numbered := bool(found.joined) and all(numbered):
        name_of = {match[1]: plain(match[2]) for match in filter(None, numbered)}
    labels = {item.label for item in items}
    is_clear = is_numbered or "0" in labels  # Otherwise the numbers may as well run from 1.
    if is_clear and labels <= set(name_of) and len({*name_of.values()} - {""}) == len(lines):
        for item in items:
            item.label = name_of[item.label]
        found.classes = tuple(name_of.values())
        found.accounted.add(lists[0])
        job.say("Labels", f"class names from {lists[0].name}")
