"""Finds a task's test images inside a source: the same pixels, or a re-encoded or resized copy.

Near copies are judged on the low frequencies of the brightness, which JPEG and resizing keep and
which compare across image sizes. `docs/data.md` has the rates measured at these thresholds.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

MAX_MATCHES = 1000
"""For each test image, of each kind. Without it, blank images would pair off quadratically."""

# Distances are in grey levels, from 0 to 255.
FINE_FREQUENCIES = 16
COARSE_FREQUENCIES = 6
COARSE_RADIUS = 4.5
"""Root mean square. 99% of MNIST's quality-50 JPEGs lie within 3.4, and photographs closer."""
MAX_LOCAL_ERROR = 24
"""Those JPEGs stay within 19, and the two most alike of MNIST's 1s are 30 apart."""
MAX_RELATIVE_ERROR = 0.17
"""Of the image's contrast. Different dark traffic signs come as close as 0.19."""
MAX_GAIN = 0.1
MIN_CONTRAST = 2.0
"""Flatter images show nothing to recognise, and match only exactly."""

BLOCK_BYTES = 1 << 24
TILE_IMAGES = 256
VERIFIED_AT_ONCE = 2048
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


@dataclass(frozen=True)
class Copies:
    """One entry for each pair, ordered by `source_index` and then `test_index`."""

    source_index: np.ndarray
    test_index: np.ndarray
    exact: np.ndarray


def find_copies(test_images: np.ndarray, source_chunks: Iterable[np.ndarray]) -> Copies:
    """Pairs each test image with up to `MAX_MATCHES` exact and near copies in a source.

    Images are uint8 [n, S, S, 3], and the two sides' sizes may differ. No chunk is kept.
    """
    ids: dict[bytes, int] = {}
    test_ids = np.array([ids.setdefault(image.tobytes(), len(ids)) for image in test_images], int)
    distinct = np.unique(test_ids, return_index=True)[1]
    near_room, exact_room = np.full((2, len(ids)), MAX_MATCHES)
    found = [np.empty((3, 0), np.int32)]
    near, start = None, 0
    for block in _blocks(source_chunks if ids else ()):
        if near is None:
            count = min(FINE_FREQUENCIES, block.shape[1], test_images.shape[1])
            spectra = [_spectra(images, count) for images in _blocks([test_images])]
            near = _NearIndex(np.concatenate(spectra)[distinct])
        same = np.array([ids.get(image.tobytes(), -1) for image in block])
        rows = np.flatnonzero(same >= 0)
        exact_pairs = _within_room(np.stack([rows, same[rows]]), exact_room)
        for exact, pairs in enumerate((near.search(block, same, near_room), exact_pairs)):
            columns = start + pairs[0], pairs[1], np.full(pairs.shape[1], exact)
            found.append(np.array(columns, np.int32))
        start += len(block)
    return _for_every_test_image(np.concatenate(found, axis=1), test_ids)


