"""The `probe` row: every label fraction, with the same search for C, by us and by scikit-learn."""

import copy
import warnings
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from tradeoff.bench import timing
from tradeoff.evaluation.budget import budgets
from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.features import Features
from tradeoff.evaluation.fit import fit
from tradeoff.evaluation.frozen import Frozen
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.logistic import (
    C_GRID,
    MAX_ITERATIONS,
    SEARCH_TOLERANCE,
    TOLERANCE,
    inner_folds,
)
from tradeoff.evaluation.probes import Logistic
from tradeoff.seeding import generator

NUM_FEATURES, NUM_CLASSES, NUM_TEST = 512, 10, 10_000


def simulated_features(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Like an encoder's: non-negative, correlated, with a spectrum that decays as a power law."""
    rng = generator(0, "bench features")
    labels = rng.integers(NUM_CLASSES, size=count)
    centres = 0.18 * rng.standard_normal((NUM_CLASSES, NUM_FEATURES), np.float32)
    hidden = centres[labels] + rng.standard_normal((count, NUM_FEATURES), np.float32)
    spectrum = np.arange(1, NUM_FEATURES + 1, dtype=np.float32) ** -0.6
    mixing = rng.standard_normal((NUM_FEATURES, NUM_FEATURES), np.float32)
    return np.maximum((hidden * spectrum) @ mixing + 1, 0), labels


def compare(num_train: int, rounds: int, device: torch.device) -> dict[str, Any]:
    features, labels = simulated_features(num_train + NUM_TEST)
    train, test = np.split(features, [num_train])
    split = LabelSplit.of(labels[:num_train], None, 0, 0)
    usual = budgets((0.01, 0.05, 0.1, 0.2, 1.0), None)
    subsets = [split.draw(budget, 0) for budget in usual]
    accuracies: dict[str, list[float]] = {}

    def keep(side: str, predictions: list[np.ndarray]) -> int:
        accuracies[side] = [float((found == labels[num_train:]).mean()) for found in predictions]
        return sum(map(len, subsets))

    def ours() -> int:
        known, asked = (Features(x, {"output": x.shape[1]}) for x in (train, test))
        truth = Classes.of(labels[:num_train])
        linear = Logistic(Frozen({"train": known, "test": asked}, truth, split.rows, device))
        return keep("ours", [fit(linear, split, budget, 0).answers.predicted for budget in usual])

    def baseline() -> int:
        scaler = StandardScaler().fit(train)
        x, queries = scaler.transform(train), scaler.transform(test)
        return keep("baseline", [_fit(x[rows], labels[rows]).predict(queries) for rows in subsets])

    ours()  # The first call loads kernels.
    sides = {"ours": timing.Side(ours), "baseline": timing.Side(baseline)}
    rates = timing.alternate(sides, rounds, device)
    found = timing.row("probe", "labels/s", rates["ours"], rates["baseline"], "scikit-learn L-BFGS")
    return found | {f"{side}_accuracy": values for side, values in accuracies.items()}


def _fit(x: np.ndarray, y: np.ndarray) -> LogisticRegression:
    """Our protocol with their solver, warm starts included."""
    folds = [(x[~m], y[~m], x[m], y[m]) for m in inner_folds(y, np.arange(len(y)))]
    models = [LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True) for _ in folds]
    best, best_loss = models[0], np.inf
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for c in C_GRID:
            loss = 0.0
            for model, (x_fit, y_fit, x_held, y_held) in zip(models, folds, strict=True):
                model.set_params(C=c, tol=SEARCH_TOLERANCE).fit(x_fit, y_fit)
                probabilities = model.predict_proba(x_held)
                loss += log_loss(y_held, probabilities, normalize=False, labels=model.classes_)
            if loss >= best_loss:
                break
            best, best_loss = copy.deepcopy(models[0]), loss
        return best.set_params(tol=TOLERANCE).fit(x, y)
