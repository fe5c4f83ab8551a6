"""What every reader is given, and what it gives back."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import DataError
from data_prep.images.form import Form, StoredImages
from data_prep.images.photos import ScratchPhotos
from data_prep.images.scratch import CHUNK_BYTES, Scratch, ScratchImages
from data_prep.images.values import Scale, Seen
from data_prep.label_kinds import BETWEEN, LabelKind, label_kind
from data_prep.options import Options

Progress = Callable[[str, int, int], None]
Batch = tuple[np.ndarray | list[bytes], np.ndarray]
"""uint8 images, [n, H, W] or [n, H, W, 1, 3 or 4], or finished photographs; and their labels."""
DecodeAgain = Callable[[Sequence[str], Form], Iterator[tuple[np.ndarray, StoredImages, Seen]]]
"""Reads images by their paths in another form. It yields runs, with their places in the list."""

MAX_CLASSES = 25_000


class IncompleteError(DataError):
    """Part of a data set was found. The rest may lie in an archive that is still packed."""


class NoSpaceError(DataError):
    """The files may be whole, but the disk is too full to prepare them."""


@dataclass(frozen=True)
class AddedLabel:
    path: str
    label: str
    in_files: str
    """The label that the files gave that image, or empty."""


@dataclass(frozen=True)
class Samples:
    images: Scratch
    labels: np.ndarray
    groups: np.ndarray | None = None
    """Images with the same number must stay on one side of every split."""
    paths: np.ndarray | None = None
    """Each image's file, or its array and row. A known set has none."""

    def select(self, index: np.ndarray) -> "Samples":
        columns = (None if x is None else x[index] for x in (self.groups, self.paths))
        return Samples(self.images.select(index), self.labels[index], *columns)


@dataclass(frozen=True)
class RawSet:
    classes: tuple[str, ...]
    """Empty when the set is unlabeled. For tags or a number, each label that occurs, as text."""
    train: Samples
    test: Samples | None
    unlabeled: Samples | None = None
    """More images to pre-train on, beside a labelled `train`."""
    test_share: float | None = None
    """The share with which `test` was drawn, if it was."""

    @property
    def splits(self) -> dict[str, Samples]:
        found = {"train": self.train, "test": self.test, "unlabeled": self.unlabeled}
        return {split: samples for split, samples in found.items() if samples}


