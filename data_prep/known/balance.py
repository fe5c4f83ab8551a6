"""`gtsrb-balanced`: every class filled to one size with warped copies of its images."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from data_prep.images.opencv import opencv
from data_prep.job import Batch, Job, RawSet, Samples

IMAGES_A_CLASS = 2500
TEST_IMAGES = 10_000
MAX_ROTATION_DEGREES = 15
MAX_SHIFT = 0.1
"""Of the side, for the whole image."""
MAX_CORNER_SHIFT = 0.08
"""Of the side, for each corner on its own: this makes the projection."""


def balanced(job: Job, raw: RawSet) -> RawSet:
    """The originals come first. A copy has its original's track, or else that one's index."""
    assert raw.test is not None
    random = np.random.RandomState(0)  # Its stream is frozen across NumPy releases.
    labels = raw.train.labels
    members = [
        random.permutation(np.flatnonzero(labels == label))[:IMAGES_A_CLASS]
        for label in np.unique(labels)
    ]
    originals = np.sort(np.concatenate(members))
    copied = np.concatenate([np.resize(index, IMAGES_A_CLASS)[len(index) :] for index in members])
    batches = _batches(raw.train, originals, copied, random, job.chunk_images)
    train = job.collect("Balancing", batches, len(originals) + len(copied))
    sources = np.concatenate([originals, copied])
    tracks = raw.train.groups
    groups = np.searchsorted(originals, sources) if tracks is None else tracks[sources]
    scored = np.sort(np.random.RandomState(1).permutation(len(raw.test.labels))[:TEST_IMAGES])
    job.notes.append(
        f"{len(copied):,} training images are warped copies of {len(originals):,} originals."
    )
    return RawSet(raw.classes, replace(train, groups=groups), raw.test.select(scored))


def _batches(
    source: Samples,
    originals: np.ndarray,
    copied: np.ndarray,
    random: np.random.RandomState,
    chunk_images: int,
) -> Iterator[Batch]:
    for start in range(0, len(originals), chunk_images):
        index = originals[start : start + chunk_images]
        yield source.images[index], source.labels[index]
    for start in range(0, len(copied), chunk_images):
        index = copied[start : start + chunk_images]
        images = source.images[index]
        corners = _draw_corners(len(index), random)
        yield np.stack(list(map(_warp, images, corners))), source.labels[index]


_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def _draw_corners(count: int, random: np.random.RandomState) -> np.ndarray:
    """Where the corners of a centred unit square go: [count, 4, 2]."""
    draws = random.uniform(-1, 1, (count, 11))
    angle = np.deg2rad(MAX_ROTATION_DEGREES * draws[:, 0])
    cos, sin = np.cos(angle), np.sin(angle)
    rotation = np.stack([cos, sin, -sin, cos], axis=1).reshape(count, 2, 2)
    shift = MAX_SHIFT * draws[:, None, 1:3]
    return _SQUARE @ rotation + shift + MAX_CORNER_SHIFT * draws[:, 3:].reshape(count, 4, 2)


def _warp(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    size = len(image)
    before, after = (((c + 0.5) * (size - 1)).astype(np.float32) for c in (_SQUARE, corners))
    cv2 = opencv()
    matrix = cv2.getPerspectiveTransform(before, after)
    # A black border would tell copies from originals, and so rare classes from common ones.
    return cv2.warpPerspective(image, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
