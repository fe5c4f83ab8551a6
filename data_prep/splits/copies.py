"""Finds copies among images: the same pixels, or the same picture re-encoded or resized."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from data_prep.splits.likeness import (
    FINE_FREQUENCIES,
    alike,
    coarse,
    has_contrast,
    neighbours,
    spectra,
)

MAX_MATCHES = 1000
"""For each test image, of each kind. Without it, blank images would pair off quadratically."""
NEAREST = 8
"""To join a group, an image is compared with this many of the closest earlier images."""
MANY_IMAGES, LARGE_SHARE = 50, 1 / 3
"""More different images than both of these are no copies. They are what the set looks like."""
CROWDED = 100
BLOCK_BYTES = 1 << 22
SEARCHED_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Copies:
    """One entry for each pair, ordered by `source_index` and then `test_index`."""

    source_index: np.ndarray
    test_index: np.ndarray
    exact: np.ndarray


def copy_groups(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """For each image, the index of the first image in its group of exact and near copies.

    Images are uint8 [n, S, S, 3]. Where much of a set looks alike, as parts on a production line
    do, only exact copies count among those images.
    """
    hashes, found = [], bytearray()  # It grows in place, where joining arrays would double them.
    for block in _blocks(chunks):
        hashes.append(fingerprints(block))
        found += (last := spectra(block, min(FINE_FREQUENCIES, block.shape[1]))).tobytes()
    if not hashes:
        return np.empty(0, np.int64)
    every = np.frombuffer(found, last.dtype)
    exact = by_first_index(np.concatenate(hashes))
    is_first = exact == np.arange(len(exact))
    near = _linked(len(exact), _near_pairs(every, np.flatnonzero(is_first & has_contrast(every))))
    are_lookalikes = np.bincount(near)[near] > max(MANY_IMAGES, LARGE_SHARE * is_first.sum())
    return np.where(are_lookalikes, exact, near)[exact]


def merged_groups(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Joins two groupings of the same images transitively. Each group gets its first index."""
    index = np.arange(len(a))
    return _linked(len(a), np.hstack([[index, by_first_index(a)], [index, by_first_index(b)]]))


def by_first_index(groups: np.ndarray) -> np.ndarray:
    """Numbers each group by the index of its first member."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    return first[group]


def fingerprints(images: Iterable[np.ndarray | bytes]) -> np.ndarray:
    """Sixteen bytes for each image, which are equal where the images are."""
    each = (image if isinstance(image, bytes) else image.tobytes() for image in images)
    return np.fromiter((hashlib.sha256(content).digest() for content in each), "S16")


def find_copies(test_images: np.ndarray, source_chunks: Iterable[np.ndarray]) -> Copies:
    """Pairs each test image with up to `MAX_MATCHES` exact and near copies in a source.

    Images are uint8 [n, S, S, 3], and the two sides' sizes may differ. No chunk is kept.
    """
    hashes, distinct, test_ids = np.unique(
        fingerprints(test_images), return_index=True, return_inverse=True
    )
    near_room, exact_room = np.full((2, len(hashes)), MAX_MATCHES)
    found = [np.empty((3, 0), np.int32)]
    tests, start = None, 0
    for source_hashes, sources in _runs(source_chunks if len(hashes) else (), test_images):
        if tests is None:
            count = sources["luma"].shape[1]
            tests = np.concatenate([spectra(x, count) for x in _blocks([test_images])])[distinct]
            near_room[~has_contrast(tests)] = 0
        same = np.searchsorted(hashes, source_hashes) % len(hashes)
        same[hashes[same] != source_hashes] = -1
        rows = np.flatnonzero(same >= 0)
        exact_pairs = _within_room(np.stack([rows, same[rows]]), exact_room)
        for exact, pairs in enumerate((_near_tests(sources, tests, same, near_room), exact_pairs)):
            columns = start + pairs[0], pairs[1], np.full(pairs.shape[1], exact)
            found.append(np.array(columns, np.int32))
        start += len(sources)
    return _for_every_test_image(np.concatenate(found, axis=1), test_ids)


def _near_pairs(every: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Each image of `index` over its near copies among the `NEAREST` earlier ones."""
    pairs, points = [np.empty((2, 0), int)], coarse(every)[index].astype(np.float32)
    for rows, others, excess in neighbours(points, points):
        if np.count_nonzero(excess < 0) > CROWDED * len(rows):  # Too many to sort.
            excess[others >= rows[:, None]] = 0
            excess[excess > np.partition(excess, NEAREST)[:, NEAREST, None]] = 0
        some = _inside(excess)
        some = some[:, others[some[1]] < rows[some[0]]]
        row, other = some[:, np.lexsort((excess[*some], some[0]))]
        nearest = np.arange(len(row)) - np.searchsorted(row, row) < NEAREST
        pairs.append(index[np.stack([rows[row[nearest]], others[other[nearest]]])])
    return alike(every, every, np.concatenate(pairs, axis=1))


