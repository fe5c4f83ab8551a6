"""The steps of a pretext sweep. One trial is one algorithm and seed, at every number of labels."""

from threadpoolctl import threadpool_limits

from tradeoff.engine.job import Job, Outcome
from tradeoff.theory.pretext.experiment import Row, run_algorithm_1, run_algorithm_2
from tradeoff.theory.pretext.plan import Algorithm1Spec, Algorithm2Spec

METRICS = ("mse", "c1_leak", "c2_gap", "mse_rotated_control")


def algorithm_1(spec: Algorithm1Spec, job: Job) -> Outcome:
    with threadpool_limits(job.threads):
        return _outcome(run_algorithm_1(spec.data, spec.labels, spec.seed))


def algorithm_2(spec: Algorithm2Spec, job: Job) -> Outcome:
    with threadpool_limits(job.threads):
        return _outcome(run_algorithm_2(spec.data, spec.model, spec.labels, spec.seed))


def _outcome(rows: list[Row]) -> Outcome:
    """Tune gets the scores at the most labels, which come last."""
    metrics = {name: rows[-1][name] for name in METRICS if name in rows[-1]}
    by_labels = {str(row["num_labels"]): row["mse"] for row in rows}
    return Outcome(rows, metrics=metrics | {"mse_by_labels": by_labels})
