"""The choice of nearest rows, against a slow and obvious version."""

from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist

from tradeoff.study.nearest.nearness import Nearness, nearest_rows


@given(st.integers(0, 99), st.integers(1, 70), st.integers(1, 60))
def test_the_centres_take_turns_however_the_pool_is_cut(seed, count, block):
    rng = np.random.default_rng(seed)
    target, pool = rng.normal(size=(4, 5)), rng.normal(size=(60, 5)) * [1, 2, 4, 8, 16] + 3
    allowed = rng.random(60) < 0.8
    covariance = np.cov(pool.T, bias=True)
    root = sqrtm(np.linalg.inv(covariance + np.trace(covariance) / 5 * np.eye(5)))
    target_white, pool_white = ((each - pool.mean(axis=0)) @ root for each in (target, pool))
    usual = np.sort(cdist(pool_white, pool_white, "cosine"))[:, :5].mean(axis=1)
    cosines, nearness = 1 - cdist(target_white, pool_white, "cosine"), Nearness(target, pool)
    distances = 1 - usual - cosines - cosines.mean(axis=0)
    centres = cdist(-nearness(pool), distances).argmin(axis=1)  # They come in no special order.
    assert np.allclose(-nearness(pool), distances[centres]) and len(set(centres)) == 4
    rankings = [order[allowed[order]] for order in distances[centres].argsort()]
    expected = list(dict.fromkeys(np.transpose(rankings).flat))[:count]
    blocks = map(nearness, np.split(pool, range(block, 60, block)))
    with patch("tradeoff.study.nearest.nearness.AT_ONCE", 7):
        assert nearest_rows(blocks, count, allowed).tolist() == expected


def test_a_rare_part_of_the_target_gets_its_picks():
    rng = np.random.default_rng(0)
    target, pool = (
        np.eye(3)[kinds] + 0.05 * rng.normal(size=(len(kinds), 3))
        for kinds in ([0] * 450 + [1] * 50, [0, 1, 2] * 500)
    )
    picked = nearest_rows([Nearness(target, pool)(pool)], 200, np.ones(len(pool), bool))
    common, rare, foreign = np.bincount(picked % 3, minlength=3)
    assert common > rare > 10 and foreign == 0


def test_a_pool_of_one_image_over_and_over_gives_its_first_rows():
    pool = np.ones((9, 3), np.float32)
    assert nearest_rows([Nearness(np.eye(3), pool)(pool)], 2, np.ones(9, bool)).tolist() == [0, 1]
