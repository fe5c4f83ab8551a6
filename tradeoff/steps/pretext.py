"""The steps of a pretext sweep. One trial is one algorithm and seed, at every number of labels."""

from threadpoolctl import threadpool_limits

from tradeoff.steps.job import Job, Outcome
from tradeoff.synthetic.pretext.experiment import Row, run_algorithm_1, run_algorithm_2
from tradeoff.synthetic.pretext.settings import Data, Model

METRICS = ("mse", "c1_leak", "c2_gap", "mse_rotated_control")


def algorithm_1(job: Job) -> Outcome:
    settings = job.settings
    with threadpool_limits(job.threads):
        rows = run_algorithm_1(Data(**settings["data"]), settings["labels"], settings["seed"])
    return _outcome(rows)


def algorithm_2(job: Job) -> Outcome:
    settings = job.settings
    data, model = Data(**settings["data"]), Model(**settings["model"])
    with threadpool_limits(job.threads):
        return _outcome(run_algorithm_2(data, model, settings["labels"], settings["seed"]))


def _outcome(rows: list[Row]) -> Outcome:
    """Tune gets the scores at the most labels, which come last."""
    metrics = {name: rows[-1][name] for name in METRICS if name in rows[-1]}
    by_labels = {str(row["num_labels"]): row["mse"] for row in rows}
    return Outcome(rows, metrics=metrics | {"mse_by_labels": by_labels})
