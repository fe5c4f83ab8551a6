"""From a name and raw files to a folder of betons, a manifest and a contact sheet."""

import errno
import json
import os
import tempfile
from pathlib import Path

import numpy as np

from data_prep.errors import DataError
from data_prep.job import Job, Progress, RawSet, Samples, listing
from data_prep.known.balance import balanced
from data_prep.known.catalog import KNOWN, MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from data_prep.known.digits import read_digits
from data_prep.known.download import read_download
from data_prep.known.random_pixels import read_random_pixels
from data_prep.known.read import read_known
from data_prep.options import Options
from data_prep.output.contact_sheet import save_contact_sheet
from data_prep.output.manifest import CONTACT_SHEET, MANIFEST, Manifest, Split
from data_prep.own.read import read_own
from data_prep.splits.holdout import with_test_split
from data_prep.splits.overlap import report_overlap

BUILT_IN = {"digits": read_digits, "random-pixels": read_random_pixels}
DEFAULT_IMAGE_SIZE = 32
TOPICS = ("Layout", "Labels", "Splits", "Groups", "Values", "Stored", "Overlap", "Passed over")


def prepare(
    name: str,
    out: Path,
    *,
    source: Path | None = None,
    size: int | None = None,
    skip_unreadable: bool = False,
    options: Options | None = None,
    downloads: Path,
    progress: Progress = lambda what, done, total: None,
) -> Manifest:
    """Fills the empty folder `out`. `downloads` is torchvision's root, used without `source`."""
    size, options = _checked_size(name, size), _checked_options(name, options or Options())
    try:
        source = _checked_source(name, source)
        # The leading dot hides the folder from the search, when `out` lies under `source`.
        with tempfile.TemporaryDirectory(prefix=".scratch-", dir=out.absolute()) as scratch:
            job = Job(name, size, Path(scratch), skip_unreadable, progress, options)
            return _write(job, _read(job, source, downloads.absolute()), out)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = (
            "Free some space, or set TRADEOFF_CACHE to a folder with room"
            if full
            else "Check that path"
        )
        raise DataError(
            f"Cannot prepare {name}: {error.filename or out}: {error.strerror or error}. {remedy}."
        ) from error


def _checked_size(name: str, size: int | None) -> int:
    if size is None:
        return KNOWN[name].image_size if name in KNOWN else DEFAULT_IMAGE_SIZE
    if not MIN_IMAGE_SIZE <= size <= MAX_IMAGE_SIZE:
        raise DataError(f"--size is {size}. Choose from {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE}.")
    return size


def _checked_options(name: str, options: Options) -> Options:
    if name in KNOWN and (flags := [flag for flag in options.flags if flag != "--test-share"]):
        raise DataError(
            f"{name} is a known data set, which is always read one way, so {flags[0]} does not "
            "apply. Drop it, or prepare the images under another name."
        )
    return options


def _checked_source(name: str, source: Path | None) -> Path | None:
    if source is None:
        if name not in KNOWN:
            raise DataError(
                f"{name} is not a known data set ({', '.join(KNOWN)}). "
                "For your own images, pass --from PATH."
            )
        return None
    source = Path(os.path.normpath(source.expanduser().absolute()))
    if not (source.is_file() or source.is_dir()):
        raise DataError(f"{source} does not exist. Pass --from a file, an archive or a folder.")
    return source


def _read(job: Job, source: Path | None, downloads: Path) -> RawSet:
    if source and job.name not in KNOWN:
        raw = read_own(job, source)
    elif source:
        raw = read_known(job, source)
    else:
        raw = BUILT_IN[job.name](job) if job.name in BUILT_IN else read_download(job, downloads)
    if raw.classes:
        raw = with_test_split(job, raw)
    else:
        job.summary.update(Labels=["none"], Splits=["one, named train"], Groups=[])
        if not job.options.unlabeled and job.name not in BUILT_IN:
            job.notes.append(
                "The images have no labels: they can be pre-trained on, but not probed."
            )
    raw = balanced(job, raw) if job.name == "gtsrb-balanced" else raw
    report_overlap(job, raw)
    return raw


def _write(job: Job, raw: RawSet, out: Path) -> Manifest:
    splits = {
        split: _write_split(job, out / f"{split}.beton", samples, len(raw.classes))
        for split, samples in raw.splits.items()
    }
    notes = (*dict.fromkeys(job.notes), *_count_notes(job.name, raw))
    said = {"Values": ["8-bit, with 0 black and 255 white"]} | job.summary
    if job.options.keep_aspect:
        said["Stored"] = [f"whole, as JPEGs whose shorter side is {job.size} pixels"]
    summary = tuple(
        f"{topic}: {listing(said[topic], 8, '; ')}." for topic in TOPICS if said.get(topic)
    )
    options = job.options
    reading = options.range, options.bands, options.keep_aspect, job.scale
    manifest = Manifest(job.name, job.size, raw.classes, splits, notes, summary, *reading)
    save_contact_sheet(out / CONTACT_SHEET, raw)
    (out / MANIFEST).write_text(json.dumps(manifest.to_json(), indent=2) + "\n")
    return manifest


def _write_split(job: Job, path: Path, samples: Samples, num_classes: int) -> Split:
    from data_prep.output.beton import (
        write_split,  # FFCV takes seconds to import: refuse bad input first.
    )

    def progress(done: int) -> None:
        job.progress(f"Writing {path.stem}", done, len(samples.labels))

    return write_split(path, samples.images, samples.labels, num_classes, samples.groups, progress)


def _count_notes(name: str, raw: RawSet) -> list[str]:
    notes = []
    if name in KNOWN and raw.test:
        known = KNOWN[name]
        counts = len(raw.train.labels), len(raw.test.labels), len(raw.classes)
        official = known.train_images, known.test_images, known.num_classes
        if counts != official:
            text = "{:,} train and {:,} test images in {:,} classes".format
            notes.append(
                f"This copy has {text(*counts)}; the official {name} has {text(*official)}."
            )
    if absent := np.setdiff1d(np.arange(len(raw.classes)), raw.train.labels).tolist():
        notes.append(f"No training image is of: {listing(raw.classes[i] for i in absent)}.")
    return notes
