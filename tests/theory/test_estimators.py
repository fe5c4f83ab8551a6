"""The public estimators, on arrays that the simulation did not make."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from tradeoff import GuidedPretextRegressor, PretextRegressor

RNG = np.random.default_rng(0)
X_PRETEXT, X, X_TEST = (RNG.normal(3, 1, (count, 10)) for count in (2000, 200, 500))
PRETEXT = {"x_pretext": X_PRETEXT, "z_pretext": X_PRETEXT[:, :6] - 7}


def label(x):
    return (x[:, 1] - x[:, 4]) / np.sqrt(2) + 50


def test_the_example_in_the_docs_gives_what_it_says():
    page = (Path(__file__).parents[2] / "docs" / "theory.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(code, names)
    for name in ("plain", "guided"):
        assert np.square(names[name].predict(names["x_test"]) - names["y_test"]).mean() < 0.01


def test_algorithm_1_is_two_linear_regressions():
    y = label(X) + np.random.default_rng(1).normal(size=200)
    first = LinearRegression().fit(*PRETEXT.values())
    expected = LinearRegression().fit(first.predict(X), y).predict(first.predict(X_TEST))
    np.testing.assert_allclose(PretextRegressor().fit(X, y, **PRETEXT).predict(X_TEST), expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"solver": "closed_form"}, {"hidden": 4}, {"distance": "manhattan", "batch_size": 128}],
)
def test_algorithm_2_learns_from_uncentred_data_sorted_by_label(options):
    x = X[np.argsort(label(X))]
    fitted = GuidedPretextRegressor(1, steps=400, **options).fit(x, label(x), **PRETEXT)
    assert fitted.predict(X_TEST).shape == (500,) and fitted.features(X_TEST).shape == (500, 1)
    assert fitted.score(X_TEST, label(X_TEST)) > 0.9


@pytest.mark.parametrize("estimator", [PretextRegressor(), GuidedPretextRegressor(1, steps=300)])
def test_constant_and_repeated_columns_do_no_harm(estimator):
    def widen(x):
        return np.hstack([x, x[:, :2], np.ones((len(x), 1))])

    estimator.fit(widen(X), label(X), **PRETEXT | {"x_pretext": widen(X_PRETEXT)})
    assert estimator.score(widen(X_TEST), label(X_TEST)) > 0.99


def test_it_works_with_scikit_learn_and_repeats_itself():
    guided = GuidedPretextRegressor(1, steps=200)
    assert cross_val_score(guided, X, label(X), cv=2, params=PRETEXT).min() > 0.95
    first, again, other = (
        clone(guided).set_params(seed=seed).fit(X, label(X), **PRETEXT) for seed in (0, 0, 1)
    )
    assert np.array_equal(first.predict(X), pickle.loads(pickle.dumps(again)).predict(X))
    assert not np.array_equal(first.predict(X), other.predict(X))


@pytest.mark.parametrize(
    ("options", "x", "y", "message"),
    [
        ({}, X, label(X)[:-1], "x has 200 rows, but y has 199"),
        ({}, X[:, :9], label(X), "x has 9 columns, but x_pretext has 10"),
        ({}, X, label(X) * np.nan, "y contains NaN"),
        ({}, X[:1], label(X)[:1], "minimum of 2"),
        ({"d_f": 11}, X, label(X), "Lower d_f"),
        ({"d_f": 0}, X, label(X), "d_f == 0"),
        ({"penalty": -1}, X, label(X), "penalty == -1"),
        ({"learning_rate": 0}, X, label(X), "learning_rate cannot be 0"),
        ({"distance": "cosine"}, X, label(X), "distance must be one of"),
        ({"init": "identity", "hidden": 3}, X, label(X), "needs a linear f"),
    ],
)
def test_bad_input_is_named(options, x, y, message):
    with pytest.raises(ValueError, match=message):
        GuidedPretextRegressor(**options).fit(x, y, **PRETEXT)


def test_predicting_needs_a_fit():
    with pytest.raises(NotFittedError):
        PretextRegressor().predict(X)


def test_a_rising_loss_warns():
    with pytest.warns(ConvergenceWarning, match="learning_rate"):
        GuidedPretextRegressor(1, init="identity", learning_rate=100).fit(X, X[:, 0], **PRETEXT)
