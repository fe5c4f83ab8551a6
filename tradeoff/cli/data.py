"""The commands on data sets."""

from pathlib import Path
from typing import Annotated

import typer

from tradeoff.cli.app import Json, StorePlace, app
from tradeoff.errors import InputError


@app.command()
def prepare(
    name: Annotated[str, typer.Argument(help="A known data set, or a name for your own.")],
    source: Annotated[
        Path | None, typer.Option("--from", help="A file, an archive or a folder.")
    ] = None,
    size: Annotated[int | None, typer.Option(help="The side of the stored images.")] = None,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Pass over images that cannot be read.")
    ] = False,
    unlabeled: Annotated[
        bool, typer.Option("--unlabeled", help="Read no labels, and set no images aside.")
    ] = False,
    test_share: Annotated[
        str | None,
        typer.Option(metavar="F", help="The share set aside if there is no test split: 0.2."),
    ] = None,
    label_column: Annotated[
        str | None, typer.Option(metavar="C", help="The column or key that holds the labels.")
    ] = None,
    labels_from: Annotated[
        list[str] | None,
        typer.Option(
            metavar="X", help="top-folder, last-folder, sidecars, or each table to use by name."
        ),
    ] = None,
    group_by: Annotated[
        str | None,
        typer.Option(
            metavar="X",
            help="A column, or a regular expression on the file's name. "
            "A group stays on one side of every split.",
        ),
    ] = None,
    value_range: Annotated[
        str | None,
        typer.Option("--range", metavar="LO:HI", help="The values for black and white: 0:4095."),
    ] = None,
    bands: Annotated[
        str | None,
        typer.Option(metavar="R,G,B", help="The bands to use, numbered from 1, or one for grey."),
    ] = None,
    keep_aspect: Annotated[
        bool,
        typer.Option(
            "--keep-aspect", help="Store whole photographs as JPEGs, to crop in training."
        ),
    ] = False,
    store: StorePlace = None,
) -> None:
    """Write a data set into the store as betons."""
    from data_prep.errors import DataError
    from data_prep.options import Options, parse_bands, parse_range, parse_share
    from data_prep.output.manifest import CONTACT_SHEET
    from tradeoff.store.store import Store
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.prepare import prepare

    try:
        options = Options(
            unlabeled=unlabeled,
            test_share=None if test_share is None else parse_share(test_share),
            label_column=label_column,
            labels_from=tuple(labels_from or ()),
            group_by=group_by,
            range=None if value_range is None else parse_range(value_range),
            bands=None if bands is None else parse_bands(bands),
            keep_aspect=keep_aspect,
        )
    except DataError as error:
        raise InputError(str(error)) from None
    opened = Store(store)
    with Terminal() as terminal:
        dataset = prepare(name, opened, terminal, source, size, skip_unreadable, options)
    print(f"Check it by eye: {opened.files.uri(f'{dataset.folder}/{CONTACT_SHEET}')}")


@app.command()
def datasets(store: StorePlace = None, json: Json = False) -> None:
    """List the prepared and the known data sets."""
    from tradeoff.cli import show
    from tradeoff.store.store import Store
    from tradeoff.workflow.prepare import list_datasets

    (show.as_json if json else show.datasets)(list_datasets(Store(store)))
