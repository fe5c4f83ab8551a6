import numpy as np
import pytest

from tradeoff.report.curves import Need, labels_needed, pareto_front, round_levels

LABELS = np.array([10, 100, 1000, 10000])
CURVE = 0.2 + 0.15 * np.log10(LABELS)


@pytest.mark.parametrize("labels", [11, 100, 250, 9999, 10000])
def test_a_known_curve_gives_known_label_counts(labels):
    need = labels_needed(LABELS, CURVE, 0.2 + 0.15 * np.log10(labels))
    assert need == Need(pytest.approx(labels), "about")


def test_nothing_is_extrapolated():
    assert labels_needed(LABELS, CURVE, 0.81) == Need(10000, "over")
    assert labels_needed(LABELS, CURVE, 0.1) == Need(10, "at most")


def test_a_curve_that_dips_counts_where_it_first_reaches_the_level():
    need = labels_needed(LABELS, np.array([0.4, 0.6, 0.45, 0.7]), 0.5)
    assert need.labels == pytest.approx(10**1.5)


@pytest.mark.parametrize(
    ("low", "high", "levels"),
    [(0.35, 0.6, [0.4, 0.5, 0.6]), (0.669, 0.796, [0.7, 0.75]), (0.7, 0.7, [])],
)
def test_levels_are_round_and_inside_the_curve(low, high, levels):
    assert round_levels(low, high) == levels


def test_the_pareto_front_matches_a_slow_search():
    points = np.random.default_rng(0).integers(0, 6, (40, 2))
    slow = [not any(x >= a and y >= b and (x, y) != (a, b) for x, y in points) for a, b in points]
    assert pareto_front(points).tolist() == slow
