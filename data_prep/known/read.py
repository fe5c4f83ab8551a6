"""Finds a known data set among the user's files, in whichever layout it has."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from data_prep.catalog import KNOWN
from data_prep.class_names import family, official_labels
from data_prep.errors import DataError
from data_prep.job import IncompleteError, Job, RawSet
from data_prep.known.gtsrb import read_gtsrb_images, read_gtsrb_pickles
from data_prep.known.idx import read_emnist, read_mnist
from data_prep.known.planar import read_cifar10, read_cifar100, read_imagenet32
from data_prep.known.svhn import read_svhn
from data_prep.own.evidence import combine
from data_prep.own.folders import Folder, read_folders
from data_prep.own.groups import group_tracks
from data_prep.own.labelled import read_items
from data_prep.splits.names import HELD_OUT, TEST_NAMES, TRAIN_NAMES
from data_prep.tree import Entry, Tree, ambiguous

Reader = Callable[[Job, Tree], RawSet | None]
"""Gives None when no file of its layout is there, and raises IncompleteError when some are."""

_GTSRB: dict[str, Reader] = {
    "GTSRB/Final_Training": read_gtsrb_images,
    "train.p": read_gtsrb_pickles,
}
LAYOUTS: dict[str, dict[str, Reader]] = {
    "cifar10": {"data_batch_1, data_batch_1.bin": read_cifar10},
    "cifar100": {"cifar-100-python/train": read_cifar100},
    "svhn": {"train_32x32.mat": read_svhn},
    "gtsrb": _GTSRB,
    "gtsrb-balanced": _GTSRB,
    "imagenet32": {"train_data_batch_1, train_data_batch_1.npz": read_imagenet32},
    "mnist": {"train-images-idx3-ubyte": read_mnist},
    "fashion-mnist": {"train-images-idx3-ubyte": read_mnist},
    "emnist-digits": {"emnist-digits-train-images-idx3-ubyte": read_emnist},
    "emnist-letters": {"emnist-letters-train-images-idx3-ubyte": read_emnist},
}
"""Each set's readers, by a file that tells the layout. Every set may also be class folders."""


def read_known(job: Job, source: Path) -> RawSet:
    layouts = {**LAYOUTS.get(job.name, {}), "train/<class>/ with its classes": _read_class_folders}
    incomplete = None
    for tree in _widening(job, source):
        found_part = None
        for reader in layouts.values():
            try:
                if raw := reader(job, tree):
                    job.summary.setdefault("Layout", [f"the files of {job.name}"])
                    for topic in ("Labels", "Splits"):
                        job.summary.setdefault(topic, ["the set's own"])
                    return raw
            except IncompleteError as error:
                found_part = found_part or error
        incomplete = found_part or incomplete
    raise incomplete or DataError(
        f"Found no {job.name} in {source}: looked for {', '.join(layouts)}. Pass --from its "
        "archive or folder, or prepare your own images under another name."
    )


def _widening(job: Job, source: Path) -> Iterator[Tree]:
    """Ever more files to search, so that nothing is unpacked when the set lies there unpacked."""
    own = family([job.name])

    def may_hold_it(archive: Entry) -> bool:
        return family(archive.parts[-1:]) in (None, own) or archive.path == str(source)

    tree = Tree.at(source)
    if source.is_dir():
        yield from tree.unpacking(job, may_hold_it)
    elif tree.files[0].is_archive:
        yield from tree.unpacking(job, may_hold_it)
        # GTSRB and ImageNet32 come as several archives, of which the user may name one.
        parts = [f for f in Tree.beside(source).files if f.is_archive and family(f.parts) == own]
        if own and len(parts) > 1 and tree.files[0] in parts:
            yield from Tree(source, parts).unpacking(job, may_hold_it)
    else:
        yield Tree.beside(source)


def _read_class_folders(job: Job, tree: Tree) -> RawSet | None:
    own = family([job.name])
    roots = [root for root in Folder.of(tree.files).all_folders() if _has_classes(job, root)]
    owners = [family([tree.source.name, *root.parts]) for root in roots]
    wanted = own if own in owners else None
    roots = [root for root, owner in zip(roots, owners, strict=True) if owner == wanted]
    if len(roots) > 1:
        raise ambiguous(roots)
    if not roots:
        return None
    if not any(test.children for test in roots[0].called(TEST_NAMES)):
        raise tree.lacks("test/<class>/")
    items = combine(job, read_folders(job, roots[0]), {}, [])
    if own == "gtsrb":  # Its official folders, without the table of test labels, get this far.
        if not any(item.label for item in items if item.split in HELD_OUT):
            raise tree.lacks("GT-final_test.csv")
        group_tracks(job, items)
    return read_items(job, tree.source, items)


def _has_classes(job: Job, root: Folder) -> bool:
    """Whether `root/train` holds this set's classes: by name, by number, or as many as it has."""
    names = [name for train in root.called(TRAIN_NAMES) for name in train.children]
    if job.name == "imagenet32" and all(re.fullmatch(r"n?\d+", name) for name in names):
        return bool(names)
    return len(names) == KNOWN[job.name].num_classes or bool(official_labels(job.name, names))
