"""Algorithms 1 and 2 as scikit-learn estimators, for a user's own arrays."""

import warnings
from numbers import Integral, Real
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, check_scalar

from tradeoff.theory.pretext.algorithms import Predictor, algorithm_1, algorithm_2
from tradeoff.theory.pretext.data import Pairs
from tradeoff.theory.pretext.problem import Distance, Init, Model, Solver

_LEAST_COUNTS = {"d_f": 1, "hidden": 0, "steps": 0, "batch_size": 2, "seed": 0}
_CHOICES = {"init": Init, "distance": Distance, "solver": Solver}
_OPTIONAL = ("solver", "learning_rate", "steps", "batch_size")


class _Estimator(RegressorMixin, BaseEstimator):
    fit_intercept: bool

    def fit(
        self, x: ArrayLike, y: ArrayLike, *, x_pretext: ArrayLike, z_pretext: ArrayLike
    ) -> Self:
        """Samples are rows: x [n2, d_x], y [n2] or [n2, d_y], and n1 pretext pairs likewise."""
        labelled = _pairs(x, y, "x", "y")
        pretext = _pairs(x_pretext, z_pretext, "x_pretext", "z_pretext")
        d_x = pretext.x.shape[1]
        _check_width(labelled.x, d_x)
        centre = np.zeros(d_x)
        if self.fit_intercept:
            centre, pretext = pretext.x.mean(axis=0), pretext.centred()
        self._predictor = self._run(Pairs(labelled.x - centre, labelled.target), pretext)
        self._centre, self._flat, self.n_features_in_ = centre, np.ndim(y) == 1, d_x
        return self

    def predict(self, x: ArrayLike) -> np.ndarray:
        """[n] or [n, d_y], as y was."""
        inputs = self._inputs(x)
        predicted = self._predictor(inputs)
        return predicted[:, 0] if self._flat else predicted

    def features(self, x: ArrayLike) -> np.ndarray:
        """What was learned before the last layer: the fitted z (Algorithm 1), or f(x)."""
        inputs = self._inputs(x)
        return self._predictor.f(inputs)

    def _inputs(self, x: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        inputs = check_array(x, dtype=np.float64, input_name="x")
        _check_width(inputs, self.n_features_in_)
        return inputs - self._centre

    def _run(self, labelled: Pairs, pretext: Pairs) -> Predictor:
        raise NotImplementedError


class PretextRegressor(_Estimator):
    """Algorithm 1 of Teng and Huang: fits z from x linearly, and then y from the fitted z."""

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def _run(self, labelled: Pairs, pretext: Pairs) -> Predictor:
        return algorithm_1(labelled, pretext, self.fit_intercept)


class GuidedPretextRegressor(_Estimator):
    """Algorithm 2 of Teng and Huang: half the labels guide an extractor f with `d_f` outputs to
    keep y and drop the rest of z. The other half fit the last layer.

    The parameters are the `model` fields of a pretext sweep. docs/theory.md describes them.
    """

    def __init__(
        self,
        d_f: int = Model.d_f,
        *,
        penalty: float = Model.penalty,
        hidden: int = Model.hidden,
        init: Init = Model.init,
        distance: Distance = Model.distance,
        solver: Solver | None = None,
        learning_rate: float | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        fit_intercept: bool = True,
        seed: int = 0,
    ) -> None:
        self.d_f, self.penalty, self.hidden, self.init = d_f, penalty, hidden, init
        self.distance, self.solver, self.learning_rate = distance, solver, learning_rate
        self.steps, self.batch_size = steps, batch_size
        self.fit_intercept, self.seed = fit_intercept, seed

    def _run(self, labelled: Pairs, pretext: Pairs) -> Predictor:
        model, d_x = _model(self.get_params()), pretext.x.shape[1]
        if model.d_f > d_x:
            raise ValueError(f"d_f is {model.d_f}, but x has only {d_x} columns. Lower d_f.")
        predictor = algorithm_2(labelled, pretext, model, self.seed, self.fit_intercept)
        if predictor.diverged:
            message = "Training raised the loss of f. Lower learning_rate."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return predictor


def _model(parameters: dict[str, Any]) -> Model:
    for name, value in parameters.items():
        if value is None and name in _OPTIONAL:
            continue
        if name in _LEAST_COUNTS:
            check_scalar(value, name, Integral, min_val=_LEAST_COUNTS[name])
        elif name in _CHOICES and value not in get_args(_CHOICES[name]):
            raise ValueError(f"{name} must be one of {get_args(_CHOICES[name])}, not {value!r}.")
        elif name in ("penalty", "learning_rate"):
            check_scalar(value, name, Real, min_val=0)
            if not np.isfinite(value) or (name == "learning_rate" and value == 0):
                raise ValueError(f"{name} cannot be {value}.")
    return Model(**{n: v for n, v in parameters.items() if n not in ("fit_intercept", "seed")})


def _pairs(x: ArrayLike, target: ArrayLike, x_name: str, target_name: str) -> Pairs:
    inputs = check_array(x, dtype=np.float64, ensure_min_samples=2, input_name=x_name)
    targets = check_array(target, dtype=np.float64, ensure_2d=False, input_name=target_name)
    if len(inputs) != len(targets):
        raise ValueError(
            f"{x_name} has {len(inputs)} rows, but {target_name} has {len(targets)}. "
            "Give each sample one row in both."
        )
    return Pairs(inputs, targets.reshape(len(inputs), -1))


def _check_width(x: np.ndarray, d_x: int) -> None:
    if x.shape[1] != d_x:
        raise ValueError(f"x has {x.shape[1]} columns, but x_pretext has {d_x}. They must agree.")