class _NearIndex:
    """Test images sorted by mean brightness, so that a source image meets only those near it."""

    def __init__(self, spectra: np.ndarray) -> None:
        self.spectra = spectra
        ids = np.flatnonzero(_contrast(spectra) >= MIN_CONTRAST)
        self.ids = ids[np.argsort(spectra[ids, 0, 0])]
        self.coarse = _coarse(spectra[self.ids])

    def search(self, images: np.ndarray, same: np.ndarray, room: np.ndarray) -> np.ndarray:
        """Rows of `images` over ids of test images, apart from the exact pairs in `same`."""
        spectra = _spectra(images, self.spectra.shape[1])
        pairs = [np.empty((2, 0), int)]
        for rows, ids in self._candidates(_coarse(spectra), room > 0):
            candidates = np.stack([rows, ids])[:, (same[rows] != ids) & (room[ids] > 0)]
            for first in range(0, candidates.shape[1], VERIFIED_AT_ONCE):
                some = candidates[:, first : first + VERIFIED_AT_ONCE]
                alike = _alike(spectra[some[0]], self.spectra[some[1]])
                pairs.append(_within_room(some[:, alike], room))
        return np.concatenate(pairs, axis=1)

    def _candidates(
        self, coarse: np.ndarray, wanted: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        ids, tests = self.ids[wanted[self.ids]], self.coarse[wanted[self.ids]]
        # |a - b|^2 < r^2 as one product: [a, 1, |a|^2 - r^2] . [-2b, |b|^2, 1] < 0
        left = np.column_stack(
            [coarse, np.ones(len(coarse)), (coarse**2).sum(1) - COARSE_RADIUS**2]
        )
        right = np.column_stack([-2 * tests, (tests**2).sum(1), np.ones(len(tests))])
        left, right = left.astype(np.float32), right.astype(np.float32)
        order = np.argsort(coarse[:, 0])
        for first in range(0, len(order), TILE_IMAGES):
            rows = order[first : first + TILE_IMAGES]
            reach = coarse[rows[0], 0] - COARSE_RADIUS, coarse[rows[-1], 0] + COARSE_RADIUS
            low, high = np.searchsorted(tests[:, 0], reach)
            hits = np.flatnonzero(left[rows] @ right[low:high].T < 0)
            if len(hits):
                yield rows[hits // (high - low)], ids[low + hits % (high - low)]


def _alike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether spectra [n, K, K] differ only by blur or sharpening and a little noise."""
    n, count, _ = a.shape
    mean, error = ((a + b) / 2).reshape(n, -1)[:, 1:], (a - b).reshape(n, -1)[:, 1:]
    squares = (np.arange(count, dtype=np.float32) / count) ** 2
    frequency = np.add.outer(squares, squares).reshape(-1)[1:]
    # A resize scales each frequency by a smooth factor. Fit one, and judge what it leaves.
    powers = np.stack([frequency**power for power in range(5)], axis=1)
    moments = (mean**2 @ powers).astype(np.float64)
    normal = moments[:, np.add.outer(np.arange(3), np.arange(3))] + 1e-3 * np.eye(3)
    gains = np.linalg.solve(normal, ((mean * error) @ powers[:, :3])[..., None])[..., 0]
    rest = error - mean * (gains.astype(np.float32) @ powers[:, :3].T)
    inverse = _cosines(count, count) * count
    local = inverse.T @ np.pad(rest, ((0, 0), (1, 0))).reshape(a.shape) @ inverse
    return (
        (np.abs(gains[:, 0]) <= MAX_GAIN)
        & (np.abs(local).max(axis=(1, 2)) <= MAX_LOCAL_ERROR)
        & (np.linalg.norm(rest, axis=1) <= MAX_RELATIVE_ERROR * np.linalg.norm(mean, axis=1))
    )


def _spectra(images: np.ndarray, count: int) -> np.ndarray:
    """The brightness's lowest `count` x `count` cosine coefficients. The first is its mean."""
    n, size = images.shape[:2]
    cosines = _cosines(count, size)
    rows = images.reshape(n * size, size * 3).astype(np.float32) @ np.kron(cosines, LUMA).T
    return cosines @ rows.reshape(n, size, count)


def _cosines(count: int, size: int) -> np.ndarray:
    """The DCT-II, scaled so that distances are root mean squares at every image size."""
    basis = np.cos(np.pi * np.outer(np.arange(count), np.arange(size) + 0.5) / size) / size
    basis[1:] *= np.sqrt(2)
    return basis.astype(np.float32)


def _coarse(spectra: np.ndarray) -> np.ndarray:
    return spectra[:, :COARSE_FREQUENCIES, :COARSE_FREQUENCIES].reshape(-1, COARSE_FREQUENCIES**2)


def _contrast(spectra: np.ndarray) -> np.ndarray:
    return np.linalg.norm(spectra.reshape(len(spectra), -1)[:, 1:], axis=1)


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
