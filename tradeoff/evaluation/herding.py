"""Which images to label: those that stand best for all the others, by Bae et al.'s MaxHerding."""

import heapq

import numpy as np


def herd(
    candidates: np.ndarray, labelled: np.ndarray, count: int, weights: np.ndarray | None = None
) -> list[int]:
    """Rows of `candidates`, the most useful first. Both arrays are [images, features].

    Each pick most raises the candidates' mean similarity to their nearest labelled or picked image.
    `weights` make it a weighted mean.
    """
    mean, std = candidates.mean(axis=0), candidates.std(axis=0)
    scale = std + 0.05 * std.mean() + 1e-12

    def unit(features: np.ndarray) -> np.ndarray:
        scaled = (features - mean) / scale
        return scaled / np.linalg.norm(scaled, axis=1, keepdims=True).clip(min=1e-12)

    points, covered = unit(candidates), np.zeros(len(candidates), np.float32)
    for some in np.split(labelled, range(1024, len(labelled), 1024)):
        covered = np.maximum(covered, _similarity(unit(some), points).max(axis=0, initial=0))
    similarity = _similarity(points, points)

    def gain(row: int) -> float:
        gains = (similarity[row] - covered).clip(min=0)
        return float(gains.sum() if weights is None else gains @ weights)

    # A gain can only fall, so an old one is a bound, and most need no second look.
    queue, picked = sorted((-gain(row), row) for row in range(len(points))), list[int]()
    while queue and len(picked) < count:
        _, row = heapq.heappop(queue)
        if queue and (entry := (-gain(row), row)) > queue[0]:
            heapq.heappush(queue, entry)
        else:
            picked.append(row)
            covered = np.maximum(covered, similarity[row])
    return picked


def _similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A Gaussian kernel of bandwidth 1, for unit vectors."""
    cosines = first @ second.T
    return np.exp(np.subtract(cosines, 1, out=cosines), out=cosines)
