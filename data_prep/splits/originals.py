"""Compares two images in the detail of their own files, which the stored ones may have lost."""

from functools import lru_cache

import numpy as np

from data_prep.catalog import MAX_IMAGE_SIZE
from data_prep.images.form import Form, as_squares
from data_prep.images.values import Scale
from data_prep.job import Job
from data_prep.splits.confirm import Confirm
from data_prep.splits.detail import greys, same_in_detail


def originals_agree(job: Job, paths: np.ndarray) -> Confirm | None:
    """None where the files cannot be read again. `paths` has each row's."""
    if not (decode := job.decode_again) or paths[0] is None:
        return None

    @lru_cache(maxsize=256)
    def original(row: int, size: int = MAX_IMAGE_SIZE) -> np.ndarray | None:
        """At its own size or at most `size`. None if that is no more than was stored."""
        form = Form(size, job.stretch, False, Scale(**job.scale))
        [(read, images, seen)] = decode([paths[row]], form)
        if not len(read) or (side := min(seen.sides)) <= job.size:
            return None
        return original(row, side) if side < size else greys(as_squares(images))[0]

    def agree(row: int, other: int) -> bool:
        first, second = original(row), original(other)
        return first is None or second is None or same_in_detail(first, second)

    return agree
