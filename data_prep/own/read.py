"""Reads the user's own images, and accounts for every file that lies with them."""

from collections.abc import Sequence
from dataclasses import replace
from os.path import commonprefix
from pathlib import Path

from data_prep.decoding import arrays
from data_prep.errors import DataError
from data_prep.job import Job, RawSet, listing
from data_prep.options import NO_GROUPS
from data_prep.own.arrays import partners, read_array_files
from data_prep.own.evidence import combine
from data_prep.own.folders import Folder, Placed, read_folders
from data_prep.own.groups import group_by_name
from data_prep.own.items import Item
from data_prep.own.labelled import read_items
from data_prep.own.labels import clear_blanks
from data_prep.own.left_out import find_left_out
from data_prep.own.others import account_for, refuse_labels_of_folders, refuse_volumes
from data_prep.own.patients import group_by_tags, suggest_groups
from data_prep.own.shards import caution_on_archives, merge_shards
from data_prep.own.tables.find import PROSE, SUFFIXES, no_images_in, read_table, read_tables
from data_prep.own.tables.lookup import Lookup
from data_prep.own.tables.parquet import count_images
from data_prep.own.tables.rows import Listing, list_rows
from data_prep.splits.names import split_along, words
from data_prep.tree import Entry, Tree

MAX_PREVIEWS = 2
"""So few pictures beside an archive or arrays only show what it holds."""


def read_own(job: Job, source: Path) -> RawSet:
    if source.is_file() and (file := Entry.of(source)).suffix in SUFFIXES:
        return _read_listed(job, source)
    if source.is_file() and file.suffix in arrays.SUFFIXES:
        return read_array_files(job, source, partners(file, Tree.beside(source).files))
    tree = merge_shards(job, _unpacked(job, source))
    left_out = find_left_out(job, tree.files)
    tree = _unwrapped(replace(tree, files=[x for x in tree.files if x not in left_out]))
    images = [file for file in tree.files if file.is_image]
    containers = [file for file in tree.files if file.suffix in arrays.SUFFIXES]
    has_parquet = any(file.suffix == "parquet" and count_images(file) for file in tree.files)
    if containers and len(images) <= MAX_PREVIEWS and not has_parquet:
        raw = read_array_files(job, source, containers)
        others = [file for file in tree.files if file not in containers]
        account_for(job, others, bool(raw.classes), Lookup(list), {})
        return raw
    placed = read_folders(job, Folder.of(images))
    folder_of = {item.file: item for item in placed.items}
    lookup = Lookup(lambda: list(folder_of), left_out=[x for x in left_out if x.is_image])
    tables = read_tables(job, tree, lookup, folder_of)
    if not (images or tables.listings):
        refuse_volumes(tree.files)
        only = f", only {listing(file.name for file in tree.files)}" if tree.files else ""
        raise DataError(
            f"Found no images in {source}{only}. Pass --from a folder of images, a table that "
            "lists them, Parquet files, arrays, or a zip or tar of one of these."
        )
    items = [x for x in combine(job, placed, folder_of, tables.listings) if x.file not in left_out]
    others = [file for file in tree.files if not (file.is_image or file in tables.accounted)]
    if not any(one.labels for one in tables.listings):
        refuse_labels_of_folders(job, others, items)
    account_for(job, others, any(item.label for item in items), lookup, folder_of)
    items += [Item(file, unused=why) for file, why in left_out.items() if file.is_image]
    raw = _read(job, source, items, tables.listings, tables.classes)
    caution_on_archives(job, tree, raw.classes)
    return raw


def _unpacked(job: Job, source: Path) -> Tree:
    """Archives beside images are taken for copies, unless their split is otherwise missing."""
    has_data, present = False, set[str]()

    def wanted(archive: Entry) -> bool:
        split = split_along((*archive.parts[:-1], *words(archive.name)[:1]))
        return not has_data or (split or "train") not in present

    for tree in Tree.at(source).unpacking(job, wanted):
        has_data, present = _contents(tree)
    return tree


def _contents(tree: Tree) -> tuple[bool, set[str]]:
    """Whether images lie there unpacked, and of which splits."""
    images = [file for file in tree.files if file.is_image]
    containers = {file.parts for file in tree.files if file.suffix == "npz"}
    paths = {file.parts[:-1] for file in images} | containers
    has_data = len(images) > MAX_PREVIEWS or bool(containers)
    return has_data, {split_along(path) or "train" for path in paths}


def _unwrapped(tree: Tree) -> Tree:
    """A folder around everything, such as `test_project/`, says nothing of the splits."""
    data = (f for f in tree.files if f.is_image or f.suffix in SUFFIXES)
    wrapper = tuple(commonprefix([*{f.parts[:-1] for f in data if not PROSE.search(f.stem)}]))  # noqa: RUF071
    if not split_along(wrapper):
        return tree
    depth = len(wrapper)
    files = [
        replace(f, parts=f.parts[depth:]) if f.parts[:depth] == wrapper else f for f in tree.files
    ]
    return replace(tree, files=files)


def _read_listed(job: Job, source: Path) -> RawSet:
    """One table, and only the images that it lists. Their folders can give splits, not labels."""
    file = Entry.of(source)
    lookup = Lookup(lambda: [f for f in Tree.at(source.parent).files if f.is_image], source.parent)
    table = read_table(job, file, lookup)
    one = table and list_rows(job, table, file, lookup, {}, chosen=True)
    if not one:
        raise no_images_in(file)
    clear_blanks(job, one.items, one.table.classes)
    in_order = sorted(item.file for item in one.items if not item.file.span)
    placed = read_folders(job, Folder.of(in_order))
    if not job.options.folder_level:
        placed = Placed([Item(item.file, item.split) for item in placed.items])
    items = combine(
        job,
        placed,
        {item.file: item for item in placed.items},
        [replace(one, leads=not job.options.folder_level)],
    )
    return _read(job, source, items, [one], one.table.classes)


def _read(
    job: Job, source: Path, items: list[Item], listings: Sequence[Listing], classes: tuple[str, ...]
) -> RawSet:
    for one in listings:
        kind = "a table" if one.file else "a sidecar beside each image"
        job.say("Layout", "Parquet" if one.file and one.table.files else f"image files with {kind}")
        for topic, origin in (("Labels", one.labels), ("Splits", one.splits)):
            if origin:
                job.say(topic, origin)
    if "Layout" not in job.summary:
        job.say("Layout", "image files without labels")
    options = job.options
    if options.label_column and not any(one.labels for one in listings):
        headers = dict.fromkeys(name for one in listings for name in one.table.header)
        choices = f"The columns are {listing(headers, 20)}" if headers else "Check its header"
        raise DataError(
            f"--label-column `{options.label_column}` is not a column with labels in any table "
            f"or sidecar of {source}. {choices}."
        )
    _group(job, items, listings)
    return read_items(job, source, items, classes)


def _group(job: Job, items: list[Item], listings: Sequence[Listing]) -> None:
    wanted = job.options.group_by
    if column := next((one.groups for one in listings if one.groups), ""):
        job.say("Groups", f"by the column {column}" + " (see --group-by)" * (not wanted))
    elif wanted == NO_GROUPS or group_by_tags(job, items):
        return
    elif wanted:
        group_by_name(job, items, wanted)
    elif not job.options.unlabeled:
        suggest_groups(job, items)
