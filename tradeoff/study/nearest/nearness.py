"""The images of a pool whose features lie nearest to a target's, after SimCore."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from tradeoff.seeding import permutation

NUM_CENTRES, MAX_CLUSTERED = 100, 20_000
NEIGHBOURS, AT_ONCE = 5, 4096
Ranking = tuple[np.ndarray, np.ndarray]
"""Rows of the pool, and their nearness to one centre."""


class Nearness:
    """An image's cosine to each of the target's centres, plus how much more it suits the target.

    That is its mean cosine to the target's nearest centres, less the same for the pool's. Without
    it, images in the pool's dense parts are near to everything. The pool's strongest directions are
    damped first, or they alone would decide.
    """

    def __init__(self, target: np.ndarray, pool: np.ndarray) -> None:
        """Both are [images, F] features. A sample of the pool will do."""
        self.mean = pool.mean(axis=0)
        centred = (pool - self.mean).astype(np.float64)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(pool))
        floor = variances.mean() or 1.0  # Weak directions are noise, so they are not stretched.
        self.whitening = (axes / np.sqrt(variances + floor)).astype(pool.dtype)
        self.target, self.pool = (find_centres(self._whitened(each)) for each in (target, pool))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Returns each image's nearness to each centre, as [centres, images]."""
        parts = np.split(features, range(AT_ONCE, len(features), AT_ONCE))
        return np.hstack([self._of(self._whitened(part)) for part in parts])

    def _of(self, points: np.ndarray) -> np.ndarray:
        cosines = points @ self.target.T, points @ self.pool.T
        target, pool = (np.sort(each)[:, -NEIGHBOURS:].mean(axis=1) for each in cosines)
        return cosines[0].T + (target - pool)

    def _whitened(self, features: np.ndarray) -> np.ndarray:
        return normalize((features - self.mean) @ self.whitening)


def find_centres(features: np.ndarray) -> np.ndarray:
    """Clusters features [images, F], and returns unit vectors [centres, F]."""
    sample = permutation(len(features), 0, "centres")[:MAX_CLUSTERED]
    points = np.unique(normalize(features[sample]), axis=0)
    if len(points) <= NUM_CENTRES:
        return points
    return normalize(KMeans(NUM_CENTRES, n_init=1, random_state=0).fit(points).cluster_centers_)


def nearest_rows(blocks: Iterable[np.ndarray], count: int, allowed: np.ndarray) -> np.ndarray:
    """Picks the rows that are nearest to the centres.

    `count` of the pool's `allowed` rows, nearest first. `blocks` are [centres, rows] nearness.

    Every centre takes its nearest image, then its second nearest, and so on, so that the picks
    cover the whole target. No block is kept: only each centre's best `count` rows.
    """
    rankings: dict[int, Ranking] = defaultdict(lambda: (np.zeros(0, "i4"), np.zeros(0, "f4")))
    start = 0
    for block in blocks:
        kept = np.flatnonzero(allowed[start : start + block.shape[1]]).astype(np.int32)
        for index, nearness in enumerate(block):
            rows, known = rankings[index]
            merged = np.append(rows, start + kept), np.append(known, nearness[kept])
            # Sorting only when the list has doubled keeps the time linear in the pool.
            rankings[index] = _best(merged, count) if len(merged[0]) > 2 * count else merged
        start += block.shape[1]
    turn = np.full(len(allowed), np.iinfo(np.int64).max)
    for index, ranking in rankings.items():
        rows, _ = _best(ranking, count)
        turn[rows] = np.minimum(turn[rows], np.arange(len(rows)) * len(rankings) + index)
    return np.argsort(turn, kind="stable")[: min(count, int(allowed.sum()))]


def _best(ranking: Ranking, count: int) -> Ranking:
    """Keeps the nearest rows.

    Of equals, the earlier row.
    """
    rows, nearness = ranking
    order = np.argsort(-nearness, kind="stable")[:count]
    return rows[order], nearness[order]
