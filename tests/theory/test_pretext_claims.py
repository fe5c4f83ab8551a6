"""Teng and Huang's theorems and figure 3, at the paper's settings, mostly as means of ten seeds."""

from functools import cache

import numpy as np
import pytest

from tradeoff.theory.pretext import data as samples
from tradeoff.theory.pretext.algorithms import algorithm_1, algorithm_2
from tradeoff.theory.pretext.criteria import c1_leak, c2_gap
from tradeoff.theory.pretext.experiment import run_algorithm_2
from tradeoff.theory.pretext.problem import Data, Model
from tradeoff.theory.pretext.training import optimal_extractor

SEEDS = range(10)


@cache
def pretext(seed):
    return samples.pretext_pairs(Data(), seed).condensed()


@cache
def scores(num_labels, model=None, rotate=False, seeds=SEEDS):
    """Of Algorithm 2, or of Algorithm 1 when there is no model."""
    data, found = Data(rotate=rotate), []
    for seed in seeds:
        pairs = samples.labelled_pairs(data, num_labels, seed), pretext(seed)
        fit = algorithm_2(*pairs, model, seed) if model else algorithm_1(*pairs)
        truth = samples.population(data, seed)
        features, mse = fit.f(truth.x), np.square(fit(truth.x) - truth.y).mean()
        found.append([mse, c1_leak(features, truth), c2_gap(features, truth)])
    return dict(zip(("mse", "c1_leak", "c2_gap"), np.mean(found, axis=0), strict=True))


def mse(num_labels, **model):
    return scores(num_labels, Model(**model))["mse"]


@pytest.mark.parametrize("num_labels", [10, 30, 50, 70])
def test_algorithm_1_recovers_one_dimension_for_each_label(num_labels):
    assert scores(num_labels)["mse"] == pytest.approx(1 - num_labels / 80, abs=0.04)


def test_algorithm_1_reaches_the_noise_although_it_breaks_c1():
    assert scores(140)["mse"] == pytest.approx(2.35e-4, rel=0.1)
    assert scores(140)["c1_leak"] == pytest.approx(75 / 80, abs=1e-3)


@pytest.mark.slow
def test_algorithm_2_collapses_until_its_half_of_the_labels_passes_d_x():
    assert [mse(n) for n in (30, 70, 140)] == pytest.approx([1.6, 1.16, 1.07], rel=0.1)
    assert mse(300) == pytest.approx(0.016, abs=0.01)
    assert mse(400) == pytest.approx(6e-4, rel=0.25)


def test_algorithm_2_does_not_win_between_40_and_80_labels():
    assert mse(70) > 1 > 0.2 > scores(70)["mse"]


@pytest.mark.parametrize("sigma", [0.5, 1, 2])
def test_theorem_1_c2_flips_at_sigma_squared(sigma):
    x, z, y = samples.population(Data(noise=0, rotate=True), 0)
    truth = samples.Triples(x, z, sigma * y)
    for share, gap in ((0.01, 0), (0.99, 0), (1.01, 1)):
        features = optimal_extractor(truth, 5, share * sigma**2)(x)
        assert c1_leak(features, truth) == pytest.approx(0, abs=1e-9)
        assert c2_gap(features, truth) == pytest.approx(gap, abs=1e-9)


@pytest.mark.parametrize("num_labels", [4, 10])
def test_theorem_2_too_few_labels_lose_y_and_still_meet_c1(num_labels):
    found = scores(num_labels, Model(), seeds=range(3))
    assert found["c2_gap"] > 0.98 and found["c1_leak"] < 0.02


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
def test_theorem_3_other_distances_collapse_too(distance):
    data = Data(d_x=20, d_z=12, d_y=3, pretext_samples=2000)
    model = Model(3, distance=distance, steps=300, batch_size=256)
    few, many = run_algorithm_2(data, model, [6, 120], seed=0)
    assert few["c2_gap"] > 0.98 and many["mse"] < 0.01


@pytest.mark.slow
def test_theorem_4_capacity_raises_the_labels_needed():
    assert mse(400, steps=300) < 0.01
    (network,) = run_algorithm_2(Data(), Model(hidden=64, steps=300), [400], seed=0)
    assert network["mse"] > 0.9 and network["c2_gap"] > 0.9


@pytest.mark.slow
def test_figure_3b_appears_only_with_enough_labels():
    assert mse(400) < 2e-3
    assert mse(400, penalty=0.5) == pytest.approx(0.53, abs=0.06)
    assert mse(400, penalty=1.5) == pytest.approx(0.93, abs=0.03)
    assert mse(30, penalty=1.5) == pytest.approx(mse(30), rel=0.15)


@pytest.mark.parametrize("d_f", [1, 3, 4])
def test_figure_3c_a_narrow_f_loses_its_share_of_y(d_f):
    found = scores(400, Model(d_f), seeds=range(2))  # Seeds differ by under 0.01 here.
    assert found["mse"] == pytest.approx((5 - d_f) / 5, abs=0.02)


@pytest.mark.slow
def test_figure_3c_has_no_basin():
    assert mse(400, d_f=12) < 2e-3
    assert 1 < mse(30, d_f=1) < mse(30)


@pytest.mark.slow
def test_the_identity_start_gives_figure_3_only_by_leaking_the_answer():
    start = {"init": "identity"}
    assert mse(30, **start) < 0.02
    assert mse(70, **start) < scores(70)["mse"]
    assert mse(30, penalty=1.5, **start) > 1
    assert mse(30, d_f=3, **start) > mse(30, **start) < mse(30, d_f=12, **start)
    assert scores(30, Model(**start), rotate=True)["mse"] == pytest.approx(1.46, rel=0.1)


def test_the_closed_form_needs_no_training():
    assert mse(400, solver="closed_form", penalty=0.5) < 2e-3