@dataclass
class Job:
    name: str
    size: int
    """0 until the images' own size has chosen it."""
    scratch: Path
    skip_unreadable: bool
    progress: Progress
    options: Options = field(default_factory=Options)
    stretch: bool = False
    """Whether an image is squeezed to a square, and not cut to one."""
    notes: list[str] = field(default_factory=list)
    """Warnings."""
    summary: dict[str, list[str]] = field(default_factory=dict)
    """What was understood, by topic: Layout, Labels, Splits, Values and so on."""
    scale: dict[str, Any] = field(default_factory=dict)
    """The fields of the Scale that the images' values settled."""
    copies: dict[str, Any] = field(default_factory=dict)
    """The copies that the notes name, in full."""
    copies_are_settled: bool = False
    """For the manifest's field of that name."""
    excluded_by: set[str] = field(default_factory=set)
    """The patterns of --exclude that have matched."""
    folder: str = ""
    """What the images' paths are stored from: the source, or the folder that holds it."""
    decode_again: DecodeAgain | None = None
    """Set once the user's own images have been read."""
    added_labels: list[AddedLabel] = field(default_factory=list)
    lost_labels: list[AddedLabel] = field(default_factory=list)
    """The labels from `tradeoff label` that this version has, and those that it could not keep."""
    kind: LabelKind | None = None
    """Of the labels, once they are known to be tags or a number."""
    between_tags: str = ""
    """What parts the tags in a cell, once a table has shown it. Empty for spaces."""
    empty_is_unlabeled: bool = False
    """Whether an empty cell among lists of tags has yet to be filled in."""
    model: Mapping[str, Any] | None = None
    """For images that are read to be scored on: the `classifier` section of that model's card."""

    def say(self, topic: str, text: str) -> None:
        if text not in self.summary.setdefault(topic, []):
            self.summary[topic].append(text)

    def path_of(self, file: object) -> str:
        return os.path.normpath(str(file)).removeprefix(f"{self.folder.rstrip('/')}/")

    @property
    def wanted_kind(self) -> str | None:
        """The name of the kind of label, if it is settled."""
        return self.kind.name if self.kind else self.options.label_kind

    def expect(self, kind: str, names: Sequence[str]) -> None:
        """Settles the kind of label as that of a stored set or a model, with its names."""
        self.kind, self.options = label_kind(kind, names), replace(self.options, label_kind=kind)
        self.between_tags = BETWEEN * any(" " in name for name in names)

    def strata(self, classes: Sequence[str], labels: np.ndarray) -> np.ndarray:
        """What a split must keep the shares of, for labels that are indices into `classes`."""
        if not self.kind:
            return labels
        return self.kind.strata(self.kind.covering(classes).values(classes)[labels])

    @property
    def chunk_images(self) -> int:
        return CHUNK_BYTES // (self.size**2 * 3)

    def collect(self, what: str, batches: Iterable[Batch], total: int) -> Samples:
        """Streams batches to a scratch file at the job's size. `total` may be an estimate."""
        self._check_space(total)
        labels, done = [], 0
        form = Form(self.size, self.stretch, self.options.keep_aspect, Scale())

        def chunks() -> Iterator[Any]:
            nonlocal done
            for images, batch_labels in batches:
                for start in range(0, len(images), self.chunk_images):
                    chunk = images[start : start + self.chunk_images]
                    yield chunk if isinstance(chunk, list) else form.from_pixels(chunk)
                    done += len(chunk)
                    self.progress(what, done, max(done, total))
                labels.append(np.asarray(batch_labels, dtype=np.int64))

        # Written, not mapped: on a full disk a write raises, where a mapped page kills.
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
            if self.options.keep_aspect:
                jpegs = (jpeg for chunk in chunks() for jpeg in chunk)
                stored: Scratch = ScratchPhotos.write(file, jpegs, self.size)
            else:
                for chunk in chunks():
                    file.write(chunk.data)
                stored = ScratchImages.filling(file.name, self.size, done)
        if not done:
            raise DataError(f"{what} of {self.name} gave no images. Check the files in --from.")
        if done < total:
            self.progress(what, done, done)
        return Samples(stored, np.concatenate(labels))

    def _check_space(self, num_images: int) -> None:
        bytes_a_pixel = 0.5 if self.options.keep_aspect else 3
        needed = 2 * num_images * self.size**2 * bytes_a_pixel  # the scratch file, then the beton
        free = shutil.disk_usage(self.scratch).free
        if needed > free:
            raise NoSpaceError(
                f"{num_images:,} images at --size {self.size} need {needed / 1e9:,.1f} GB, and "
                f"{self.scratch.parent} has {free / 1e9:,.1f} GB free. Free some space, or choose "
                "a smaller --size, or set TRADEOFF_CACHE to a folder with room."
            )


@contextmanager
def working_in(out: Path, name: str) -> Iterator[Path]:
    """A scratch folder inside `out`. While it is in use, the system's errors are DataErrors."""
    try:
        # The leading dot hides the folder from the search, when `out` lies under the source.
        with tempfile.TemporaryDirectory(prefix=".scratch-", dir=out.absolute()) as scratch:
            yield Path(scratch)
    except OSError as error:
        remedy = "Check that path"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space, or set TRADEOFF_CACHE to a folder with room"
        raise DataError(
            f"Cannot prepare {name}: {error.filename or out}: {error.strerror or error}. {remedy}."
        ) from error


@contextmanager
def parsing(file: object, kind: str) -> Iterator[None]:
    """Blames `file` for whatever a parser raises: on damaged bytes that can be any error."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None and error.errno != errno.EINVAL:
            raise  # The system's fault, such as a full disk, and not the file's.
        raise DataError(
            f"Cannot read {file} as {kind}: {str(error) or type(error).__name__}. "
            "Download or export it again."
        ) from error


def checked_labels(file: object, raw: object, count: int, first: int, last: int) -> np.ndarray:
    """`raw` as `count` whole numbers from `first` to `last`."""
    labels = np.asarray(raw).reshape(-1)
    if len(labels) != count:
        raise DataError(
            f"{file} has {len(labels):,} labels for {count:,} images. Download it again."
        )
    wrong = labels[~np.isin(labels, np.arange(first, last + 1))]
    if len(wrong):
        raise DataError(
            f"{file} has the label {wrong[0]}, but this data set's run from {first} to {last}. "
            "Check that --from names the right data set."
        )
    return labels.astype(np.int64)


def check_num_classes(source: object, count: int) -> None:
    if count > MAX_CLASSES:
        raise DataError(
            f"{source} has {count:,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that its labels are classes and not image ids, or pass --unlabeled."
        )


def counted(count: int, noun: str) -> str:
    """`1 image` or `2,000 images`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: Iterable[object], limit: int = 5, separator: str = ", ") -> str:
    """`a, b, c and 7 more`."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return separator.join(texts[:limit]) + more
