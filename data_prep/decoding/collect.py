"""Reads all of a set's images to scratch files, at one size and on one scale."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache, partial
from statistics import median_low
from typing import Any

import numpy as np

from data_prep.catalog import KNOWN, MAX_IMAGE_SIZE
from data_prep.decoding.files import Decoded
from data_prep.errors import DataError
from data_prep.images.form import Form
from data_prep.images.like_stored import form_for, spread
from data_prep.images.values import Scale, Seen, cautions, describe, settled
from data_prep.job import Batch, DecodeAgain, Job, Samples, listing
from data_prep.tree import Entry

Decoder = Callable[[Sequence[Entry], Form], Generator[Decoded, None, None]]

DEFAULT_SIZES = (32, 48, 64, 96, 128, 160, 224)
DEFAULT_BYTES = 8e9
"""A set gets a smaller default size if it would take more than this."""
SAMPLE_IMAGES = 15


def collect_splits(
    job: Job, splits: Mapping[str, Sequence[Entry]], decode: Decoder
) -> dict[str, Samples]:
    """Each split's readable images, whose `labels` are their positions among its files.

    One scale serves all splits. Where the values show the first one wrong, all are read again.
    """
    if job.model:
        return _like_stored(job, job.model, splits, decode)
    scale = Scale(job.options.range, job.options.bands)
    if not job.size:
        sample, sides = spread(splits["train"], SAMPLE_IMAGES), Counter[int]()
        for run in decode(sample, Form(DEFAULT_SIZES[-1], False, False, scale)):
            sides += run.seen.sides
        job.size = default_size(sides, sum(map(len, splits.values())))
    while True:
        form = Form(job.size, job.stretch, job.options.keep_aspect, scale)
        found = _collect(job, splits, decode, form, seen := Seen())
        if (scale := settled(scale, seen)) == form.scale:
            break
        for samples in found.values():
            samples.images.delete()
    for split, files in splits.items():
        _name_skipped(job, files, found[split], f" in {split}")
    job.scale.update(scale.to_json())
    job.decode_again = _by_path(job, splits, decode)
    job.say("Values", describe(scale))
    job.notes.extend(cautions(scale, seen))
    if (side := median_low(seen.sides.elements())) > job.size and job.name not in KNOWN:
        more = f" To keep more, pass --size {min(side, MAX_IMAGE_SIZE)}." * (
            job.size < MAX_IMAGE_SIZE
        )
        job.notes.append(
            f"Most images have {side:,} pixels a side or more, and are stored at {job.size}. "
            f"Detail finer than that is lost, which matters if it decides the label.{more}"
        )
    return found


def _like_stored(
    job: Job, card: Mapping[str, Any], splits: Mapping[str, Sequence[Entry]], decode: Decoder
) -> dict[str, Samples]:
    """Reads the images to score in the form of a model's own."""
    form = form_for(card, splits["train"], partial(look_at, decode), job.options.range)
    found = _collect(job, splits, decode, form, Seen())
    _name_skipped(job, splits["train"], found["train"], "")
    return found


def look_at(decode: Decoder, file: Entry, form: Form) -> Seen:
    """Decodes one image, for its values."""
    [run] = decode([file], form)
    return run.seen


def _collect(
    job: Job, splits: Mapping[str, Sequence[Entry]], decode: Decoder, form: Form, seen: Seen
) -> dict[str, Samples]:
    found = {}
    for split, files in splits.items():
        with closing(decode(files, form)) as runs:
            what = "Decoding" if job.model else f"Decoding {split}"
            found[split] = job.collect(what, _checked(job, files, runs, seen), len(files))
    return found


def _name_skipped(job: Job, files: Sequence[Entry], found: Samples, where: str) -> None:
    missing = np.delete(np.arange(len(files)), found.labels).tolist()
    if skipped := [files[position] for position in missing]:
        job.notes.append(f"Skipped {len(skipped):,} unreadable{where}: {listing(skipped, 20)}.")


def default_size(sides: Counter[int], num_images: int) -> int:
    """The images' own size, or where that varies the next usual one below."""
    side = median_low(sides.elements()) if sides else 0
    own = [side] * (len(sides) == 1 and side <= DEFAULT_SIZES[-1])
    fitting = (
        x for x in (*DEFAULT_SIZES, *own) if x <= side and 3 * x**2 * num_images <= DEFAULT_BYTES
    )
    return max(DEFAULT_SIZES[0], *fitting, 0)


def _by_path(job: Job, splits: Mapping[str, Sequence[Entry]], decode: Decoder) -> DecodeAgain:
    @cache
    def files() -> dict[str, Entry]:
        return {job.path_of(file): file for some in splits.values() for file in some}

    return lambda paths, form: (
        (run.positions, run.images, run.seen) for run in decode([files()[x] for x in paths], form)
    )


def _checked(
    job: Job, files: Sequence[Entry], runs: Iterator[Decoded], seen: Seen
) -> Iterator[Batch]:
    for run in runs:
        if run.failures and not job.skip_unreadable:
            position, reason = min(run.failures.items())
            raise DataError(
                f"Cannot read the image {files[position]}: {reason}. "
                "Replace or remove it, or pass --skip-unreadable."
            )
        seen.add(run.seen)
        yield run.images, run.positions
