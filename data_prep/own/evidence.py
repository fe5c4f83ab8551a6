"""Weighs what folders, tables and sidecars say of each image, and stops where they conflict."""

from collections import Counter
from collections.abc import Mapping, Sequence

from data_prep.errors import DataError
from data_prep.job import Job, listing
from data_prep.options import LAST_FOLDER, SIDECARS
from data_prep.own.cells import Cells
from data_prep.own.folders import Placed
from data_prep.own.items import Item
from data_prep.own.kinds import read_unless_classes
from data_prep.own.tables.columns import one_to_one
from data_prep.own.tables.rows import Listing
from data_prep.splits.names import HELD_OUT
from data_prep.tree import Entry

MOSTLY = 0.75
"""Labels that follow the folders for this share of the images are meant to follow them for all."""

Listed = dict[Entry, tuple[Item, Listing]]
Pair = tuple[Item, Item]
"""An image as a table has it, and as the folders do."""


def combine(
    job: Job, placed: Placed, folder_of: Mapping[Entry, Item], listings: Sequence[Listing]
) -> list[Item]:
    """Every image once, with its split, its label and its group, or why it is not used."""
    listed = _merged(listings)
    leads = any(one.leads for one in listings)
    pairs = [(item, folder_of[file]) for file, (item, _) in listed.items() if file in folder_of]
    overruled = _overruled(job, pairs, listed, leads)
    for folder in (folder for folder in placed.items if folder.split in overruled):
        folder.label = ""
    whole = _settle_splits(job, listed, folder_of)
    from_folders = [folder for item, folder in pairs if not item.label]
    _read_as_values(job, [folder for folder in from_folders if folder.label])
    for item, folder in pairs:
        item.label = item.label or folder.label
    items = [item for item, _ in listed.values()]
    if not leads and len(pairs) == len(items) and all(a.label == b.label for a, b in pairs):
        items = [listed[folder.file][0] for folder in placed.items if folder.file in listed]
    rest = [folder for folder in placed.items if folder.file not in listed]
    _settle_unlisted(job, rest, whole, listings)
    from_folders += [folder for folder in rest if not folder.unused]
    if not job.options.unlabeled:
        splits = {folder.split for folder in from_folders} - overruled
        if any(item.split == "test" and item.label for item in (*items, *rest)):
            splits.discard("val")
        _take_from_folders(job, placed, splits, any(folder.label for folder in from_folders))
    _read_as_values(job, [folder for folder in rest if folder.label and not folder.unused])
    return items + rest


def _read_as_values(job: Job, placed: list[Item]) -> None:
    """Reads the names of folders as tags or as a number, where that kind is wanted."""
    cells = Cells([item.label for item in placed], "value", lambda row: str(placed[row].file))
    if placed and job.wanted_kind and (labels := read_unless_classes(job, cells, "folders")):
        job.kind = labels.kind
        for item, value in zip(placed, labels.values, strict=True):
            item.label = value


def _choice(one: Listing) -> str:
    return f"--labels-from {one.file.name if one.file else SIDECARS}"


def _merged(listings: Sequence[Listing]) -> Listed:
    """Tables may share the work: one with the labels, and a list for each split."""
    listed: Listed = {}
    for one in sorted(listings, key=lambda one: (not one.labels, not one.leads)):
        both = [(listed[i.file][0].label, i.label) for i in one.items if i.file in listed]
        renames = len(both) == len(one.items) and _renames({pair for pair in both if all(pair)})
        for item in one.items:
            first, other = listed.setdefault(item.file, (item, one))
            if first is item:
                continue
            split = _shared_split(first.split, item.split)
            differ = first.label and item.label and first.label != item.label and not renames
            if split is None or differ:
                a, b = (first.label, item.label) if differ else (first.split, item.split)
                raise DataError(
                    f"{item.file} is `{a}` in {other.table.name} and `{b}` in {one.table.name}. "
                    f"Correct one, or name each table to use, as in {_choice(other)}."
                )
            first.split, first.label = split, first.label or item.label
            first.group = first.group or item.group
    return listed


def _renames(pairs: set[tuple[str, str]]) -> bool:
    return one_to_one(pairs) and not {a for a, _ in pairs} & {b for _, b in pairs}


def _shared_split(first: str, second: str) -> str | None:
    splits = {first, second} - {""}
    if splits in ({"trainval", "train"}, {"trainval", "val"}, {"test", "val"}):
        splits -= {"trainval"} if "trainval" in splits else {"val"}
    return None if len(splits) > 1 else next(iter(splits), "")


