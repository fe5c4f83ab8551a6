"""The commands on models."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tradeoff.cli.app import Overrides, StorePlace, app, take_survey
from tradeoff.errors import InputError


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
    seed: Annotated[int | None, typer.Option(help="Default: the first.")] = None,
    all_labels: Annotated[
        bool, typer.Option("--all-labels", help="Fit on all labels, not the largest budget.")
    ] = False,
    store: StorePlace = None,
    overrides: Overrides = None,
) -> None:
    """Write an encoder, or a sweep's choice with a classifier, for use without this package."""
    from tradeoff.store.store import Store
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.export import LOADER, export, find_encoder

    if bool(key) == bool(sweep) or (
        key and (mixture or seed is not None or all_labels or overrides)
    ):
        raise InputError("Give either an encoder's KEY alone, or --sweep SWEEP and its options.")
    opened = Store(store).require()
    if sweep:
        from tradeoff.workflow.classifier import export_choice

        with Terminal() as terminal:
            survey = take_survey(sweep, store, overrides)
            marker = find_encoder(
                opened, export_choice(survey, out, terminal, mixture, seed, all_labels)
            )
    else:
        marker = export(opened, key or "", out)
    print(f"Exported {marker.key}. Load it with {out / LOADER}")
    if marker.info["columns"]["collapsed"]:
        print("warning: this encoder collapsed during pre-training.", file=sys.stderr)


@app.command()
def predict(
    exported: Annotated[Path, typer.Argument(metavar="DIR", help="From `export --sweep`.")],
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder of image files.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    features: Annotated[Path | None, typer.Option(help="Also write features, as an npz.")] = None,
) -> None:
    """Label image files with an export."""
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.predict import predict

    with Terminal() as terminal:
        labelled, unreadable = predict(exported, images, out, terminal, features)
    print(f"Labelled {labelled:,} images: {out}")
    if unreadable:
        print(f"{unreadable:,} files could not be read, and have no row.", file=sys.stderr)
        raise typer.Exit(1)
