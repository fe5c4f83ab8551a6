"""Both algorithms on the simulated data of section 6.1, scored at each number of labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tradeoff.theory.linalg import condense
from tradeoff.theory.pretext import data as samples
from tradeoff.theory.pretext.algorithms import Predictor, algorithm_1, algorithm_2
from tradeoff.theory.pretext.criteria import c1_leak, c2_gap, population_loss
from tradeoff.theory.pretext.data import Triples
from tradeoff.theory.pretext.extractors import Extractor, Network
from tradeoff.theory.pretext.problem import Data, Model
from tradeoff.theory.pretext.training import optimal_extractor

Row = dict[str, Any]


def run_algorithm_1(data: Data, labels: Sequence[int], seed: int) -> list[Row]:
    pretext, test = samples.pretext_pairs(data, seed).condensed(), samples.population(data, seed)
    fits = {n: algorithm_1(samples.labelled_pairs(data, n, seed), pretext) for n in labels}
    return [_row(count, fit, test, None) for count, fit in fits.items()]


def run_algorithm_2(data: Data, model: Model, labels: Sequence[int], seed: int) -> list[Row]:
    pretext = samples.pretext_pairs(data, seed)
    if model.uses_moments:
        pretext = pretext.condensed()

    def scored(on: Data) -> list[Row]:
        test = samples.held_out(on, seed) if model.hidden else samples.population(on, seed)
        fits = {
            count: algorithm_2(samples.labelled_pairs(on, count, seed), pretext, model, seed)
            for count in labels
        }
        return [_row(count, fit, test, model.penalty) for count, fit in fits.items()]

    rows = scored(data)
    if model.uses_moments:
        best = optimum(data, model, seed)
        rows = [row | {f"{name}_optimum": value for name, value in best.items()} for row in rows]
    if model.init == "identity":
        controls = rows if data.rotate else scored(replace(data, rotate=True))
        for row, control in zip(rows, controls, strict=True):
            row["mse_rotated_control"] = control["mse"]
            for flag in ("heavy_tail", "diverged"):
                row[flag] |= control[flag]
    return rows


def optimum(data: Data, model: Model, seed: int) -> Row:
    """The criteria of the best linear f for the true distribution: Theorem 1's subject."""
    truth = samples.population(data, seed)
    return _criteria(optimal_extractor(truth, model.d_f, model.penalty), truth, model.penalty)


def _row(num_labels: int, fit: Predictor, test: Triples, penalty: float | None) -> Row:
    return {
        "num_labels": num_labels,
        "mse": float(np.square(fit(test.x) - test.y).mean()),
        **_criteria(fit.f, test, penalty),
        "heavy_tail": fit.heavy_tail,
        "diverged": fit.diverged,
    }


def _criteria(f: Extractor, test: Triples, penalty: float | None) -> Row:
    features = f(test.x)
    if isinstance(f, Network):
        parts = [features - features.mean(axis=0), *test]
        ends = np.cumsum([part.shape[1] for part in parts])
        features, *rest = np.hsplit(condense(np.hstack(parts)), ends[:-1])
        test = Triples(*rest)
    return {
        "c1_leak": c1_leak(features, test),
        "c2_gap": c2_gap(features, test),
        "loss": None if penalty is None else population_loss(features, test, penalty),
    }
