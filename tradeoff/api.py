"""The public Python functions. `tools.python_reference` puts their docstrings in the docs."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import Sweep
from tradeoff.errors import InputError, UnfinishedError
from tradeoff.store.store import Store
from tradeoff.study.outdated import changed_data, ran_otherwise
from tradeoff.workflow.load import load_sweep

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike
    from ray.tune import ResultGrid
    from torch import nn

    from tradeoff.models.encoder import Encoder

Place = str | os.PathLike[str]
SweepLike = Sweep | Place | Mapping[str, Any]


def prepare(
    name: str,
    images: Any = None,
    labels: Any = None,
    *,
    test_images: Any = None,
    test_labels: Any = None,
    unlabeled_images: Any = None,
    groups: Any = None,
    store: Place | None = None,
    size: int | None = None,
    skip_unreadable: bool = False,
    quiet: bool = False,
    **flags: Any,
) -> dict[str, Any]:
    """Stores a data set, as `tradeoff prepare` does.

    Args:
        name: What sweeps call the set. A known set, such as `digits`, needs nothing else.
        images: A path, as for `--from`, or an array of images.
        labels: One for each image of an array. None, NaN or -1 means that it has no label.
        test_images: An array of test images. Without one, a share of `images` is set aside.
        test_labels: One for each test image.
        unlabeled_images: An array of further images, which have no labels.
        groups: A name for each image, such as its patient. No split divides a group.
        store: A folder or URI. The default is `TRADEOFF_STORE`, or else `./tradeoff-store`.
        size: The side, in pixels, at which the images are stored.
        skip_unreadable: Leave out a damaged file, where it would otherwise stop.
        quiet: Print no progress.
        flags: Any other flag of the command, as in `test_share=0`.

    Returns:
        The data set, as `tradeoff datasets --json` lists it.

    Example:
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = (digits.images * 15).astype("uint8")
        tradeoff.prepare("mine", images[:600], digits.target[:600], size=8)
    """
    from tradeoff.terminal import Terminal
    from tradeoff.workflow import prepare as workflow

    arrays = {"labels": labels, "test_images": test_images, "test_labels": test_labels}
    arrays |= {"unlabeled_images": unlabeled_images, "groups": groups}
    source, options = workflow.from_python(images, arrays, flags)
    opened = Store(store)
    with Terminal(quiet) as terminal:
        dataset = workflow.prepare(name, opened, terminal, source, size, skip_unreadable, options)
    return workflow.describe(dataset, opened)


def run(
    sweep: SweepLike,
    store: Place | None = None,
    *,
    out: Place | None = None,
    address: str | None = None,
    callbacks: Sequence[Any] = (),
    quiet: bool = False,
    force: bool = False,
) -> "pd.DataFrame":
    """Runs the steps that the store lacks and writes the report, as `tradeoff run` does.

    If you have started Ray, it uses that. If a step fails, it runs all the others and then raises
    `UnfinishedError`.

    Args:
        sweep: What `load_sweep` takes or returns.
        store: As for `prepare`.
        out: A folder for a copy of the report.
        address: A Ray cluster to join.
        callbacks: Ray Tune callbacks, such as a logger.
        quiet: Print no progress.
        force: Replace files in `out` that `tradeoff` did not write.

    Returns:
        The rows of `results.csv`, as a pandas DataFrame.

    Example:
        rows = tradeoff.run(sweep)
    """
    from tradeoff.report.results import collect
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.run import run as run_sweep

    with Terminal(quiet) as terminal:
        folder = None if out is None else os.fspath(out)
        done = run_sweep(
            _loaded(sweep), Store(store), terminal, folder, address, callbacks, force=force
        )
    if done.report is None:
        raise KeyboardInterrupt
    if not done.survey.finished:
        failed = [state for state in done.survey.states() if state.name == "failed"]
        reasons = "".join(f"\n  {state.step.title}: {state.reason}" for state in failed)
        raise UnfinishedError(f"Some steps did not finish; `results` has the others.{reasons}")
    return collect(done.survey)


def results(sweep: SweepLike, store: Place | None = None) -> "pd.DataFrame":
    """Reads a sweep's results from the store, and runs nothing. It warns if some are missing.

    Args:
        sweep: What `load_sweep` takes or returns.
        store: As for `prepare`.

    Returns:
        The rows of `results.csv` for the finished steps, as a pandas DataFrame.

    Example:
        rows = tradeoff.results(sweep).query("evaluation == 'tuned'")
        print(rows.groupby(["mixture", "num_labels"]).accuracy.mean())
    """
    from tradeoff.report.results import collect

    survey = Survey.take(_loaded(sweep), Store(store).require())
    if not survey.finished:
        problem = f"`{survey.sweep.name}` is unfinished: rows are missing."
        warnings.warn(f"{problem} {ran_otherwise(survey) or ''}".strip(), stacklevel=2)
    return collect(survey)


def result_grid(sweep: SweepLike, store: Place | None = None) -> "ResultGrid":
    """Gives Ray Tune's view of the sweep's latest run. Tune loads pickles, so trust the store.

    Args:
        sweep: What `load_sweep` takes or returns.
        store: As for `prepare`.

    Returns:
        A `ResultGrid` with a trial for each step, also for those that were already finished.

    Example:
        best = tradeoff.result_grid(sweep).get_best_result("val_accuracy", "max")
        print(best.config["mixture"], best.metrics["accuracy"])
    """
    from tradeoff.cluster.experiment import newest_grid

    survey = Survey.take(_loaded(sweep), Store(store).require())
    if cause := changed_data(survey):
        raise InputError(cause)
    return newest_grid(survey.store, survey.sweep.name)


def load_encoder(
    key: str, store: Place | None = None, *, backbone: "Callable[[], nn.Module] | None" = None
) -> "Encoder":
    """Loads an encoder from the store, on the CPU and in evaluation mode.

    Args:
        key: A value from the results' `encoder` column, or the start of one.
        store: As for `prepare`.
        backbone: The function that builds the network, if it is one of your own.

    Returns:
        A torch module with `preprocess`, `image_size`, `num_features`, `mean` and `std`.

    Example:
        import torch

        encoder = tradeoff.load_encoder(rows.query("mixture == 'own'").encoder.iloc[0])
        features = encoder(encoder.preprocess(torch.from_numpy(images[:4, None].repeat(3, 1))))
    """
    from tradeoff.deploy.export import fetch_weights, find_encoder
    from tradeoff.models.card import Card
    from tradeoff.models.encoder import Encoder
    from tradeoff.store.cache import Cache

    opened = Store(store).require()
    marker = find_encoder(opened, key)
    with Cache(opened.files) as cache:
        weights = fetch_weights(opened, marker, cache)
        try:
            return Encoder.load(Card.from_json(marker.info["card"]), weights, backbone)
        except ValueError as error:
            raise InputError(str(error)) from None


def export(
    sweep: SweepLike,
    out: Place,
    store: Place | None = None,
    *,
    mixture: str | None = None,
    evaluation: str | None = None,
    seed: int | None = None,
    largest_budget: bool = False,
    onnx: bool = False,
    force: bool = False,
) -> Path:
    """Writes the sweep's choice as a classifier, as `tradeoff export --sweep` does.

    Args:
        sweep: What `load_sweep` takes or returns.
        out: The folder to write.
        store: As for `prepare`.
        mixture: An encoder to take in place of the one that the sweep chose.
        evaluation: A way to fit it, such as `self_trained`, in place of the chosen one.
        seed: The seed of the encoder. The default is the first.
        largest_budget: Fit on the sweep's largest budget of labels, and not on all labels.
        onnx: Also write `model.onnx`.
        force: Replace files in `out` that `tradeoff` did not write.

    Returns:
        The folder.

    Example:
        model = tradeoff.export(sweep, "model")
    """
    from tradeoff.deploy.choice import export_choice
    from tradeoff.terminal import Terminal

    survey = Survey.take(_loaded(sweep), Store(store).require())
    with Terminal() as terminal:
        export_choice(
            survey, Path(out), terminal, mixture, seed, largest_budget, onnx, force, evaluation
        )
    return Path(out)


def predict(
    model: Place,
    images: "Place | ArrayLike",
    *,
    range: tuple[float, float] | None = None,
    all_scores: bool = False,
) -> "pd.DataFrame":
    """Labels images with an export, as `tradeoff predict` does.

    Args:
        model: The folder that `export` wrote.
        images: A path, or an array of images.
        range: The values of black and white, if the images have another scale than the model's.
        all_scores: Add a column with the probability of each class.

    Returns:
        A pandas DataFrame with a row for each image. For classes it has `path`, `label` and
        `confidence`.

    Example:
        answers = tradeoff.predict(model, images[600:700])
    """
    import numpy as np

    from tradeoff.deploy.predict import predict as label
    from tradeoff.terminal import Terminal

    given = Path(images) if isinstance(images, str | os.PathLike) else np.asarray(images)
    with Terminal() as terminal:
        return label(Path(model), given, terminal, range, all_scores=all_scores).table


def score(
    model: Place,
    images: "Place | ArrayLike",
    labels: Any = None,
    *,
    groups: Any = None,
    skip_unreadable: bool = False,
    **flags: Any,
) -> dict[str, Any]:
    """Checks an export on labelled images that it has not seen, as `tradeoff score` does.

    Args:
        model: The folder that `export` wrote.
        images: A path to any layout that `prepare` reads, or an array of images.
        labels: One for each image of an array.
        groups: A name for each image of an array. Groups widen the interval.
        skip_unreadable: Leave out a damaged file, where it would otherwise stop.
        flags: Any other flag of the command, as in `label_column="species"`.

    Returns:
        The `metric`, the `score`, its 95% interval from `low` to `high`, and `num_scored`.

    Example:
        checked = tradeoff.score(model, images[600:], digits.target[600:])
        print(checked["score"], checked["low"], checked["high"])
    """
    from tradeoff.deploy.score import FLAGS
    from tradeoff.deploy.score import score as measure
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.prepare import from_python

    if unknown := flags.keys() - set(FLAGS):
        raise InputError(f"`{min(unknown)}` is no option of `score`. It has {', '.join(FLAGS)}.")
    source, options = from_python(images, {"labels": labels, "groups": groups}, flags)
    if source is None:
        raise InputError("Give the images to score on, as a path or an array.")
    with Terminal() as terminal:
        return measure(Path(model), source, terminal, options, skip_unreadable)


def _loaded(sweep: SweepLike) -> Sweep:
    return sweep if isinstance(sweep, Sweep) else load_sweep(sweep)
