"""Image files in class folders, with or without train and test folders, or in one flat folder."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data_prep.errors import DataError
from data_prep.job import Job, listing
from data_prep.names import in_order
from data_prep.tree import Entry, ambiguous

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")
"""In order of preference."""
SPLIT_FOLDER = re.compile(
    rf"(?P<prefix>.*[\W_])?(?P<split>{'|'.join(TRAIN_NAMES + TEST_NAMES)})"
    r"([\W_]?(set|data|images|split|\d+))?"
)

Labelled = list[tuple[Entry, str]]
"""Files with their class names. An empty name means unlabeled."""


@dataclass
class Folder:
    """A folder that holds images, at any depth."""

    parts: tuple[str, ...] = ()
    images: list[Entry] = field(default_factory=list)
    children: dict[str, "Folder"] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Sequence[Entry]) -> "Folder":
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

    @property
    def has_splits(self) -> bool:
        """`train` beside `car` and `bus` is a class."""
        trains = self.called(TRAIN_NAMES)
        return bool(trains and (self.called(TEST_NAMES) or any(t.children for t in trains)))

    def __str__(self) -> str:
        file = self.all_images()[0]
        return str(Path(str(file)).parents[len(file.parts) - len(self.parts) - 1])


def list_images(job: Job, root: Folder) -> tuple[Labelled, Labelled]:
    """The train and the test images. There may be no test images."""
    root = _descend(job, root, stop_at=())
    if not root.has_splits:
        return _by_class(job, root), []
    trains = root.called(TRAIN_NAMES)
    if len(trains) > 1:
        raise ambiguous(trains)
    train = _by_class(job, _descend(job, trains[0], stop_at=()))
    classes = {name.casefold() for _, name in train}
    used, test = [trains[0]], []
    for folder in root.called(TEST_NAMES) if classes != {""} else []:
        if (inside := _descend(job, folder, classes)).children:  # Else it has no labels.
            used.append(folder)
            test = _by_class(job, inside)
            break
    if unused := [c for c in root.children.values() if not any(c is u for u in used)]:
        job.notes.append(f"Not used: {listing(unused)}.")
    _pass_over(job, root.images)
    return train, test


def _descend(job: Job, folder: Folder, stop_at: Collection[str]) -> Folder:
    """Goes down through folders that only wrap one other, but not into a class of `stop_at`."""
    while len(folder.children) == 1:
        ((name, child),) = folder.children.items()
        if name.casefold() in stop_at or len(folder.images) >= len(child.all_images()):
            break
        _pass_over(job, folder.images)
        folder = child
    return folder


def _by_class(job: Job, folder: Folder) -> Labelled:
    if not folder.children:
        return [(file, "") for file in folder.images]
    if nested := [child for child in folder.children.values() if child.has_splits]:
        raise DataError(
            f"{nested[0]} has train and test folders of its own, so it is not a class. Pass "
            "--from one data set, laid out as train/<class>/ and test/<class>/."
        )
    names = in_order(set(folder.children))
    labelled = [(file, name) for name in names for file in folder.children[name].all_images()]
    if len(folder.images) >= len(labelled):
        raise DataError(
            f"{folder} holds {len(folder.images):,} images beside the folders "
            f"{listing(folder.children)}, so it is neither class folders nor one flat folder. "
            "Move the images into class folders, or move those folders away."
        )
    _pass_over(job, folder.images)
    return labelled


def _pass_over(job: Job, images: list[Entry]) -> None:
    if images:
        job.notes.append(f"Passed over images outside the class folders: {listing(images)}.")
