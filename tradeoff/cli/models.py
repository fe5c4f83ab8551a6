"""The commands on models."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, cast

import typer

from tradeoff.cli.app import Force, Json, Overrides, StorePlace, app, take_survey
from tradeoff.cli.data import Exclude, GroupBy, LabelColumn, LabelsFrom, NoLabel, SkipUnreadable
from tradeoff.errors import InputError

Exported = Annotated[Path, typer.Argument(metavar="DIR", help="From `export --sweep`.")]
ValueRange = Annotated[
    str | None,
    typer.Option("--range", metavar="LO:HI", help="These images' black and white: 0:4095."),
]


@app.command()
def export(
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    key: Annotated[
        str | None, typer.Argument(help="An encoder's key, or a unique start of it.")
    ] = None,
    sweep: Annotated[
        str | None, typer.Option(help="Export this sweep's choice, with a classifier.")
    ] = None,
    mixture: Annotated[str | None, typer.Option(help="Export this one, not the choice.")] = None,
    evaluation: Annotated[
        str | None, typer.Option(help="Export this way to fit, such as tuned or finetune.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Default: the first.")] = None,
    all_labels: Annotated[
        bool | None,
        typer.Option("--all-labels/--largest-budget", help="What to fit on. Default: all labels."),
    ] = None,
    onnx: Annotated[bool, typer.Option("--onnx", help="Also write model.onnx.")] = False,
    force: Force = False,
    store: StorePlace = None,
    overrides: Overrides = None,
) -> None:
    """Write an encoder, or a sweep's choice with a classifier, for use without this package."""
    from tradeoff.deploy.export import LOADER, export
    from tradeoff.store.store import Store
    from tradeoff.terminal import Terminal

    of_a_sweep = mixture or evaluation or onnx or overrides or (seed, all_labels) != (None, None)
    if bool(key) == bool(sweep) or (key and of_a_sweep):
        raise InputError("Give either an encoder's KEY alone, or --sweep SWEEP and its options.")
    opened = Store(store).require()
    if sweep:
        from tradeoff.deploy.choice import export_choice
        from tradeoff.deploy.model_card import MODEL_CARD

        survey, largest = take_survey(sweep, store, overrides), all_labels is False
        with Terminal() as terminal:
            marker = export_choice(
                survey, out, terminal, mixture, seed, largest, onnx, force, evaluation
            )
    else:
        marker = export(opened, cast(str, key), out, force)
    print(f"Exported {marker.key}. Load it with {out / LOADER}")
    if sweep:
        print(f"Read {out / MODEL_CARD}, and use the model with `tradeoff predict` or `score`.")
    if marker.info["columns"]["collapsed"]:
        print("warning: this encoder collapsed during pre-training.", file=sys.stderr)


@app.command()
def predict(
    exported: Exported,
    images: Annotated[
        Path, typer.Argument(metavar="IMAGES", help="A folder of image files, an npz or an npy.")
    ],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    features: Annotated[Path | None, typer.Option(help="Also write features, as an npz.")] = None,
    all_scores: Annotated[
        bool, typer.Option("--all-scores", help="Add a column with each class's probability.")
    ] = False,
    value_range: ValueRange = None,
    force: Force = False,
) -> None:
    """Label images with an export."""
    from tradeoff.deploy.predict import predict_to_files
    from tradeoff.terminal import Terminal

    span = _span(value_range)
    _tune_this_process()
    with Terminal() as terminal:
        found = predict_to_files(exported, images, out, terminal, features, span, force, all_scores)
    print(f"Labelled {len(found.table):,} images: {out}")
    if count := found.num_unreadable:
        print(f"{count:,} files could not be read, and have no row.", file=sys.stderr)
        raise typer.Exit(1)


@app.command()
def score(
    exported: Exported,
    images: Annotated[
        Path, typer.Argument(metavar="IMAGES", help="Labelled images, as `prepare` reads them.")
    ],
    label_column: LabelColumn = None,
    no_label: NoLabel = None,
    labels_from: LabelsFrom = None,
    group_by: GroupBy = None,
    exclude: Exclude = None,
    skip_unreadable: SkipUnreadable = False,
    value_range: ValueRange = None,
    json: Json = False,
) -> None:
    """Score an export on labelled images."""
    from data_prep.options import Options
    from tradeoff.cli import show
    from tradeoff.deploy.score import score, sentence
    from tradeoff.terminal import Terminal

    options = Options(
        label_column=label_column,
        no_label=tuple(no_label or ()),
        labels_from=tuple(labels_from or ()),
        group_by=group_by,
        exclude=tuple(exclude or ()),
        range=_span(value_range),
    )
    _tune_this_process()
    with Terminal() as terminal:
        found = score(exported, images, terminal, options, skip_unreadable)
    if json:
        show.as_json(found)
    else:
        print(sentence(found))


def _tune_this_process() -> None:
    """A command may do this, and a Python function may not, since the process is its caller's."""
    import torch

    from tradeoff.training.hardware import idle_cores, keep_freed_memory

    torch.set_num_threads(idle_cores())
    keep_freed_memory()


def _span(text: str | None) -> tuple[float, float] | None:
    from data_prep.errors import DataError
    from data_prep.images.values import check_range
    from data_prep.options import parse_range

    try:
        check_range(span := None if text is None else parse_range(text))
    except DataError as error:
        raise InputError(str(error)) from None
    return span


@app.command()
def suggest(
    dataset: Annotated[str, typer.Argument(help="A prepared data set with unlabeled images.")],
    count: Annotated[int, typer.Option(help="How many images to list.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    by: Annotated[
        str | None, typer.Option(metavar="ENCODER", help="Default: a public ResNet-18.")
    ] = None,
    sweep: Annotated[
        str | None, typer.Option(help="Pick what this sweep's present choice is least sure of.")
    ] = None,
    force: Force = False,
    store: StorePlace = None,
) -> None:
    """List the unlabeled images that are most worth labelling."""
    from tradeoff.store.store import Store
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.suggest import suggest

    opened = Store(store).require()
    survey = take_survey(sweep, store, None) if sweep else None
    with Terminal() as terminal:
        sheet = suggest(dataset, count, by, out, opened, terminal, force, survey)
    command = [
        "tradeoff",
        "label",
        dataset,
        "--from",
        str(out),
        *(["--store", store] if store else []),
    ]
    print(f"Wrote {out}, and its images to {sheet}. Fill in `label`, then: {shlex.join(command)}")
