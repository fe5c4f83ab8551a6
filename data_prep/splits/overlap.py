"""Whether a set's test images also occur among the images that it trains on."""

import hashlib

import numpy as np

from data_prep.images.pixels import resize_batch
from data_prep.images.scratch import Scratch, chunks
from data_prep.job import Job, RawSet
from data_prep.splits.copies import find_copies

MAX_NEAR_PAIRS = 30_000_000
"""Test images times training images. The search for near copies grows with this product."""
NEAR_SIZE = 32


def report_overlap(job: Job, raw: RawSet) -> None:
    if not raw.test:
        return
    test = raw.test.images
    test_hashes = _hashes(test)
    for split, samples in raw.splits.items():
        if split == "test":
            continue
        exact = np.isin(test_hashes, _hashes(samples.images))
        found = [f"{exact.sum():,} with the same pixels"] if exact.any() else []
        if len(test) * len(samples.images) <= MAX_NEAR_PAIRS:
            copied = exact | _has_near_copy(test, samples.images)
            if near := (copied & ~exact).sum():
                found.append(f"{near:,} as near copies")
        else:
            copied = exact
            job.say("Overlap", f"{split} was searched for exact copies only (`audit` finds more)")
        if found:
            job.notes.append(
                f"{copied.sum():,} of the {len(test):,} test images also occur in {split} "
                f"({', '.join(found)}). This overlap makes test scores too high: remove the copies."
            )


def _hashes(images: Scratch) -> np.ndarray:
    each = (hashlib.sha256(image).digest() for chunk in chunks(images) for image in chunk)
    return np.fromiter(each, "S16", len(images))


def _has_near_copy(test: Scratch, source: Scratch) -> np.ndarray:
    def small(chunk: np.ndarray) -> np.ndarray:
        return resize_batch(chunk, min(test.size, NEAR_SIZE), stretch=False)

    copies = find_copies(np.concatenate(list(map(small, chunks(test)))), map(small, chunks(source)))
    return np.isin(np.arange(len(test)), copies.test_index)
