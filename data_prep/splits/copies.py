"""Finds copies among images: the same pixels, or the same picture re-encoded or resized."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from data_prep.splits.confirm import (
    Confirm,
    Greys,
    confirmed_links,
    confirmed_matches,
    keeping_greys,
)
from data_prep.splits.detail import greys, same_in_detail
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


def copy_groups(
    chunks: Iterable[np.ndarray], originals_agree: Confirm | None = None, folder: Path | None = None
) -> np.ndarray:
    """For each image, the index of the first image in its group of exact and near copies.

    Images are uint8 [n, S, S, 3]. Where much of a set looks alike, as parts on a production line
    do, only exact copies count among those images. `originals_agree` gets the last word on near
    copies that were shrunk from larger files. A third of the images' bytes waits in `folder`.
    """
    hashes, found = [], bytearray()  # It grows in place, where joining arrays would double them.
    with keeping_greys(folder) as kept:
        for block in _blocks(chunks):
            hashes.append(fingerprints(block))
            found += (last := spectra(block, min(FINE_FREQUENCIES, block.shape[1]))).tobytes()
            kept.add(block)
        if not hashes:
            return np.empty(0, np.int64)
        every = np.frombuffer(found, last.dtype)
        exact = by_first_index(np.concatenate(hashes))
        is_first = exact == np.arange(len(exact))
        pairs = _near_pairs(every, np.flatnonzero(is_first & has_contrast(every)))
        near = _linked(len(exact), pairs)
        is_few = np.bincount(near)[near] <= max(MANY_IMAGES, LARGE_SHARE * is_first.sum())

        def confirm(row: int, other: int) -> bool:
            same = _same_picture(kept[row], kept[other])
            return same and (not originals_agree or originals_agree(row, other))

        return _linked(len(exact), confirmed_links(pairs[:, is_few[pairs[0]]], confirm))[exact]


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
    confirmed = np.zeros(len(hashes), int)

    for source_hashes, sources, source_greys in _runs(
        source_chunks if len(hashes) else (), test_images
    ):
        if tests is None:
            count = sources["luma"].shape[1]
            tests = np.concatenate([spectra(x, count) for x in _blocks([test_images])])[distinct]
            near_room[~has_contrast(tests)] = 0
        same = np.searchsorted(hashes, source_hashes) % len(hashes)
        same[hashes[same] != source_hashes] = -1
        rows = np.flatnonzero(same >= 0)
        exact_pairs = _within_room(np.stack([rows, same[rows]]), exact_room)
        confirm = partial(_source_is_test, source_greys, test_images, distinct)
        near_pairs = [
            _within_room(confirmed_matches(some, confirm, confirmed), near_room)
            for some in _near_tests(sources, tests, same, near_room)
        ]
        for exact, pairs in ((1, exact_pairs), *((0, some) for some in near_pairs)):
            columns = start + pairs[0], pairs[1], np.full(pairs.shape[1], exact)
            found.append(np.array(columns, np.int32))
        start += len(sources)
    return _for_every_test_image(np.concatenate(found, axis=1), test_ids)


def _same_picture(a: np.ndarray, b: np.ndarray) -> bool:
    """The spectra have already compared all that there is of a small image."""
    return min(len(a), len(b)) <= FINE_FREQUENCIES or same_in_detail(a, b)


def _source_is_test(
    sources: Greys, test_images: np.ndarray, distinct: np.ndarray, source: int, test: int
) -> bool:
    return _same_picture(sources[source], greys(test_images[distinct[[test]]])[0])


def _near_pairs(every: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Each image of `index` over those that look like it among the `NEAREST` earlier ones."""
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
) -> Iterator[np.ndarray]:
    """Rows of the spectra `sources` over rows of `tests` that look alike, some at a time.

    It leaves out the exact pairs in `same`, and the test images that have no `room` left.
    """
    wanted = np.flatnonzero(room)
    for rows, others, excess in neighbours(coarse(sources), coarse(tests)[wanted]):
        row, other = _inside(excess)
        some = np.stack([rows[row], wanted[others[other]]])
        some = some[:, (same[some[0]] != some[1]) & (room[some[1]] > 0)]
        if some.size:
            yield alike(sources, tests, some)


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
) -> Iterator[tuple[np.ndarray, np.ndarray, Greys]]:
    """Fingerprints, spectra and greys, in runs that are long enough for the search to pay."""
    blocks = _blocks(chunks)
    for first in blocks:
        hashes, found = [], []
        count = min(FINE_FREQUENCIES, first.shape[1], test_images.shape[1])
        with keeping_greys() as kept:
            for block in chain([first], blocks):
                hashes.append(fingerprints(block))
                found.append(spectra(block, count))
                kept.add(block)
                if sum(map(len, hashes)) >= max(SEARCHED_AT_ONCE, 2 * len(test_images)):
                    break
            yield np.concatenate(hashes), np.concatenate(found), kept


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
