import math

import numpy as np
import pytest
from scipy import stats

from tradeoff.study.features.similarity import effective_rank, linear_cka, standardise

RNG = np.random.default_rng(0)
FIRST = RNG.normal(3, 1, (80, 12)).astype(np.float32)
SECOND = (FIRST[:, :7] + RNG.normal(size=(80, 7))).astype(np.float32)


def test_cka_matches_its_definition_by_centred_gram_matrices():
    centring = np.eye(80) - 1 / 80
    a, b = (centring @ x @ x.T @ centring for x in (FIRST.astype(float), SECOND.astype(float)))
    expected = np.trace(a @ b) / math.sqrt(np.trace(a @ a) * np.trace(b @ b))
    assert linear_cka(standardise(FIRST), standardise(SECOND)) == pytest.approx(expected, 1e-5)


def test_cka_ignores_rotation_scale_and_shift():
    moved = 1e4 * FIRST @ stats.ortho_group.rvs(12, random_state=0) + 5
    assert linear_cka(standardise(FIRST), standardise(moved)) == pytest.approx(1, 1e-5)


def test_effective_rank_is_the_exponential_of_the_spectrums_entropy():
    values = np.linalg.svd(SECOND - SECOND.mean(axis=0), compute_uv=False)
    expected = math.exp(stats.entropy(values))
    assert effective_rank(standardise(SECOND)) == pytest.approx(expected, 1e-4)


def test_equal_directions_count_in_full():
    basis = stats.ortho_group.rvs(20, random_state=0)[:5]
    assert effective_rank(standardise(np.vstack([basis, -basis]))) == pytest.approx(5, 1e-4)


def test_constant_features_have_no_rank_and_no_similarity():
    constant = standardise(np.full((80, 4), 0.1, np.float32))
    assert effective_rank(constant) == 0
    assert math.isnan(linear_cka(constant, standardise(FIRST)))
