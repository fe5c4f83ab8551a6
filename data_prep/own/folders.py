"""Image files in class folders, with or without train and test folders, or in one flat folder."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data_prep.class_names import in_order
from data_prep.errors import DataError
from data_prep.job import Job, listing
from data_prep.options import LAST_FOLDER
from data_prep.own.items import Item
from data_prep.splits.names import (
    HELD_OUT,
    SPLIT_OF,
    TEST_NAMES,
    TRAIN_NAMES,
    UNLABELED,
    UNLABELED_NAMES,
    names_a_part,
    split_in,
    words,
)
from data_prep.tree import Entry, ambiguous

SPLIT_FOLDER = re.compile(
    rf"(?P<prefix>.*[\W_])?(?P<split>{'|'.join(TRAIN_NAMES + TEST_NAMES)})"
    r"([\W_]?(set|data|images|split|labell?ed|\d+))?"
)
NOT_CLASSES = ("images", "imgs", "data", "labeled", "labelled")
OUTSIDE = "outside the class folders"


@dataclass
class Folder:
    """A folder that holds images, at any depth."""

    parts: tuple[str, ...] = ()
    images: list[Entry] = field(default_factory=list)
    children: dict[str, "Folder"] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Iterable[Entry]) -> "Folder":
        root = cls()
        for file in (file for file in files if file.is_image):
            folder = root
            for part in file.parts[:-1]:
                if part not in folder.children:
                    folder.children[part] = cls((*folder.parts, part))
                folder = folder.children[part]
            folder.images.append(file)
        return root

    def all_folders(self) -> list["Folder"]:
        return [self, *(below for child in self.children.values() for below in child.all_folders())]

    def all_images(self) -> list[Entry]:
        return [file for folder in self.all_folders() for file in folder.images]

    def called(self, names: Sequence[str]) -> list["Folder"]:
        """The folders for these splits, in their order: `Train`, `train_set`, `seg_train`."""
        return [c for name in names for c in self.children.values() if c.split_name == name]

    @property
    def split_name(self) -> str | None:
        """A prefix counts only on a folder of folders, since `bullet_train` may be a class."""
        match = SPLIT_FOLDER.fullmatch(self.parts[-1].lower()) if self.parts else None
        return match["split"] if match and (self.children or not match["prefix"]) else None

    def splits(self) -> dict[str, str]:
        """The split of each child that is one, train first. `train` beside `bus` is a class."""
        trains, tests = self.called(TRAIN_NAMES), self.called(TEST_NAMES)
        if trains and (tests or any(train.children for train in trains)):
            return {c.parts[-1]: SPLIT_OF[c.split_name or ""] for c in trains + tests}
        named = {name: split_in(name) for name in self.children}
        if "train" in named.values() and set(named.values()) - {"train"} <= set(HELD_OUT):
            in_turn = sorted(named.items(), key=lambda pair: pair[1] != "train")
            return dict(in_turn) if len(set(named.values())) > 1 else {}
        return {}

    def __str__(self) -> str:
        file = self.all_images()[0]
        return str(Path(str(file)).parents[len(file.parts) - len(self.parts) - 1])


@dataclass
class Placed:
    """What the folders say of every image. A table may know better, so nothing is raised yet."""

    items: list[Item] = field(default_factory=list)
    problems: dict[str, DataError] = field(default_factory=dict)
    cautions: dict[str, str] = field(default_factory=dict)
    """Both by split, for when its labels are taken from the folders."""

    def add(self, files: Iterable[Entry], split: str, unused: str = "") -> None:
        self.items.extend(Item(file, split, unused=unused) for file in files)


def read_folders(job: Job, root: Folder) -> Placed:
    """Takes `root` apart as it reads it."""
    placed = Placed()
    root = _descend(placed, root, "")
    _take_unlabeled(placed, root)
    root = _descend(placed, root, "")
    splits = root.splits() or _tests_without_train(job, root)
    folders = {name: root.children.pop(name) for name in splits}
    if "train" in splits.values():
        placed.add(root.all_images(), "", unused="beside the splits' folders")
    else:
        _by_class(job, placed, _descend(placed, root, ""), "")
    if len(trains := [folders[name] for name in splits if splits[name] == "train"]) > 1:
        placed.problems["train"] = ambiguous(trains)
    for name, split in splits.items():
        if split in HELD_OUT and any(item.label for item in placed.items if item.split == split):
            placed.add(folders[name].all_images(), split, unused=f"a second {split} folder")
            continue
        classes = {item.label.casefold() for item in placed.items if item.split not in HELD_OUT}
        for other in (x for x in folders.values() if split == "train" and len(x.children) > 1):
            classes |= {*map(str.casefold, other.children)}  # train/good, beside test/good and more
        _by_class(job, placed, _descend(placed, folders[name], split, classes), split)
    return placed


def _descend(placed: Placed, folder: Folder, split: str, stop_at: Collection[str] = ()) -> Folder:
    """Goes down through folders that only wrap one other, but not into a class of `stop_at`."""
    while len(folder.children) == 1:
        ((name, child),) = folder.children.items()
        if name.casefold() in stop_at or len(folder.images) >= len(child.all_images()):
            break
        placed.add(folder.images, split, unused=OUTSIDE)
        folder = child
    return folder


def _take_unlabeled(placed: Placed, folder: Folder) -> None:
    """Not from a test folder, where `unlabeled/` is a stand-in class for test images."""
    for name, child in list(folder.children.items()):
        if split_in(name) in HELD_OUT:
            continue
        if set(words(name)) & set(UNLABELED_NAMES) or UNLABELED.fullmatch(name):
            is_test = bool(set(words(name)) & set(TEST_NAMES))
            placed.add(child.all_images(), "test" if is_test else "unlabeled")
            child = Folder()
        _take_unlabeled(placed, child)
        if not (child.images or child.children):
            del folder.children[name]


def _tests_without_train(job: Job, root: Folder) -> dict[str, str]:
    """`test/` beside class folders is a split. Beside `control/` or `invalid/` it is a class."""
    tests = [
        c for c in root.called(TEST_NAMES) if words(c.parts[-1])[0].startswith(("test", "val"))
    ]
    others = [c for c in root.children.values() if c.split_name not in TEST_NAMES]
    chosen = job.options.folder_level
    plainly = len(others) > 1 or any(c.children or c.parts[-1] in NOT_CLASSES for c in others)
    return {
        test.parts[-1]: SPLIT_OF[test.split_name or ""]
        for test in tests
        if others and (test.children or (plainly and test.split_name != "valid" and not chosen))
    }


def _by_class(job: Job, placed: Placed, folder: Folder, split: str) -> None:
    if not folder.children:
        placed.add(folder.images, split)
        return
    level, depth = job.options.folder_level, len(folder.parts)
    nested = {
        below.parts: splits for below in folder.all_folders()[1:] if (splits := below.splits())
    }
    items = []
    for name in in_order(set(folder.children)):
        for below in folder.children[name].all_folders():
            path = below.parts
            inner = [nested.get(path[:i], {}).get(path[i], "") for i in range(depth, len(path))]
            names = [
                part for part, is_split in zip(path[depth:], inner, strict=True) if not is_split
            ]
            label = (names or [""])[-1 if level == LAST_FOLDER else 0]
            own = split if split in HELD_OUT else next(filter(None, inner), split)
            items += [Item(file, own, label) for file in below.images]
    placed.items += items
    placed.add(folder.images, split, unused=OUTSIDE)
    if level:
        return
    if nested:
        problem = DataError(
            f"{next(f for f in folder.all_folders() if f.parts in nested)} has train and test "
            "folders of its own. Pass --from one data set, or say which folders are the classes "
            "with --labels-from top-folder or --labels-from last-folder."
        )
        placed.problems |= dict.fromkeys({item.split for item in items}, problem)
    elif len(folder.images) >= len(items):
        placed.problems[split] = DataError(
            f"{folder} holds {len(folder.images):,} images beside the folders "
            f"{listing(folder.children)}, so it is neither class folders nor one flat folder. "
            "Pass --unlabeled to keep them all, or --labels-from top-folder for the folders alone."
        )
    elif caution := _caution(folder, split, items):
        placed.cautions[split] = caution


def _caution(folder: Folder, split: str, items: list[Item]) -> str:
    leaves = {item.file.parts[-2] for item in items}
    if len(leaves) > 1 and any(item.file.parts[-2] != item.label for item in items):
        return (
            f"The {len(folder.children):,} folders in {folder} ({listing(folder.children)}) were "
            f"taken as the classes, but they hold folders themselves. For the {len(leaves):,} "
            f"innermost folders ({listing(sorted(leaves))}) as the classes, pass --labels-from "
            "last-folder. To keep these, pass --labels-from top-folder."
        )
    if all(map(names_a_part, folder.children)):
        return (
            f"The folders {listing(folder.children)} were taken as the classes. If they are only "
            "parts of one set, pass --unlabeled."
        )
    if not split and (tests := folder.called(TEST_NAMES)):
        return f"{tests[0]} was taken as a class. If it is a split, put the others in train/."
    return ""