def _overruled(job: Job, pairs: list[Pair], listed: Listed, leads: bool) -> set[str]:
    """The splits whose folders are not classes. Numbers that follow folders take their names."""
    has_labels = any(item.label for item, _ in pairs)
    if job.kind if has_labels else leads:
        return {folder.split for _, folder in pairs}
    pairs = [(item, folder) for item, folder in pairs if item.label and folder.label]
    if all(item.label.casefold() == folder.label.casefold() for item, folder in pairs):
        return set()
    counts = Counter((item.label, folder.label) for item, folder in pairs)
    usual = dict(pair for pair, _ in reversed(counts.most_common()))
    are_numbers = all(label.isdecimal() for label in usual)
    if one_to_one(set(counts)) and are_numbers and not leads and len(usual) > 1:
        for item, _ in listed.values():
            item.label = usual.get(item.label, item.label)
        return set()
    if not job.options.labels_from and (odd := _odd_one(pairs, usual, are_numbers)):
        one = listed[odd.file][1]
        raise DataError(
            f"{odd.file} is labelled `{odd.label}` in {one.table.name}, which its folder "
            f"contradicts. Correct one, or pass {_choice(one)} or --labels-from {LAST_FOLDER}."
        )
    follows = one_to_one(set(counts)) or all(item.label in item.file.parts for item, _ in pairs)
    if not (follows or job.options.labels_from):
        job.notes.append(
            f"The folders {listing(sorted({name for _, name in counts}))} were not taken as "
            "classes, as the images have other labels. To take them, pass --labels-from top-folder."
        )
    return {folder.split for _, folder in pairs}


def _odd_one(pairs: list[Pair], usual: dict[str, str], are_numbers: bool) -> Item | None:
    """An image in another class's folder. `usual` is the commonest folder of each label."""
    labels = set() if are_numbers else {label.casefold() for label in usual}
    folders = {folder.label.casefold() for _, folder in pairs}
    for item, folder in pairs:
        names = {folder.label.casefold(), item.file.parts[-2].casefold()}
        label = item.label.casefold()
        if labels and label not in names and (names & labels or label in folders):
            return item
    odd = [item for item, folder in pairs if usual[item.label] != folder.label]
    in_step = len(usual) == len(set(usual.values())) > 1
    return odd[0] if odd and in_step and len(odd) <= (1 - MOSTLY) * len(pairs) else None


def _settle_splits(job: Job, listed: Listed, folder_of: Mapping[Entry, Item]) -> set[str]:
    """Gives each listed image its split. Returns the splits that are only what tables list."""
    lists_train = any(item.split.startswith("train") for item, _ in listed.values())
    whole = set()
    for file, (item, one) in listed.items():
        folder = folder_of.get(file) or Item(file)
        stated = item.split.replace("trainval", "train")
        if stated in ("train", "unlabeled") and folder.split in HELD_OUT:
            is_meant = item.split == "trainval" and folder.split == "val"
            if not (is_meant or job.options.labels_from):
                raise DataError(
                    f"{file} lies in a {folder.split} folder, but {one.table.name} has it in "
                    f"{stated}. Correct one, or pass {_choice(one)} or --labels-from top-folder."
                )
        if job.options.folder_level and folder.split:
            stated = ""
        if not stated and (folder.split or one.folder_split):
            job.say("Splits", "the folders' names")
        item.split = stated or folder.split or one.folder_split
        if not item.split and lists_train and not job.options.unlabeled:
            item.unused = "in no split's list"
        if one.file and (stated or one.leads or not folder.label):
            whole.add(item.split or "train")
    return whole


def _settle_unlisted(
    job: Job, rest: list[Item], whole: set[str], listings: Sequence[Listing]
) -> None:
    tables = [one for one in listings if one.file]
    has_labels = any(one.labels for one in tables)
    are_previews = any(one.table.files for one in tables)
    for item in rest:
        is_left = (item.split or "train") in whole or (
            has_labels and not (item.split or item.label)
        )
        if job.options.unlabeled and not are_previews:
            item.unused = ""
        elif is_left and item.split != "unlabeled":
            item.unused = "no table lists them; images in unlabeled/ are pre-trained on"
        if item.split and not item.unused:
            job.say("Splits", "the folders' names")


def _take_from_folders(job: Job, placed: Placed, splits: set[str], has_classes: bool) -> None:
    for split in sorted(splits):
        if split in placed.problems:
            raise placed.problems[split]
    job.notes.extend(
        placed.cautions[split] for split in ("", "train") if split in splits & {*placed.cautions}
    )
    if has_classes:
        job.say("Layout", "class folders")
        level = "innermost " if job.options.folder_level == LAST_FOLDER else ""
        job.say("Labels", f"the {level}folders' names")
