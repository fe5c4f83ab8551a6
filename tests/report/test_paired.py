import numpy as np
import pytest
from scipy import stats

from tests.report.calibration import Design, rates
from tradeoff.report.paired import compare, complete_block


def test_two_arms_give_the_paired_t_interval():
    scores = np.random.default_rng(0).normal(size=(2, 5, 1))
    found = compare(scores)
    expected = stats.ttest_rel(scores[0, :, 0], scores[1, :, 0]).confidence_interval()
    gap = found.difference(0, 1)
    assert (gap - found.margin, gap + found.margin) == pytest.approx(tuple(expected), abs=1e-6)


def test_several_arms_give_tukeys_interval_for_a_block_design():
    scores = np.random.default_rng(1).normal(size=(4, 3, 1))
    design = np.hstack([np.repeat(np.eye(4), 3, axis=0), np.tile(np.eye(3), (4, 1))])
    residuals = scores.ravel() - design @ np.linalg.lstsq(design, scores.ravel())[0]
    tabulated_q = 4.896  # 4 means, 6 degrees of freedom.
    expected = tabulated_q * np.sqrt(residuals @ residuals / 6 / 3)
    assert compare(scores).margin == pytest.approx(expected, rel=1e-3)


def test_repeating_a_label_draw_does_not_narrow_an_interval():
    scores = np.random.default_rng(2).normal(size=(4, 3, 1))
    assert compare(scores.repeat(50, axis=2)).margin == pytest.approx(compare(scores).margin)


def test_what_a_seed_or_a_draw_does_to_every_arm_cancels():
    rng = np.random.default_rng(3)
    scores = rng.normal(size=(4, 3, 3))
    shifted = scores + 100 * rng.normal(size=(1, 3, 3))
    assert compare(shifted).margin == pytest.approx(compare(scores).margin)


@pytest.mark.parametrize("shape", [(3, 1, 4), (1, 3, 2), (3, 3, 2)])
def test_one_seed_one_arm_or_no_variance_gives_no_interval(shape):
    found = compare(np.linspace(0.1, 0.9, shape[0])[:, None, None] * np.ones(shape))
    assert found.margin is None and found.detectable is None
    assert not found.ahead(shape[0] - 1, 0)


@pytest.mark.parametrize(
    "design", [Design(), Design(draws=1), Design(mixtures=2), Design(affinity=1)], ids=str
)
def test_intervals_cover_and_equal_mixtures_rarely_give_a_winner(design):
    coverage, false_winners, _ = rates(design, 1500)
    assert 0.93 <= coverage <= 0.98
    assert false_winners <= 0.06


def test_a_winner_five_deviations_ahead_is_found():
    assert rates(Design(mixtures=4, seeds=3), 500)[2] >= 0.8


def test_the_detectable_gap_is_found_four_times_in_five():
    rng = np.random.default_rng(4)
    pilots = [compare(scores) for scores in rng.normal(size=(3000, 4, 3, 1))]
    gap = np.sqrt(np.mean([pilot.detectable**2 for pilot in pilots]))
    found = [pilot.difference(0, 1) + gap > pilot.margin for pilot in pilots]
    assert np.mean(found) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("finished", "arms", "seeds"),
    [
        ([[1, 1, 1], [1, 0, 1], [0, 0, 0]], [0, 1], [0, 2]),
        ([[1, 0, 0], [0, 1, 1], [0, 1, 1]], [1, 2], [1, 2]),
        ([[0, 0], [0, 0]], [], []),
    ],
)
def test_a_complete_block_keeps_the_most_arms(finished, arms, seeds):
    assert [list(part) for part in complete_block(np.array(finished, bool))] == [arms, seeds]
