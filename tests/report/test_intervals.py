"""How often the intervals hold. `python -m tests.report.test_intervals` prints a table."""

import numpy as np
import pytest
from scipy import special, stats

from tradeoff.evaluation.classes import Classes
from tradeoff.report.choice import Candidate
from tradeoff.report.decision import SampleSizes, decide
from tradeoff.report.intervals import Comparison, estimate, gap
from tradeoff.report.scores import Scores
from tradeoff.report.verdict import far_apart
from tradeoff.study.probe.shape import NEITHER, TRADE_OFF, U_CURVE, UNSURE, find

SETTINGS = {
    "A mixture against given weights": (3, None, 1500),
    "Two mixtures": (3, 3, 1500),
    "Two sets of given weights": (None, None, 1500),
    "A mixture against given weights, on 100 test images": (3, None, 100),
    "Two mixtures, on 15 patients of 40 images": (3, 3, 600, 40),
}


def scores(right, groups=None, seeded=True):
    """From whether each [seed, draw, image] was right."""
    truth = Classes.of(np.ones(right.shape[2], int), groups)
    influence = truth.influence(right.reshape(-1, right.shape[2]), "accuracy")
    means, flags = right.mean(axis=2), np.zeros(len(right), bool)
    return Scores(means, means, flags, flags, {"task": influence}, seeded)


def hits(rng, num_seeds, hardness, draws, groups):
    """Images differ in how hard they are, for everyone and for this entry; seeds and draws too."""
    seeds = rng.normal(0, 0.04, (num_seeds or 1, 1, 1)) * bool(num_seeds)
    own = rng.normal(0, 0.04, (3, 1)) + rng.normal(0, 0.5, len(hardness))[groups]
    noise = rng.normal(0, 0.5, (len(seeds), 3, len(hardness)))
    spread = np.sqrt(1.5 + 0.1**2 + 0.04**2 * (1 + bool(num_seeds)))
    right = spread * special.ndtri(0.7) + seeds + draws + own + noise > hardness
    return scores(right, groups, bool(num_seeds))


def rates(first_seeds, second_seeds, num_images, in_a_group=1, *, repeats):
    """Both sides are right 70% of the time. Gives the coverage, and how often one is clear."""
    rng, gaps = np.random.default_rng(0), []
    for _ in range(repeats):
        shared = (
            rng.normal(size=num_images),
            rng.normal(0, 0.1, (3, 1)),
            np.arange(num_images) // in_a_group,
        )
        gaps.append(gap(hits(rng, first_seeds, *shared), hits(rng, second_seeds, *shared)))
    return np.mean([abs(g.difference) <= g.margin for g in gaps]), np.mean([g.clear for g in gaps])


@pytest.mark.slow
@pytest.mark.parametrize("name", SETTINGS)
def test_intervals_cover_and_equals_are_seldom_told_apart(name):
    coverage, clear = rates(*SETTINGS[name], repeats=400)
    assert 0.93 <= coverage < 1 and clear < 0.05


def test_on_the_test_images_alone_it_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, 300)) < [[0.8], [0.7]]
    found = gap(*(scores(x[None, None], seeded=False) for x in (first, second)))
    low, high = stats.ttest_rel(1.0 * first, 1.0 * second).confidence_interval()
    assert (found.difference - found.margin, found.difference + found.margin) == pytest.approx(
        (low, high)
    )


def test_seeds_settle_only_what_seeds_leave_open():
    def against(seeds, num_images):
        influence, flags = (
            np.resize([0.65, -0.65], num_images) / num_images,
            np.zeros(len(seeds), bool),
        )
        mixture = Scores(*[np.array(seeds)[:, None]] * 2, flags, flags, {"task": influence})
        given = Scores(
            *[np.array([[0.7]])] * 2, flags, flags, {"task": 0 * influence}, seeded=False
        )
        return gap(mixture, given)

    assert against([0.70, 0.72, 0.74], 10**6).seeds_to_settle == 7  # t(6) x 2 / sqrt(7) < 2
    assert against([0.70, 0.72, 0.74], 500).seeds_to_settle is None
    assert against([0.9], 10**6).margin is None


def test_a_classs_interval_is_wilsons_and_widens_with_groups():
    def interval(groups):
        return estimate(Classes.of(np.ones(60, int), groups), np.arange(60) < 45, "accuracy")[1:]

    wilson = stats.binomtest(45, 60).proportion_ci(method="wilson")
    assert interval(np.arange(60)) == pytest.approx(tuple(wilson), abs=1e-6)
    of_four = stats.binomtest(3, 4).proportion_ci(method="wilson")
    assert interval(np.arange(60) // 15) == pytest.approx(tuple(of_four), abs=1e-6)


@pytest.mark.parametrize(
    ("target", "universality", "seeds", "call"),
    [
        ((0.8, 0.7, 0.6), (0.5, 0.6, 0.7), 3, TRADE_OFF),
        ((0.8, 0.6, 0.7), (0.5, 0.5, 0.5), 3, U_CURVE),
        ((0.8, 0.7, 0.6), (0.5, 0.5, 0.5), 3, NEITHER),
        ((0.8, 0.8, 0.8), (0.5, 0.6, 0.7), 3, NEITHER),
        ((0.8, 0.7, 0.6), (0.5, 0.6, 0.7), 1, UNSURE),
    ],
)
def test_a_ladders_shape_rests_on_the_same_intervals(target, universality, seeds, call):
    def contest(levels):
        runs = (rng.random((seeds, 3, 2000)) < level for level in levels)
        return Comparison(dict(zip("abc", map(scores, runs), strict=True)))

    rng = np.random.default_rng(0)
    assert find(list("abc"), contest(target), contest(universality))[0] == call


def test_a_rare_class_does_not_make_the_test_images_look_different():
    rng, alarms = np.random.default_rng(0), 0
    truths = [Classes.of(np.repeat(np.arange(4), [165 * n] * 3 + [5 * n])) for n in (1, 2)]
    worth = tuple(truth.effective_size("balanced_accuracy") for truth in truths)
    for _ in range(300):
        answers = [np.where(rng.random(len(t)) < 0.7, t.labels, -1) for t in truths]
        scores = (t.score(a, "balanced_accuracy") for t, a in zip(truths, answers, strict=True))
        alarms += any(far_apart(tuple(scores), worth))
    assert alarms < 9 and truths[0].effective_size("accuracy") == pytest.approx(500)


if __name__ == "__main__":
    for title, setting in SETTINGS.items():
        print("| {} | {:.1%} | {:.1%} |".format(title, *rates(*setting, repeats=4000)))


def test_typicality_never_raises_a_stated_score_nor_lowers_its_upper_end():
    def stated(typicality):
        runs, flags = np.full((1, 1), 0.95), np.zeros(1, bool)
        only = Candidate("a", "a", False, Scores(runs, runs, flags, flags), typicality=typicality)
        return decide(40, [only], SampleSizes(40, 40, 0, 0, "accuracy", (40, 0))).stated

    plain, lowered = stated(0), stated(0.1)
    assert stated(-0.05) == plain and plain.score == 0.95
    assert lowered.score == pytest.approx(0.85) and lowered.high == plain.high
    assert lowered.low == pytest.approx(stats.binomtest(34, 40).proportion_ci(method="wilson").low)
