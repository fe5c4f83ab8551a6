"""The steps of a hidden-feature sweep: the optimum, a learned W, and their cost downstream."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
from threadpoolctl import threadpool_limits

from tradeoff.engine.job import Job, Outcome
from tradeoff.seeding import generator
from tradeoff.theory.hidden_features import downstream as costs
from tradeoff.theory.hidden_features import learning
from tradeoff.theory.hidden_features.data import dictionary
from tradeoff.theory.hidden_features.model import Model
from tradeoff.theory.hidden_features.optimum import Optimum, solve
from tradeoff.theory.hidden_features.plan import DownstreamSpec, LearnSpec, OptimumSpec

# `w` is [k, d] and `dictionary` is M, [d, d].
REPRESENTATION = "representation.safetensors"


def optimum(spec: OptimumSpec, job: Job) -> Outcome:
    model = spec.model
    with threadpool_limits(job.threads):
        best = solve(model)
        # With one beta for all tasks the weights drop out of the loss, as if they were even.
        one_beta = solve(replace(model, tasks=len(model.shares), weights=None))
    columns = {
        "alpha": best.alpha if model.shared_features else None,
        "beta": best.betas[0] if model.private_features else None,
        "loss": best.loss,
        "loss_one_beta": one_beta.loss,
    }
    betas = ", ".join(f"{beta:.4f}" for beta in best.betas) if model.private_features else None
    info = {"optimum": asdict(best), "columns": columns | {"betas": betas}}
    return Outcome(info=info, metrics=_known(columns))


def learn(spec: LearnSpec, job: Job) -> Outcome:
    model, seed = spec.model, spec.seed
    with threadpool_limits(job.threads):
        w, basis = learning.learn(model, spec.training, seed), dictionary(model, seed)
    arrays = {"w": np.ascontiguousarray(w), "dictionary": np.ascontiguousarray(basis)}
    save_file(arrays, job.out / REPRESENTATION)
    names = ("alpha_learned", "beta_learned", "spurious_learned")
    columns = dict(zip(names, learning.summarise(model, w @ basis), strict=True))
    return Outcome(info={"columns": columns}, metrics=_known(columns))


def downstream(spec: DownstreamSpec, job: Job) -> Outcome:
    model = spec.model
    solved, trained = job.parent(spec.optimum).info, job.parent(spec.learned).info
    arrays = load_file(job.file(job.parent(spec.learned), REPRESENTATION))
    with threadpool_limits(job.threads):
        best = Optimum(**solved["optimum"]).weighting(model)
        learned = arrays["w"] @ arrays["dictionary"]
        gaps = learning.target_spectrum(model, learned) - learning.target_spectrum(model, best)
        shared = solved["columns"] | trained["columns"]
        shared["eigenvalue_error"] = float(np.abs(gaps).max())
        rows = [shared | _row(model, best, learned, n, spec) for n in spec.labels]
    metrics = {name: rows[-1][name] for name in ("mse", "rademacher", "eigenvalue_error")}
    by_labels = _known({str(row["num_labels"]): row["mse"] for row in rows})
    return Outcome(rows, metrics=_known(metrics) | {"mse_by_labels": by_labels})


def _row(
    model: Model, best: np.ndarray, learned: np.ndarray, num_labels: int, spec: DownstreamSpec
) -> dict[str, Any]:
    """The plain columns are for the optimal representation and the mixed label."""
    of_best, of_learned = (_costs(model, w, num_labels, spec) for w in (best, learned))
    row = {"num_labels": num_labels, **of_best.pop("mixed")}
    for kind, found in of_best.items():
        row |= {f"{name}_{kind}": value for name, value in found.items()}
    row |= {f"{name}_learned": of_learned["mixed"][name] for name in ("rademacher", "mse")}
    return {name: value if math.isfinite(value) else None for name, value in row.items()}


def _costs(
    model: Model, weighting: np.ndarray, num_labels: int, spec: DownstreamSpec
) -> dict[str, dict[str, float]]:
    """By kind of label."""
    signs, sets = (generator(spec.seed, p, num_labels) for p in ("rademacher", "labels"))
    sampled = costs.rademacher(model, weighting, num_labels, signs)
    formula = costs.rademacher_formula(model, weighting, num_labels)
    errors = costs.feature_errors(model, weighting, num_labels, spec.draws, sets)
    found = {}
    for kind, profile in costs.label_profiles(model).items():
        norm = costs.predictor_norm(model, weighting, profile)
        found[kind] = {
            "rademacher": norm * sampled,
            "rademacher_formula": norm * formula,
            "mse": costs.label_error(errors, profile),
        }
    return found


def _known(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
