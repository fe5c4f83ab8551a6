"""The pretext loss, its optimum and the criteria, each against an independent version."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tradeoff.errors import DivergedError
from tradeoff.theory.linalg import condense
from tradeoff.theory.pretext import data as samples
from tradeoff.theory.pretext.criteria import c1_leak, c2_gap, population_loss
from tradeoff.theory.pretext.extractors import start
from tradeoff.theory.pretext.loss import SMOOTHING, best_fit
from tradeoff.theory.pretext.problem import Data, Model
from tradeoff.theory.pretext.training import optimal_extractor, train

SMALL = Data(d_x=12, d_z=8, d_y=2, pretext_samples=300, noise=0.1)
LABELLED, PRETEXT = samples.labelled_pairs(SMALL, 40, 0), samples.pretext_pairs(SMALL, 0)


def equation_2(parameters, penalty):
    def unexplained(pairs):
        x, target = map(torch.tensor, pairs)
        features = x @ parameters[0]
        if len(parameters) > 1:
            features = torch.tanh(features + parameters[1]) @ parameters[2]
            features = features - features.mean(0)
        return (target - features @ torch.linalg.pinv(features) @ target).square().sum(1).mean()

    return unexplained(LABELLED) - penalty * unexplained(PRETEXT)


@pytest.mark.parametrize("hidden", [0, 6])
@pytest.mark.parametrize("solver", ["adam", "gradient_descent"])
def test_training_follows_torch_on_all_the_samples(hidden, solver):
    model = Model(3, 0.3, hidden, solver=solver, learning_rate=0.01, steps=15)
    parameters = [torch.tensor(p, requires_grad=True) for p in start(model, 12, 0).parameters]
    optimiser = (torch.optim.Adam if solver == "adam" else torch.optim.SGD)(parameters, lr=0.01)
    for _ in range(15):
        optimiser.zero_grad()
        equation_2(parameters, 0.3).backward()
        optimiser.step()
    f, diverged = train(LABELLED, PRETEXT, model, 0)
    assert not diverged
    for ours, expected in zip(f.parameters, parameters, strict=True):
        np.testing.assert_allclose(ours, expected.detach().numpy(), atol=1e-6)


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
def test_the_general_loss_has_the_best_head_and_the_true_gradient(distance):
    rng = np.random.default_rng(0)
    features, target, nudge = rng.normal(size=(3, 60, 2))
    target = features + target**3

    def mean_distance(head):
        squares = (features @ head.reshape(2, 2) - target) ** 2
        squares = squares.sum(1) if distance == "euclidean" else squares
        return (np.sqrt(squares + SMOOTHING**2) - SMOOTHING).sum() / 60

    least = scipy.optimize.minimize(mean_distance, np.zeros(4)).fun
    assert best_fit(features, target, distance)[0] == pytest.approx(least, rel=0.02)
    loss, gradient = best_fit(features, target, distance, 500)
    moved, _ = best_fit(features + 1e-7 * nudge, target, distance, 500)
    assert loss == pytest.approx(least, rel=1e-7)
    assert (moved - loss) / 1e-7 == pytest.approx(np.vdot(gradient, nudge), rel=1e-3)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(1, 8), st.integers(1, 8), st.integers(0, 999))
def test_condensing_keeps_the_moments_and_the_rank_at_any_scale(length, width, rank, seed):
    rng = np.random.default_rng(seed)
    plain = rng.normal(size=(length, rank)) @ rng.normal(size=(rank, width))
    scales = 10.0 ** rng.uniform(-6, 6, width)
    short = condense(plain * scales) / scales
    assert len(short) <= width
    np.testing.assert_allclose(short.T @ short / len(short), plain.T @ plain / length, atol=1e-9)
    assert np.linalg.matrix_rank(short, rtol=1e-10) == min(length, width, rank)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 5), st.floats(0, 3), st.integers(0, 999))
def test_the_closed_form_attains_the_generalised_eigenvalues(d_f, penalty, seed):
    rng = np.random.default_rng(seed)
    x, z, y = np.hsplit(rng.normal(size=(50, 10)) @ rng.normal(size=(10, 10)), [5, 8])
    sxx, sxz, sxy = (x.T @ other / 50 for other in (x, z, y))
    values = scipy.linalg.eigvalsh(sxy @ sxy.T - penalty * sxz @ sxz.T, sxx)
    least = (np.square(y).sum() - penalty * np.square(z).sum()) / 50 - values[-d_f:].sum()
    sample = samples.Triples(x, z, y)
    features = optimal_extractor(sample, d_f, penalty)(x)
    assert population_loss(features, sample, penalty) == pytest.approx(least, abs=1e-6)
    assert population_loss(x @ rng.normal(size=(5, d_f)), sample, penalty) >= least - 1e-6


@pytest.mark.parametrize(
    ("columns", "leak", "gap"),
    [([0, 1], 0, 0), ([0, 5], 0.5, 0.5), ([9, 10], 0, 1), ([0, 1, 2, 11], 0.25, 0), ([3, 3], 1, 1)],
)
def test_the_criteria_count_coordinates(columns, leak, gap):
    exact = Data(d_x=12, d_z=8, d_y=2, noise=0)
    for sample, within in (
        (samples.population(exact, 0), 1e-9),
        (samples.held_out(exact, 0), 0.03),
    ):
        assert c1_leak(sample.x[:, columns], sample) == pytest.approx(leak, abs=within)
        assert c2_gap(sample.x[:, columns], sample) == pytest.approx(gap, abs=within)


def test_a_rotated_label_stays_inside_z_and_leaves_the_first_coordinates():
    truth = samples.population(Data(rotate=True), 0)
    assert c2_gap(truth.x[:, :80], truth) < 1e-9
    assert c2_gap(truth.x[:, :5], truth) > 0.85
    assert np.square(truth.y).mean() == pytest.approx(1.0001)


def test_fewer_labels_are_a_prefix_of_more():
    np.testing.assert_array_equal(samples.labelled_pairs(SMALL, 7, 0).x, LABELLED.x[:7])


def test_overflow_fails_and_a_rising_loss_is_flagged():
    with pytest.raises(DivergedError, match="learning_rate"):
        train(LABELLED, PRETEXT, Model(learning_rate=1e300, steps=5), 0)
    _, diverged = train(LABELLED, PRETEXT, Model(2, init="identity", learning_rate=100, steps=1), 0)
    assert diverged
