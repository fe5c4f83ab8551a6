"""The weights that a search tries, in whole percents: [mixtures, sources]."""

from collections.abc import Sequence

import numpy as np

from tradeoff.seeding import mix


def whole_percents(weights: np.ndarray) -> np.ndarray:
    """Each row scaled to add up to 100. What rounding down leaves goes to the largest remainders.

    A percent is far coarser than the last bits in which machines differ, so keys survive a move.
    """
    exact = np.round(100 * weights / weights.sum(axis=-1, keepdims=True), 6)
    percents = np.floor(exact).astype(int)
    ranks = np.argsort(np.argsort(percents - exact, kind="stable"), kind="stable")
    return percents + (ranks < 100 - percents.sum(axis=-1, keepdims=True))


def random_weights(sources: Sequence[str], count: int, seed: int, purpose: str) -> np.ndarray:
    """Draws from a Dirichlet(1/2). A larger count keeps the rows of a smaller one.

    They are squared normals over their sum, made from raw bits, which every NumPy gives alike.
    """
    bits = [np.random.PCG64(mix(seed, f"{purpose} {n}")).random_raw((count, 2)) for n in sources]
    radius, angle = ((np.array(bits) >> 11).T + 0.5) / 2**53
    return whole_percents(-np.log(radius) * np.cos(2 * np.pi * angle) ** 2)


def first_weights(
    sources: Sequence[str], sizes: Sequence[int], target: str, count: int, seed: int
) -> np.ndarray:
    """Returns the weights of the short runs.

    Equal shares, shares by size, the target alone if it is a source, and then random ones.
    """
    fixed = [np.ones(len(sources)), np.array(sizes)]
    if target in sources:
        fixed.append(np.array(sources) == target)
    drawn = random_weights(sources, count, seed, "short runs")
    return np.concatenate([whole_percents(np.array(fixed, float)), drawn])[:count]
