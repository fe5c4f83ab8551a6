"""Propositions 2.2 and B.3, and the downstream error."""

import numpy as np
import pytest

from tradeoff.theory.hidden_features import data, downstream
from tradeoff.theory.hidden_features.model import Model
from tradeoff.theory.hidden_features.optimum import solve


def complexities(model, num_labels):
    weighting, rng = solve(model).weighting(model), np.random.default_rng(0)
    norm = downstream.predictor_norm(model, weighting, downstream.label_profiles(model)["mixed"])
    return (
        norm * downstream.rademacher(model, weighting, num_labels, rng),
        norm * downstream.rademacher_formula(model, weighting, num_labels),
    )


def errors(model, num_labels, weighting=None):
    weighting = solve(model).weighting(model) if weighting is None else weighting
    each = downstream.feature_errors(model, weighting, num_labels, 2000, np.random.default_rng(0))
    profiles = downstream.label_profiles(model)
    return {kind: downstream.label_error(each, profile) for kind, profile in profiles.items()}


def target_inputs(model, count, rng):
    z = np.zeros((count, model.num_features))
    z[:, : model.task_features] = rng.normal(size=(count, model.task_features))
    z[:, : model.task_features] *= data.task_deviations(model)
    z[:, model.num_invariant :] = rng.normal(size=(count, model.spurious_features))
    return z


@pytest.mark.parametrize(("tasks", "exact", "formula"), [(1, 0.27416, 0.28284), (2, 0.28997, 0.3)])
def test_rademacher_complexity_has_the_reference_values(tasks, exact, formula):
    sampled, computed = complexities(Model(8, 4, tasks), 100)
    assert sampled == pytest.approx(exact, rel=0.02)
    assert computed == pytest.approx(formula, abs=1e-5)


@pytest.mark.parametrize("tasks", [2, 3, 8])
def test_the_formula_grows_with_the_number_of_tasks(tasks):
    ratio = complexities(Model(8, 4, tasks), 50)[1] / complexities(Model(8, 4, 1), 50)[1]
    assert ratio == pytest.approx((tasks + 1) / (2 * np.sqrt(tasks)))


def test_both_estimates_follow_their_definitions_under_unequal_variances():
    model, rng = Model(8, 4, 2, shared_variance=0.25), np.random.default_rng(1)
    best = solve(model)
    features = target_inputs(model, 4000 * 20, rng) @ best.weighting(model).T
    signed = features.reshape(4000, 20, -1) * rng.choice([-1, 1], (4000, 20, 1))
    norm = np.sqrt(0.5 / best.alpha + 0.5 / best.betas[0])
    sampled, formula = complexities(model, 20)
    assert sampled == pytest.approx(norm * np.linalg.norm(signed.mean(1), axis=1).mean(), rel=0.02)
    assert formula == pytest.approx(norm * np.sqrt((best.alpha + 4 * best.betas[0]) / 20))


@pytest.mark.parametrize(("tasks", "expected"), [(1, 0.502), (2, 0.531), (8, 0.784)])
def test_downstream_error_has_the_reference_values(tasks, expected):
    assert errors(Model(16, 8, tasks), 8)["mixed"] == pytest.approx(expected, rel=0.05)


def test_more_tasks_help_a_label_on_shared_features():
    found = errors(Model(16, 8, 2), 8)
    assert found["shared"] == pytest.approx(0.360, rel=0.05)
    assert found["private"] > 0.6


@pytest.mark.parametrize("num_labels", [16, 17, 10**9])
def test_r_labels_leave_no_error(num_labels):
    assert max(errors(Model(16, 8, 8), num_labels).values()) < 1e-15


@pytest.mark.parametrize("num_labels", [1, 12])
def test_the_error_of_any_representation_agrees_with_fitting_and_testing(num_labels):
    model, rng = Model(4, 2, 1, private_variance=2.0), np.random.default_rng(2)
    weighting = np.eye(4, 8) + rng.normal(0, 0.3, (4, 8))
    measured = []
    for _ in range(3000):
        u = np.concatenate([half / np.linalg.norm(half) for half in rng.normal(size=(2, 2))])
        z = target_inputs(model, num_labels + 50, rng)
        features, y = z @ weighting.T, z[:, :4] @ u / np.sqrt(2)
        head = np.linalg.lstsq(features[:num_labels], y[:num_labels])[0]
        measured.append(np.mean((features @ head - y)[num_labels:] ** 2))
    found = errors(model, num_labels, weighting)["mixed"]
    assert found == pytest.approx(np.mean(measured), rel=0.06)


def test_what_is_infinite_is_not_estimated():
    model = Model(8, 4, weights=(1, 1000))
    best, profiles = solve(model), downstream.label_profiles(model)
    assert best.betas[0] == 0
    assert downstream.predictor_norm(model, best.weighting(model), profiles["mixed"]) == np.inf
    assert downstream.predictor_norm(model, best.weighting(model), profiles["shared"]) == 1
    assert errors(model, 4)["private"] == np.inf
    assert errors(model, 4)["shared"] < 1e-15
    assert errors(model, 1000)["private"] == pytest.approx(1, abs=0.01)
