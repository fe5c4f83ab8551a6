"""Self-training, joined encoders and ordered classes, on scikit-learn's handwritten digits."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.class_weight import compute_sample_weight

from tests.evaluation.probing import probe
from tradeoff.evaluation import calibration, self_trained, soft_labels
from tradeoff.evaluation.budget import ALL_LABELS, Budget
from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.features import Features, JoinedFeatures
from tradeoff.evaluation.frozen import Frozen
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.tuned import Tuned

PIXELS, LABELS = load_digits(return_X_y=True)
RNG = np.random.default_rng(0)
ORDER = RNG.permutation(len(LABELS))
PIXELS, LABELS = PIXELS[ORDER] / 16 - 0.3, LABELS[ORDER]
GOOD = np.maximum(PIXELS @ RNG.normal(size=(64, 120)), 0)
NOISE = RNG.normal(size=GOOD.shape)
TEST, FEW = np.arange(1300, len(LABELS)), Budget(per_class=4)


def features(values, rows):
    if isinstance(values, tuple):
        return JoinedFeatures([features(each, rows) for each in values])
    return Features(values[rows].astype(np.float32), {"output": values.shape[1]})


def fitted(evaluation, values=GOOD, rows=slice(1300), budget=FEW, labels=LABELS, seed=0):
    split = LabelSplit.of(labels[rows], None, 0, seed)
    return probe(evaluation, features(values, rows), features(values, TEST), split, budget)


def score(evaluation, labels=LABELS, **named):
    each = (fitted(evaluation, labels=labels, seed=seed, **named) for seed in range(3))
    return np.mean([balanced_accuracy_score(labels[TEST], one.answers.predicted) for one in each])


def test_it_gains_from_the_images_whose_labels_are_hidden():
    assert score("self_trained") > score("tuned") + 0.03


def test_a_pool_whose_classes_differ_thirty_to_one_does_no_harm():
    kept, gains = np.round(125 * 30 ** -np.linspace(0, 1, 10)).astype(int) + 4, []
    for draw in range(5):
        classes = zip(np.random.default_rng(draw).permutation(10), kept, strict=True)
        rows = np.concatenate([np.flatnonzero(LABELS[:1300] == n)[:count] for n, count in classes])
        each = (fitted(way, rows=rows, seed=draw).answers for way in ("self_trained", "tuned"))
        ours, tuned = (balanced_accuracy_score(LABELS[TEST], one.predicted) for one in each)
        gains.append(ours - tuned)
    assert np.mean(gains) > -0.01


def test_with_no_pool_it_is_tuned():
    ours, tuned = (
        fitted(way, rows=slice(200), budget=ALL_LABELS) for way in ("self_trained", "tuned")
    )
    assert ours.columns["pool_images"] == 0
    np.testing.assert_array_equal(ours.answers.confidences, tuned.answers.confidences)


def test_hidden_labels_steer_nothing():
    split, train = LabelSplit.of(LABELS[:600], None, 0, 0), features(GOOD, slice(600))
    rows = split.draw(FEW, 0)
    spoilt = np.where(np.isin(np.arange(600), rows), LABELS[:600], RNG.permutation(LABELS[:600]))
    found = []
    for labels in (LABELS[:600], spoilt):
        truth = Classes.of(labels)
        frozen = Frozen({"train": train}, truth, split.rows, "cpu")
        found.append(
            self_trained.SelfTrained(frozen).train(rows, split).outputs("train", split.rows)
        )
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("validation", [0.3, "folds"])
def test_no_image_that_scores_a_fit_is_in_its_pool(validation, monkeypatch):
    def spy(self, split):
        pooled.append((set(rows := real(self, split)), set(split.validation_rows), split))
        return rows

    pooled, real = [], self_trained.SelfTrained._pooled_rows
    monkeypatch.setattr(self_trained.SelfTrained, "_pooled_rows", spy)
    split = LabelSplit.of(LABELS[:400], None, validation, 0)
    probe("self_trained", features(GOOD, slice(400)), None, split, Budget(per_class=2))
    scoring = [(rows, held) for rows, held, own in pooled if not own.cross_validated]
    assert set().union(*(held for _, held in scoring)) == set(split.validation_rows)
    assert all(rows and not rows & held for rows, held in scoring)


def test_a_larger_pool_is_sampled(monkeypatch):
    monkeypatch.setattr(self_trained, "LARGEST_POOL", 300)
    assert 260 <= fitted("self_trained").columns["pool_images"] <= 300


@pytest.mark.parametrize("each", [2, 4, 20])
def test_a_useless_encoder_counts_for_nothing(each):
    budget = Budget(per_class=each)
    joined, alone = fitted("tuned", (NOISE, GOOD), budget=budget), fitted("tuned", budget=budget)
    assert joined.columns["shares"] == "0.00 | 1.00"
    np.testing.assert_array_equal(joined.answers.predicted, alone.answers.predicted)


@pytest.mark.parametrize("evaluation", ["tuned", "self_trained", "linear", "knn"])
def test_two_halves_of_an_image_beat_either(evaluation):
    halves, budget = (PIXELS[:, :32], PIXELS[:, 32:]), Budget(per_class=10)
    best = max(score(evaluation, values=half, budget=budget) for half in halves)
    assert score(evaluation, values=halves, budget=budget) > best + 0.05


@pytest.mark.parametrize("evaluation", ["tuned", "self_trained"])
@pytest.mark.parametrize("each", [1, 2, 5, 40, 250])
def test_the_middle_grades_of_an_ordered_scale_are_not_masked(evaluation, each):
    grades = np.arange(len(LABELS)) % 5
    brightness = grades[:, None] + np.random.default_rng(1).normal(0, 0.35, (len(grades), 1100))
    found = fitted(evaluation, brightness, budget=Budget(per_class=each), labels=grades)
    assert np.mean(found.answers.predicted == grades[TEST]) > 0.97


@pytest.mark.parametrize("evaluation", ["tuned", "self_trained"])
def test_the_confidence_of_a_rare_answer_is_how_often_it_is_right(evaluation):
    rng = np.random.default_rng(2)
    labels = (rng.random(12_000) < 0.05).astype(int)
    values = rng.normal(size=(len(labels), 8)) + 0.6 * labels[:, None]
    train, test = (features(values, rows) for rows in (slice(3000), slice(3000, None)))
    split = LabelSplit.of(labels[:3000], None, 0, 0)
    predicted, confidences = probe(evaluation, train, test, split, Budget(per_class=100)).answers
    rare = predicted == 1
    assert labels[3000:][rare].mean() < 0.3 and rare[labels[3000:] == 1].mean() > 0.7
    assert confidences[rare].mean() == pytest.approx(labels[3000:][rare].mean(), abs=0.06)


@pytest.mark.parametrize("each", [2, 3])
def test_a_few_labels_of_unordered_classes_do_not_look_masked(each):
    """Discriminants can learn how leave-one-out scores depend on each other, and then do harm."""
    split, train = LabelSplit.of(LABELS[:600], None, 0, 0), features(GOOD + 4 * NOISE, slice(600))
    tuned = Tuned(Frozen({"train": train}, Classes.of(LABELS[:600]), split.rows, "cpu"))
    draws = (split.draw(Budget(per_class=each), draw) for draw in range(25))
    assert not any(tuned.choose(rows, rows).calibration.masked for rows in draws)


def test_a_false_alarm_of_masking_costs_little_with_two_labels_a_class(monkeypatch):
    usual = score("tuned", budget=Budget(per_class=2))
    monkeypatch.setattr(calibration, "MASKED_BELOW", 1.0)
    monkeypatch.setattr(calibration, "CLEARLY", -np.inf)
    monkeypatch.setattr(calibration, "FEWEST_POINTS", -1.0)
    assert score("tuned", budget=Budget(per_class=2)) == pytest.approx(usual, abs=0.03)


def test_the_rounds_end_at_the_ridge_regression_on_the_labels_and_the_soft_labels(monkeypatch):
    x, y = torch.tensor(GOOD[:700]).float() / 20, torch.tensor(LABELS[:60])
    wanted = torch.tensor(np.eye(10)[LABELS[60:700]] - 0.1).float()
    shares = torch.linspace(1, 4, 640) / 1600
    monkeypatch.setattr(soft_labels, "_soft_labels", lambda scores, sharpness: (wanted, shares))
    monkeypatch.setattr(soft_labels, "PENALTY", (0.3, 0.3))
    *_, found = soft_labels.self_train(x[:60], y, soft_labels.Pool.of(x[60:]))
    weights = [*compute_sample_weight("balanced", y), *(0.15 * 640 * shares.numpy())]
    ridge = Ridge(0.3, fit_intercept=False).fit(x, np.eye(10)[LABELS[:700]] - 0.1, weights)
    np.testing.assert_allclose(found, ridge.coef_.T, atol=1e-3)


def test_it_starts_from_the_default_readout_unless_another_is_clearly_better():
    def readout(first):
        values = np.hstack([first, GOOD]).astype(np.float32)[:600]
        train = Features(values, {"output": 120, "stage2": 120}, [["output"], ["stage2"]])
        split = LabelSplit.of(LABELS[:600], None, 0, 0)
        each = (probe(way, train, None, split, FEW) for way in ("tuned", "self_trained"))
        return [one.columns["readout"] for one in each]

    assert readout(GOOD + 0.8 * NOISE) == ["stage2", "output"]
    assert readout(NOISE) == ["stage2", "stage2"]


def test_a_constant_encoder_does_not_win_among_many_sorted_labels():
    """Rounding in the held-out scores would follow each image's own label."""
    rng, labels = np.random.default_rng(0), np.sort(np.arange(800) % 2)
    weak = labels[:, None] * rng.normal(0, 0.2, 64) + rng.normal(size=(800, 64))
    train = features((weak @ np.eye(64, 600), np.ones((800, 600))), slice(None))
    found = probe("tuned", train, None, LabelSplit.of(labels, None, 0, 0), ALL_LABELS)
    assert found.columns["shares"] != "0.00 | 1.00"


def test_a_thin_long_tail_stops_early_and_a_full_one_does_not():
    def looked_at(*sizes):
        answers = torch.eye(len(sizes)).repeat_interleave(torch.tensor(sizes), dim=0)
        same = torch.eye(len(sizes))
        return self_trained._look_at_the_tail(soft_labels.Pool.of(answers), same, same)

    assert looked_at(40, 50, 60) == (False, 24)
    assert looked_at(300, 60, 20) == (True, 4)
    assert looked_at(3000, 600, 200) == (True, 24)


def test_an_encoder_that_tuned_leaves_out_does_not_come_back(monkeypatch):
    monkeypatch.setattr(self_trained, "CLEAR_LEAD", np.inf)
    monkeypatch.setattr("tradeoff.evaluation.tuned._earns_its_place", lambda *choices: False)
    found = fitted("self_trained", (GOOD + NOISE, GOOD))
    assert found.columns["pool_images"] and "0.00" in found.columns["shares"]
