"""What the fits of several draws share changes none of them."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.datasets import load_digits

from tradeoff.evaluation import fit as fitting
from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.calibration import Calibration
from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.features import Features
from tradeoff.evaluation.frozen import Frozen
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.study.probe.run import candidate

PIXELS, LABELS = load_digits(return_X_y=True)


@pytest.mark.parametrize("validation", [0.2, "folds"])
@pytest.mark.parametrize("way", ["tuned", "linear", "knn"])
def test_draws_that_are_fitted_together_answer_as_each_does_alone(way, validation, monkeypatch):
    monkeypatch.setattr(fitting, "OUTPUTS_AT_ONCE", 30)
    layout = {"output": 24, "stage2": 40}, [["output"], ["stage2"]]
    train, test = (Features(x.astype(np.float32), *layout) for x in (PIXELS[:250], PIXELS[-100:]))
    split = LabelSplit.of(LABELS[:250], None, validation, 0)
    truth, cpu = Classes.of(LABELS[:250]), torch.device("cpu")
    probe = candidate(Frozen({"train": train, "test": test}, truth, split.rows, cpu), way)
    draws = [(Budget(per_class=each), draw) for each in (2, 5) for draw in range(2)]
    for draw, together in zip(draws, fitting.fit_each(probe, split, draws), strict=True):
        alone = fitting.fit(probe, split, *draw, calibrate=False)
        assert together.columns == alone.columns
        np.testing.assert_array_equal(together.answers.predicted, alone.answers.predicted)
        np.testing.assert_allclose(together.answers[1], alone.answers[1], atol=1e-4)


@settings(max_examples=10)
@given(st.integers(0, 99))
def test_calibrations_that_are_fitted_together_are_scipys_minima(seed):
    rng, counts = np.random.default_rng(seed), np.array([30, 12, 5])
    y, rarity = np.repeat([0, 1, 2], counts), np.log(counts).mean() - np.log(counts)
    each = [rng.normal(size=(len(y), 3)) + lead * np.eye(3)[y] for lead in (1, 2, 8)]
    doubt, weights = 1 / (len(y) + 2), len(y) / 3 / counts[y]
    wanted = (1 - doubt) * np.eye(3)[y] + doubt / 3
    given = [torch.tensor(x).float() for x in each], torch.tensor(y), torch.tensor(counts)
    for scores, found in zip(each, Calibration.fit_each(*given), strict=True):
        spread = scores.std(ddof=1)

        def loss(point, scores=scores / spread):
            logs = log_softmax(point[0] * scores + point[1] * rarity, axis=1)
            return -weights @ (wanted * logs).sum(axis=1) + (0.01, 1) @ point**2 / 2

        a, b = minimize(loss, [1.0, 0.0]).x
        np.testing.assert_allclose(found.matrix, a / spread * np.eye(3), atol=0.02)
        np.testing.assert_allclose(found.shift, b * rarity, atol=0.02)
