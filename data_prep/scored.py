"""Reads labelled images to score a model on, in any layout that `prepare` reads."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_prep.job import Job, Progress, RawSet, working_in
from data_prep.label_kinds import CLASSES
from data_prep.options import Options
from data_prep.own.arrays import read_arrays_in_memory
from data_prep.own.read import read_own
from data_prep.prepare import Source, checked_path
from data_prep.temporary import scratch


@contextmanager
def reading_scored(
    source: Source,
    card: Mapping[str, Any],
    options: Options,
    skip_unreadable: bool,
    progress: Progress,
) -> Iterator[tuple[RawSet, list[str]]]:
    """Yields a set whose `train` holds the images to score, and the warnings about it.

    They are the test part of a source that has one. `card` is the `classifier` section of an
    export's card, and the images are read as that model's were stored.
    """
    with scratch() as out, working_in(out, "the images") as folder:
        size = card["stored_size"]
        options = replace(options, keep_aspect=card.get("keep_aspect", False))
        job = Job("the images", size, folder, skip_unreadable, progress, options)
        job.stretch, job.model = card["stretch"], card
        job.expect(card.get("label_kind", CLASSES), card["classes"])
        if isinstance(source, Path):
            raw = read_own(job, checked_path(job, source))
        else:
            raw = read_arrays_in_memory(job, source)
        yield raw, list(dict.fromkeys(job.notes))
