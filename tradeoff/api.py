"""The public Python functions. Each takes a sweep as `load_sweep` takes or gives one."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import Sweep
from tradeoff.errors import InputError, UnfinishedError
from tradeoff.store.store import Store
from tradeoff.study.outdated import changed_data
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
    """Does what `tradeoff prepare` does, and returns the set as `datasets --json` lists it.

    `images` is a path, as for `--from`, or an array. The other arrays go with an array, and None,
    NaN or -1 among the labels is no label. `flags` are the command's, as in `test_share=0`.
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
    """Does what `tradeoff run` does, and returns the results. `callbacks` are Tune callbacks.

    Raises UnfinishedError if a step failed, once all the others have run.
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
    """The rows of results.csv for the steps that are finished, from the store alone."""
    from tradeoff.report.results import collect

    survey = Survey.take(_loaded(sweep), Store(store).require())
    if not survey.finished:
        problem = f"`{survey.sweep.name}` is unfinished: rows are missing."
        warnings.warn(f"{problem} {changed_data(survey) or ''}".strip(), stacklevel=2)
    return collect(survey)


def result_grid(sweep: SweepLike, store: Place | None = None) -> "ResultGrid":
    """Tune's view of the sweep's latest run, cached steps included."""
    from tradeoff.cluster.experiment import newest_grid

    survey = Survey.take(_loaded(sweep), Store(store).require())
    if cause := changed_data(survey):
        raise InputError(cause)
    return newest_grid(survey.store, survey.sweep.name)


def load_encoder(
    key: str, store: Place | None = None, *, backbone: "Callable[[], nn.Module] | None" = None
) -> "Encoder":
    """The encoder whose key starts with `key`, on the CPU and in evaluation mode.

    For your own backbone, pass the function that builds it.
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
    """Does what `tradeoff export --sweep` does, and returns the folder."""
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
    """Does what `tradeoff predict` does, for a path or an array of images. Returns the table."""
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
    """Does what `tradeoff score` does, and returns what its `--json` prints.

    `labels` and `groups` go with an array of images. `flags` are the command's, as in
    `label_column="species"`.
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
