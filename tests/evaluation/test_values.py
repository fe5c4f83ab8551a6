"""Tags and a number: their metrics against scikit-learn's, their intervals, and their probes."""

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn import metrics

from tradeoff.evaluation.budget import ALL_LABELS, Budget
from tradeoff.evaluation.features import Features
from tradeoff.evaluation.fit import fit
from tradeoff.evaluation.frozen import Frozen
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.number import Number
from tradeoff.evaluation.regression import MeanOfNeighbours, Regression
from tradeoff.evaluation.tags import Tags, average_precision
from tradeoff.report.intervals import estimate, gap
from tradeoff.report.scores import Scores

MAP = "mean_average_precision"


def tagged(rng, count, lead=2.0):
    labels = (rng.random((count, 3)) < (0.5, 0.2, 0.08)).astype(float)
    return Tags.of(labels), expit(lead * labels + rng.normal(size=labels.shape))


def measured(rng, count, noise=0.5):
    """Skewed labels, with errors that have heavy tails."""
    labels = rng.gamma(4, 0.5, (count, 1))
    return Number.of(labels), labels + noise * rng.laplace(0, 0.7, labels.shape)


@pytest.mark.parametrize("seed", range(5))
def test_the_scores_are_scikit_learns_on_what_is_known_and_counts(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = tagged(rng, 120)
    truth.labels[rng.random(truth.labels.shape) < 0.2] = np.nan
    predicted, rest = predicted.round(1), slice(10, None)  # Rounding makes ties.
    pairs = zip(truth.labels[rest].T, predicted[rest].T, strict=True)
    each = [metrics.average_precision_score(y[y >= 0], p[y >= 0]) for y, p in pairs]
    assert truth.without(np.arange(10)).score(predicted, MAP) == pytest.approx(np.mean(each))
    truth, predicted = measured(rng, 50)
    truth, pair = truth.without(np.arange(10)), (truth.labels[rest], predicted[rest])
    assert truth.score(predicted, "r2") == pytest.approx(metrics.r2_score(*pair))
    [error] = truth.details(predicted).values()
    assert error == pytest.approx(metrics.mean_absolute_error(*pair))


def test_an_images_influence_is_the_slope_of_the_score_in_its_weight():
    def slopes(metric, labels, predicted):
        weights = 1 + 1e-6 * np.eye(len(labels))
        moved = np.array([metric(labels, predicted, sample_weight=w) for w in weights])
        return pytest.approx((moved - metric(labels, predicted)) / 1e-6, abs=1e-5)

    truth, predicted = tagged(rng := np.random.default_rng(0), 30, 1.0)
    pair = truth.labels[:, 0], predicted[:, 0].round(1)
    assert average_precision(*pair)[1] == slopes(metrics.average_precision_score, *pair)
    truth, predicted = measured(rng, 30)
    found = truth.influence(predicted[None], "r2")
    assert found == slopes(metrics.r2_score, truth.labels, predicted)


@pytest.mark.parametrize("count", [60, 400])
@pytest.mark.parametrize(("draw", "metric"), [(tagged, MAP), (measured, "r2")])
def test_the_intervals_hold_the_true_score(draw, metric, count):
    rng = np.random.default_rng(0)
    everything, predicted = draw(rng, 200_000)
    true = everything.score(predicted, metric)
    found = np.array([estimate(*draw(rng, count), metric) for _ in range(300)])
    assert np.mean((found[:, 1] <= true) & (true <= found[:, 2])) > 0.92
    assert np.mean(found[:, 2] - found[:, 1]) < 6.5 * found[:, 0].std()


@pytest.mark.parametrize(("draw", "metric"), [(tagged, MAP), (measured, "r2")])
def test_the_intervals_hold_the_true_difference_between_two_models(draw, metric):
    rng, flags = np.random.default_rng(0), np.zeros(1, bool)

    def difference(count):
        truth, first = draw(rng, count)
        sides = []
        for predicted in (first, first + 0.5 * first.std() * rng.normal(size=first.shape)):
            score = np.full((1, 1), truth.score(predicted, metric))
            influence = {"task": truth.influence(predicted[None], metric)}
            sides.append(Scores(score, score, flags, flags, influence, seeded=False))
        return gap(*sides)

    true, found = difference(200_000).difference, [difference(200) for _ in range(300)]
    assert np.mean([abs(each.difference - true) < each.margin for each in found]) > 0.9


def test_a_rare_tag_is_on_each_side_and_in_every_draw():
    truth, _ = tagged(np.random.default_rng(0), 300)
    truth.labels[:, 2] = np.isin(np.arange(300), (5, 99, 250))
    for seed in range(10):
        split = LabelSplit.of(truth.strata, None, 0.1, seed, every_stratum=True)
        for rows in (split.validation_rows, split.draw(Budget(0.03), seed)):
            assert truth.labels[rows].any(axis=0).all()


def fitted(way, truth, x):
    features = {"train": Features.of_output(torch.tensor(x, dtype=torch.float32))}
    split = LabelSplit.of(truth.strata, None, 0.4, 0)
    probe = way(Frozen(features, truth, split.rows, torch.device("cpu")))
    return truth[split.validation_rows], fit(probe, split, ALL_LABELS, 0).answers.predicted


@pytest.mark.parametrize(("way", "least"), [(Regression, 0.9), (MeanOfNeighbours, 0.75)])
def test_a_probe_learns_a_number_in_its_units_and_tags_that_are_half_unknown(way, least):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 4))
    truth, predicted = fitted(way, Number.of(5e6 + 300 * (x[:, :1] + 0.2 * x[:, 1:2] ** 2 / 2)), x)
    assert truth.score(predicted, "r2") > least
    labels = (x[:, :2] + 0.2 * rng.normal(size=(600, 2)) > 0).astype(float)
    labels[rng.random(600) < 0.5, 1] = np.nan
    truth, predicted = fitted(way, Tags.of(labels), x)
    assert truth.score(predicted, MAP) > 0.93
    assert predicted.mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.07)  # Not known is not no.


def test_the_labels_that_score_a_fit_do_not_move_it():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(40, 30)), rng.normal(size=(40, 1))
    split = LabelSplit.of(np.zeros(40, int), None, 0.25, 0)
    features, answers = {"train": Features.of_output(torch.tensor(x, dtype=torch.float32))}, []
    for shift in (0, 2):
        labels[split.validation_rows] += shift
        frozen = Frozen(features, Number.of(labels.copy()), split.rows, torch.device("cpu"))
        answers.append(fit(Regression(frozen), split, ALL_LABELS, 0).answers.predicted)
    assert answers[0] == pytest.approx(answers[1], abs=1e-4)
