"""MNIST, Fashion-MNIST and EMNIST: big-endian IDX files, gzipped or not."""

import gzip
import math
import struct
from pathlib import Path

import numpy as np

from data_prep.class_names import CLASSES, MNIST_FAMILIES, family
from data_prep.errors import DataError
from data_prep.job import Job, RawSet, Samples, checked_labels, parsing
from data_prep.tree import Entry, Tree

MAX_BYTES = 1 << 30
FIRST_TRAIN_LABELS = {
    (5, 0, 4, 1, 9, 2, 1, 3, 1, 4): "mnist",
    (9, 0, 0, 3, 0, 2, 7, 2, 5, 5): "fashion",
}


def read_mnist(job: Job, tree: Tree) -> RawSet | None:
    """Several sets share these file names, so each folder is identified before one is taken."""
    files = tree.named(r"(train|t10k)-(images|labels)[-.]idx[13]-ubyte(\.gz)?")
    if not files:
        return None
    folders = {file.parts[:-1] for file in files}
    owners = {folder: _owner(tree, folder, files) for folder in folders}
    wanted = family([job.name])
    if wanted not in owners.values():
        wanted = None
    own = Tree(tree.source, [file for file in files if owners[file.parts[:-1]] == wanted])
    if not own.files:
        raise tree.lacks(f"{job.name}: {files[0]} belongs to another set with the same file names")
    pairs = [_pair(own, prefix) for prefix in ("train", "t10k")]
    return RawSet(
        CLASSES[job.name], _split(job, "train", *pairs[0]), _split(job, "test", *pairs[1])
    )


def read_emnist(job: Job, tree: Tree) -> RawSet | None:
    if not tree.named(rf"{job.name}-(train|test)-.*-ubyte(\.gz)?"):
        return None
    pairs = [_pair(tree, f"{job.name}-{split}") for split in ("train", "test")]
    return RawSet(
        CLASSES[job.name], _split(job, "train", *pairs[0]), _split(job, "test", *pairs[1])
    )


def _owner(tree: Tree, folder: tuple[str, ...], files: list[Entry]) -> str | None:
    """By the first labels, else by the folder's name, else unknown."""
    for file in files:
        if file.parts[:-1] == folder and file.name.startswith("train-labels"):
            first_labels = tuple(_read(file, 1)[:10].tolist())
            if first_labels in FIRST_TRAIN_LABELS:
                return FIRST_TRAIN_LABELS[first_labels]
    source = tree.source if tree.source.is_dir() or folder else tree.source.parent
    named = family([*source.parts[-2 if source.name == "raw" else -1 :], *folder])
    return named if named in MNIST_FAMILIES else None


def _pair(tree: Tree, prefix: str) -> list[Entry]:
    """The images and the labels. Some unpackers turn `images-idx3` into `images.idx3`."""
    return [
        tree.require(
            f"{prefix}-{a}.{b}-ubyte", *(f"{prefix}-{a}-{b}-ubyte{z}" for z in ("", ".gz"))
        )
        for a, b in (("images", "idx3"), ("labels", "idx1"))
    ]


def _split(job: Job, split: str, images_file: Entry, labels_file: Entry) -> Samples:
    images = _read(images_file, 3)
    if job.name.startswith("emnist"):
        images = images.transpose(0, 2, 1)
    first = 1 if job.name == "emnist-letters" else 0
    last = first + len(CLASSES[job.name]) - 1
    labels = checked_labels(labels_file, _read(labels_file, 1), len(images), first, last)
    return job.collect(f"Reading {split}", [(images, labels - first)], len(images))


def _read(file: Entry, num_dims: int) -> np.ndarray:
    with parsing(file, "an IDX file"), Path(file.path).open("rb") as raw:
        # Browsers unpack a download and keep its `.gz`, so the name does not tell.
        stream = gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # noqa: SIM115
        magic, *shape = struct.unpack(f">{num_dims + 1}I", stream.read(4 * num_dims + 4))
        num_bytes = math.prod(shape)
        if magic != 0x800 + num_dims or not 0 < num_bytes <= MAX_BYTES:
            raise DataError(f"{file} does not start as an IDX file does. Download it again.")
        content = stream.read(num_bytes + 1)
        if len(content) != num_bytes:
            raise ValueError(f"its header promises {num_bytes:,} bytes, which it does not match")
        return np.frombuffer(content, np.uint8).reshape(shape)
