"""Images of pure noise: a source that can teach nothing, as a control."""

import numpy as np

from data_prep.catalog import KNOWN
from data_prep.job import Job, RawSet


def read_random_pixels(job: Job) -> RawSet:
    """Raw bits, which every NumPy gives alike."""
    job.say("Layout", "uniform noise, made here")
    count, size = KNOWN[job.name].train_images, KNOWN[job.name].image_size
    bits = np.random.PCG64(0).random_raw(count * size**2 * 3 // 8).astype("<u8")
    batch = bits.view(np.uint8).reshape(count, size, size, 3), np.full(count, -1)
    return RawSet((), job.collect("Drawing", [batch], count), None)
