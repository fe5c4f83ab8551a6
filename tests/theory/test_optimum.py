"""Propositions 2.1 and B.2, and learning W."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from tradeoff.errors import DivergedError
from tradeoff.theory.hidden_features import data, learning
from tradeoff.theory.hidden_features.model import Model, Training
from tradeoff.theory.hidden_features.optimum import solve, task_losses

REFERENCE = [
    (Model(8, 8, 1), 1, None, 0.011656),
    (Model(8, 4, 2), 1, [0.5] * 2, 0.025890),
    (Model(8, 4, 4), 1, [0.25] * 4, 0.045222),
    (Model(8, 4, 2, shared_variance=0.25), 0.4381, [0.7809] * 2, 0.091109),
    (Model(8, 4, weights=(0.8, 0.2)), 1, [0.7347, 0.2653], 0.022393),
]


@st.composite
def models(draw):
    r, variances = draw(st.integers(1, 64)), st.floats(0.001, 100)
    weights = tuple(draw(st.lists(st.floats(1e-6, 1e3), min_size=1, max_size=7)))
    return Model(r, draw(st.integers(0, r)), None, weights, draw(variances), draw(variances))


@pytest.mark.parametrize(("model", "alpha", "betas", "loss"), REFERENCE)
def test_the_optimum_has_the_reference_values(model, alpha, betas, loss):
    best = solve(model)
    assert best.alpha == pytest.approx(alpha, abs=1e-3)
    assert betas is None or best.betas == pytest.approx(betas, abs=1e-3)
    assert best.loss == pytest.approx(loss, abs=1e-6)


def test_one_beta_costs_more_under_uneven_weights():
    uneven = Model(8, 4, weights=(0.8, 0.2))
    one_beta, _, _ = task_losses(uneven, 1.0, np.array([0.5]))
    assert one_beta[0] / solve(uneven).loss - 1 == pytest.approx(0.156, abs=1e-3)


def test_the_series_agrees_with_quadrature():
    model, alpha, beta = Model(7, 3, shared_variance=0.5, private_variance=2.0), 0.3, 0.6
    shared, private = np.meshgrid(*[np.linspace(0, 9, 801)] * 2, indexing="ij")
    density = stats.chi.pdf(shared, 3) * stats.chi.pdf(private, 4)
    losses = np.logaddexp(0, -(0.5 * alpha * shared**2 + 2 * beta * private**2))
    expected = integrate.simpson(integrate.simpson(losses * density, dx=9 / 800), dx=9 / 800)
    assert task_losses(model, alpha, np.array([beta]))[0][0] == pytest.approx(expected, rel=1e-6)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(models())
def test_the_optimum_is_feasible_and_no_nearby_point_beats_it(model):
    best, rng = solve(model), np.random.default_rng(0)
    point = np.array([best.alpha, *best.betas])
    costs = np.array([model.shared_features, *[model.private_features] * len(best.betas)])
    assert point.min() >= 0 and point.max() <= 1
    assert costs @ point <= model.task_features + 1e-6
    for _ in range(20):
        other = (point + rng.normal(0, 0.02, len(point))).clip(1e-9, 1)
        other *= min(1, model.task_features / (costs @ other))
        assert task_losses(model, other[0], other[1:])[0] @ model.shares >= best.loss * (1 - 1e-6)


def test_sampled_pairs_give_the_optimum_its_computed_loss():
    model = Model(6, 2, weights=(3, 2, 1), shared_variance=0.5, private_variance=1.5)
    best = solve(model)
    z, z_plus = data.positive_pairs(model, 200_000, np.random.default_rng(0))
    loss, _ = learning.contrastive_loss(best.weighting(model), z, z_plus)
    assert loss == pytest.approx(best.loss, rel=0.02)
    spurious = np.corrcoef(z[:, -1], z_plus[:, -1])[0, 1]
    assert abs(spurious) < 0.01 and z[:, -1].std() == pytest.approx(1, abs=0.01)


def test_the_contrastive_gradient_agrees_with_autograd():
    rng = np.random.default_rng(0)
    w, x, x_plus = rng.normal(size=(3, 5)), rng.normal(size=(9, 5)), rng.normal(size=(9, 5))
    tensor = torch.tensor(w, requires_grad=True)
    margins = (torch.tensor(x) @ tensor.T * (torch.tensor(x_plus) @ tensor.T)).sum(1)
    expected = torch.nn.functional.softplus(-margins).mean()
    expected.backward()
    loss, gradient = learning.contrastive_loss(w, x, x_plus)
    assert loss == pytest.approx(expected.item())
    np.testing.assert_allclose(gradient, tensor.grad.numpy(), atol=1e-8)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 6), st.integers(1, 7), st.floats(0.05, 5), st.integers(0, 999))
def test_projection_agrees_with_bisection_on_the_singular_values(k, budget, scale, seed):
    w = np.random.default_rng(seed).normal(0, scale, (k, k + 2))
    u, values, vt = np.linalg.svd(w, full_matrices=False)
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        fits = np.square(np.minimum(1, middle * values)).sum() <= budget
        low, high = (middle, high) if fits else (low, middle)
    expected = u * np.minimum(1, low * values) @ vt
    np.testing.assert_allclose(learning.project(w, budget), expected, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("model", [model for model, *_ in REFERENCE[1:]])
def test_sgd_recovers_the_optimum_and_drops_spurious_features(model):
    w, best = learning.learn(model, Training(), seed=0), solve(model)
    weighting = w @ data.dictionary(model, 0)
    alpha, beta, spurious = learning.summarise(model, weighting)
    assert (alpha, beta) == pytest.approx((best.alpha, best.betas[0]), abs=0.01)
    assert spurious < 5e-3
    expected = sorted([best.alpha] * 4 + [best.betas[0]] * 4)
    assert learning.target_spectrum(model, weighting) == pytest.approx(expected, abs=0.02)
    assert np.linalg.norm(w, 2) <= 1 + 1e-9 and np.square(w).sum() <= 8 + 1e-9


def test_a_loss_too_small_to_represent_fails():
    model = Model(64, 64, 1, shared_variance=100)
    with pytest.raises(DivergedError, match="Lower the variances"):
        learning.learn(model, Training(steps=2, batch_size=8), seed=0)