def _near_tests(
    sources: np.ndarray, tests: np.ndarray, same: np.ndarray, room: np.ndarray
) -> np.ndarray:
    """Rows of the spectra `sources` over rows of `tests`, apart from the exact pairs in `same`."""
    pairs, wanted = [np.empty((2, 0), int)], np.flatnonzero(room)
    for rows, others, excess in neighbours(coarse(sources), coarse(tests)[wanted]):
        row, other = _inside(excess)
        some = np.stack([rows[row], wanted[others[other]]])
        some = some[:, (same[some[0]] != some[1]) & (room[some[1]] > 0)]
        if some.size:
            pairs.append(_within_room(alike(sources, tests, some), room))
    return np.concatenate(pairs, axis=1)


def _inside(excess: np.ndarray) -> np.ndarray:
    """The places [2, n] of a tile's close pairs, several times as fast as `np.nonzero`."""
    return np.stack(np.divmod(np.flatnonzero(excess < 0), excess.shape[1]))


def _linked(count: int, pairs: np.ndarray) -> np.ndarray:
    """The first index of each image's connected component."""
    first = np.arange(count)
    while len((pairs := np.sort(first[pairs], axis=0))[0]):
        pairs = pairs[:, pairs[0] != pairs[1]]
        np.minimum.at(first, pairs[1], pairs[0])
        while not np.array_equal(first, shorter := first[first]):
            first = shorter
    return first


def _runs(
    chunks: Iterable[np.ndarray], test_images: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Fingerprints and spectra, in runs that are long enough for the search to pay."""
    hashes, found = [], []
    for block in _blocks(chunks):
        hashes.append(fingerprints(block))
        found.append(spectra(block, min(FINE_FREQUENCIES, block.shape[1], test_images.shape[1])))
        if sum(map(len, hashes)) >= max(SEARCHED_AT_ONCE, 2 * len(test_images)):
            yield np.concatenate(hashes), np.concatenate(found)
            hashes, found = [], []
    if hashes:
        yield np.concatenate(hashes), np.concatenate(found)


def _blocks(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for chunk in chunks:
        step = max(1, BLOCK_BYTES // (3 * chunk.shape[1] ** 2))
        yield from (np.asarray(chunk[i : i + step]) for i in range(0, len(chunk), step))


def _within_room(pairs: np.ndarray, room: np.ndarray) -> np.ndarray:
    """As many of each test image's pairs as `room` has left, which they use up."""
    pairs = pairs[:, np.lexsort(pairs)]
    ids = pairs[1]
    kept = np.arange(len(ids)) - np.searchsorted(ids, ids) < room[ids]
    room -= np.bincount(ids[kept], minlength=len(room))
    return pairs[:, kept]


def _for_every_test_image(found: np.ndarray, test_ids: np.ndarray) -> Copies:
    """Repeats the pairs of each distinct image for all the test images that equal it."""
    found = found[:, np.argsort(found[1])]
    first, end = np.searchsorted(found[1], test_ids), np.searchsorted(found[1], test_ids + 1)
    pieces = [found[:, a:b] for a, b in zip(first, end, strict=True)]
    pairs = np.concatenate([found[:, :0], *pieces], axis=1)
    pairs[1] = np.repeat(np.arange(len(test_ids), dtype=np.int32), end - first)
    order = np.argsort(pairs[0], kind="stable")
    return Copies(pairs[0, order], pairs[1, order], pairs[2, order].astype(bool))
