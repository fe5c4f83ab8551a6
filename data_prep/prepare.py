"""From a name and raw files to a folder of betons, a manifest and a contact sheet."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from data_prep.catalog import KNOWN, MAX_IMAGE_SIZE, MIN_IMAGE_SIZE, is_stretched
from data_prep.errors import DataError
from data_prep.images.scratch import chunks
from data_prep.job import Job, Progress, RawSet, working_in
from data_prep.known.balance import balanced
from data_prep.known.digits import read_digits
from data_prep.known.download import read_download
from data_prep.known.random_pixels import read_random_pixels
from data_prep.known.read import read_known
from data_prep.manifest import Manifest
from data_prep.options import Options
from data_prep.output.folder import write_folder
from data_prep.own.arrays import read_arrays_in_memory
from data_prep.own.read import read_own
from data_prep.splits.copies import find_copies
from data_prep.splits.holdout import with_test_split
from data_prep.splits.stored import Stored

Source = Path | Mapping[str, np.ndarray]
"""Files, or arrays by the names that they would have in an npz."""

BUILT_IN = {"digits": read_digits, "random-pixels": read_random_pixels}


def prepare(
    name: str,
    out: Path,
    *,
    source: Source | None = None,
    size: int | None = None,
    skip_unreadable: bool = False,
    options: Options | None = None,
    downloads: Path,
    earlier: Sequence[Stored] = (),
    progress: Progress = lambda what, done, total: None,
) -> Manifest:
    """Fills the empty folder `out`. `downloads` is torchvision's root, used without `source`.

    `earlier` are the stored versions of this name, newest first.
    """
    size, options = _checked_size(name, size, earlier), _checked_options(name, options or Options())
    with working_in(out, name) as scratch:
        job = Job(name, size, scratch, skip_unreadable, progress, options)
        job.stretch = _is_stretched(name, options, earlier)
        raw = with_test_split(job, _read(job, source, downloads.absolute()), earlier)
        raw = balanced(job, raw) if name == "gtsrb-balanced" else raw
        if name in KNOWN:
            _note_counts(job, raw)
        elif not (raw.classes or options.unlabeled):
            job.notes.append(
                "The images have no labels, so they can be pre-trained on but not scored on. "
                "`tradeoff suggest` picks some to label, and `tradeoff label` adds the labels."
            )
        return write_folder(job, raw, out, earlier)


def _checked_size(name: str, size: int | None, earlier: Sequence[Stored]) -> int:
    """A set of the user's own keeps the size that it has, and with it its keys."""
    if size is None and name in KNOWN:
        return KNOWN[name].image_size
    if size is None:
        return earlier[0].manifest.image_size if earlier else 0
    if not MIN_IMAGE_SIZE <= size <= MAX_IMAGE_SIZE:
        raise DataError(f"--size is {size}. Choose from {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE}.")
    return size


def _is_stretched(name: str, options: Options, earlier: Sequence[Stored]) -> bool:
    """A new set of the user's own keeps whole images. A stored one keeps its way, and its keys."""
    if name in KNOWN:
        return is_stretched(name)
    if options.crop is not None:
        return not options.crop
    return earlier[0].manifest.stretch if earlier else True


def _checked_options(name: str, options: Options) -> Options:
    allowed = "--test-share", "--keep-copies"
    if name in KNOWN and (flags := [flag for flag in options.flags if flag not in allowed]):
        raise DataError(
            f"{name} is a known data set, which is always read one way, so {flags[0]} does not "
            "apply. Drop it, or prepare the images under another name."
        )
    return options


def checked_path(job: Job, source: Path) -> Path:
    """Makes the path absolute, and tells the job the folder from which images are named."""
    source = Path(os.path.normpath(source.expanduser().absolute()))
    if not (source.is_file() or source.is_dir()):
        raise DataError(f"{source} does not exist. Pass --from a file, an archive or a folder.")
    job.folder = str(source if source.is_dir() else source.parent)
    return source


def _read(job: Job, source: Source | None, downloads: Path) -> RawSet:
    is_known = job.name in KNOWN
    if isinstance(source, Path):
        source = checked_path(job, source)
        raw = read_known(job, source) if is_known else read_own(job, source)
    elif is_known != (source is None):
        raise DataError(
            f"The known data sets are {', '.join(KNOWN)}. Give your own images another name, and "
            "pass --from PATH."
        )
    elif source is not None:
        raw = read_arrays_in_memory(job, source)
    else:
        raw = BUILT_IN[job.name](job) if job.name in BUILT_IN else read_download(job, downloads)
    if not raw.classes:
        job.summary.update(Labels=["none in the files"], Splits=["no test split"])
    return raw


def _note_counts(job: Job, raw: RawSet) -> None:
    known, text = KNOWN[job.name], "{:,} train and {:,} test images in {:,} classes".format
    counts = len(raw.train.labels), len(raw.test.labels) if raw.test else 0, len(raw.classes)
    official = known.train_images, known.test_images, known.num_classes
    if counts == official:
        return
    job.notes.append(
        f"This copy has {text(*counts)}; the official {job.name} has {text(*official)}."
    )
    copies = raw.test and find_copies(raw.test.images[:], chunks(raw.train.images))
    if copies and (count := len(np.unique(copies.test_index))):
        job.notes.append(
            f"Train overlaps with {count:,} of the test images, and a known set keeps its split. "
            "To leave the copies out, prepare the images under another name."
        )
