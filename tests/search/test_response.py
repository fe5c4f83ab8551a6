"""The search's weights and its fit, against scikit-learn, SciPy and known responses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from tools import search_regret as regret
from tradeoff.study.search.full_runs import first_round, ranking, second_round
from tradeoff.study.search.response import MIN_DISTANCE, PENALTIES, Response, peak
from tradeoff.study.search.weights import first_weights, random_weights, whole_percents

NAMES = list("abcd")
TRIED = first_weights(NAMES, [1, 2, 3, 4], "a", 20, 0)
ROOTS, SLOPES = np.sqrt(TRIED / 100), np.array([0.08, 0.04, 0, -0.03])


def scores(seed):
    return 0.5 + ROOTS @ SLOPES + np.random.default_rng(seed).normal(0, 0.01, len(TRIED))


@given(st.lists(st.floats(0, 1e6), min_size=2, max_size=25).filter(lambda w: sum(w) > 1e-6))
def test_percents_add_up_and_stay_within_one_of_the_weights(weights):
    percents = whole_percents(np.array(weights))
    assert percents.sum() == 100
    assert np.abs(percents - 100 * np.array(weights) / sum(weights)).max() < 1


def test_the_first_runs_are_fixed_and_the_rest_are_dirichlet():
    assert TRIED[:3].tolist() == [[25, 25, 25, 25], [10, 20, 30, 40], [100, 0, 0, 0]]
    ours = random_weights(NAMES, 3000, 0, "test")
    theirs = whole_percents(np.random.default_rng(0).dirichlet([0.5] * 4, 3000))
    assert stats.ks_2samp(ours[:, 1], theirs[:, 1], method="asymp").pvalue > 0.01


def test_the_fit_and_its_quality_are_scikit_learns():
    y, rows = scores(0), np.arange(len(TRIED))
    ours, theirs = Response(TRIED, y), RidgeCV(PENALTIES).fit(ROOTS, y)
    assert ours.penalty == theirs.alpha_
    assert ours.predict(TRIED) == pytest.approx(theirs.predict(ROOTS))
    held_out = [
        RidgeCV(PENALTIES).fit(ROOTS[rows != n], y[rows != n]).predict(ROOTS)[n] for n in rows
    ]
    assert ours.quality == pytest.approx(r2_score(y, held_out))


@given(st.lists(st.floats(-1, 1), min_size=4, max_size=4))
def test_no_mixture_is_above_the_peak(slopes):
    rivals = np.sqrt(random_weights(NAMES, 500, 0, "test") / 100) @ slopes
    assert np.sqrt(peak(np.array(slopes)) / 100) @ slopes >= rivals.max() - 0.01


def test_the_runners_up_are_different_mixtures():
    fit = Response(TRIED, scores(0))
    best = fit.best(5, peak(fit.slopes)[None], random_weights(NAMES, 500, 0, "test"))
    moved = np.abs(best[:, None] - best).sum(axis=2) / 2
    assert moved[np.triu_indices(5, 1)].min() >= MIN_DISTANCE
    assert (np.diff(fit.predict(best)) <= 0).all()


def test_the_intervals_cover_the_true_effects_95_times_in_100():
    truth = np.sqrt(1 / 4) * SLOPES.sum() - np.sqrt(1 / 3) * (SLOPES.sum() - SLOPES)
    covered = [
        [abs(e.size - true) < e.margin for e, true in zip(fit.effects(), truth, strict=True)]
        for fit in (Response(TRIED, scores(seed)) for seed in range(500))
    ]
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 4, abs=0.03)


def test_equal_scores_tell_nothing_apart_and_give_equal_shares():
    fit = Response(TRIED, np.full(len(TRIED), 0.7))
    assert not fit.tells_apart and peak(fit.slopes).tolist() == [25] * 4
    assert Response(TRIED, scores(0)).tells_apart


def test_a_source_without_evidence_seldom_gets_weight_and_one_with_it_does():
    fits = [Response(TRIED, scores(seed)) for seed in range(200)]
    plain, proven = np.array([(peak(fit.slopes), fit.proven_peak()) for fit in fits]).swapaxes(0, 1)
    assert np.mean(plain[:, 2] > 0) > 0.15 and np.mean(proven[:, 2] > 0) <= 0.05
    assert proven[:, 0].all() and np.mean(proven[:, 1] > 0) > 0.7


@given(st.lists(st.floats(0, 1), min_size=len(TRIED), max_size=len(TRIED)))
def test_the_best_source_runs_alone_and_no_run_is_wasted(scored):
    fit = Response(TRIED, np.array(scored))
    for count in (2, 3, 4):
        first = first_round(fit, count)
        tried = np.concatenate([first, second_round(first, np.zeros(len(first)), 2500, count)])
        assert tried[0, fit.slopes.round(12).argmax()] == 100 and (tried.sum(axis=1) == 100).all()
        assert len(tried) == count


PAIRS = np.array([[100, 0, 0], [50, 50, 0], [50, 0, 50]])


@pytest.mark.parametrize("alone", [0.3, 0.7, np.nan])
def test_the_second_round_brackets_the_share_beside_the_better_partner(alone):
    more = second_round(PAIRS, np.array([alone, 0.5, 0.6]), 2500, 5)
    assert sorted(more.tolist()) == [[25, 0, 75], [75, 0, 25]]


def test_a_further_source_must_earn_its_place_by_a_standard_error():
    assert ranking(PAIRS, np.array([0.5, 0.509, np.nan]), 2500).tolist() == [0, 1]
    assert ranking(PAIRS, np.array([0.5, 0.511, 0.52]), 2500).tolist() == [2, 1, 0]
    assert ranking(np.array([[40, 30, 30], [50, 50, 0]]), np.array([0.502, 0.5]), 2500)[0] == 1
    assert ranking(PAIRS[:2], np.array([np.nan, 0.1]), 2500).tolist() == [1]
    assert ranking(PAIRS, np.full(3, np.nan), 2500).tolist() == [0]


def test_noise_gets_no_share_for_being_better_than_blank_frames():
    tried = first_weights(["clothes", "noise", "blank"], [1, 1, 1], "clothes", 12, 0)
    fit = Response(tried, 0.5 + np.sqrt(tried / 100) @ [0.2, 0.15, -0.1])
    assert fit.proven_peak()[1] > 30
    assert regret.choice(fit, lambda runs: -1e-4 * runs[:, 1]).tolist() == [100, 0, 0]


@pytest.mark.parametrize("wear", [0, 0.1])
def test_the_search_has_less_regret_than_any_rival(wear):
    search, short_runs, *rivals = regret.regrets(regret.saturating, 5, wear, 30).mean(axis=0)
    assert search < min(rivals) and search < (short_runs / 2 if wear else short_runs + 0.1)


def test_noise_seldom_wins():
    assert regret.false_claims(regret.NOISES["normal"], 3, 400)[:2].max() <= 0.05
