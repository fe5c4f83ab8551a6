"""The commands on data sets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tradeoff.cli.app import Json, StorePlace, app
from tradeoff.errors import InputError

if TYPE_CHECKING:
    from tradeoff.store.datasets import Dataset
    from tradeoff.store.store import Store

NoLabel = Annotated[
    list[str] | None,
    typer.Option(metavar="X", help="A label that means none, in place of -1, NA and the like."),
]
LabelColumn = Annotated[
    str | None,
    typer.Option(
        metavar="C", help="The column or key that holds the labels, or several tags: a,b,c."
    ),
]
LabelKind = Annotated[
    str | None,
    typer.Option(metavar="KIND", help="classes, tags or number. Default: what is plain."),
]
SkipUnreadable = Annotated[
    bool, typer.Option("--skip-unreadable", help="Pass over images that cannot be read.")
]
LabelsFrom = Annotated[
    list[str] | None,
    typer.Option(
        metavar="X", help="top-folder, last-folder, sidecars, or each table to use by name."
    ),
]
GroupBy = Annotated[
    str | None,
    typer.Option(
        metavar="X",
        help="What keeps images together in every split: a column, a DICOM tag, a regular "
        "expression on the file's name, or none. Default: the patients that files name.",
    ),
]
Exclude = Annotated[
    list[str] | None, typer.Option(metavar="GLOB", help="Files or folders to leave out.")
]


@app.command()
def prepare(
    name: Annotated[str, typer.Argument(help="A known data set, or a name for your own.")],
    source: Annotated[
        Path | None, typer.Option("--from", help="A file, an archive or a folder.")
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(help="The side of the stored images. Default: their own, from 32 to 224."),
    ] = None,
    skip_unreadable: SkipUnreadable = False,
    unlabeled: Annotated[
        bool, typer.Option("--unlabeled", help="Read no labels, and set no images aside.")
    ] = False,
    test_share: Annotated[
        str | None,
        typer.Option(metavar="F", help="The share set aside if there is no test split: 0.2, or 0."),
    ] = None,
    label_column: LabelColumn = None,
    label_kind: LabelKind = None,
    no_label: NoLabel = None,
    labels_from: LabelsFrom = None,
    group_by: GroupBy = None,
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
    crop: Annotated[
        bool | None,
        typer.Option(
            "--crop/--no-crop",
            help="Keep only each image's central square. Default: a new set keeps whole images, "
            "and a stored one stays as it is.",
        ),
    ] = None,
    keep_copies: Annotated[
        bool, typer.Option("--keep-copies", help="Keep the training copies of test images.")
    ] = False,
    exclude: Exclude = None,
    store: StorePlace = None,
) -> None:
    """Write a data set into the store as betons."""
    from data_prep.errors import DataError
    from data_prep.options import Options, parse_bands, parse_range, parse_share
    from tradeoff.store.store import Store
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.prepare import prepare

    try:
        options = Options(
            unlabeled=unlabeled,
            test_share=None if test_share is None else parse_share(test_share),
            label_column=label_column,
            label_kind=label_kind,
            labels_from=tuple(labels_from or ()),
            group_by=group_by,
            range=None if value_range is None else parse_range(value_range),
            bands=None if bands is None else parse_bands(bands),
            keep_aspect=keep_aspect,
            crop=crop,
            keep_copies=keep_copies,
            exclude=tuple(exclude or ()),
            no_label=tuple(no_label or ()),
        )
    except DataError as error:
        raise InputError(str(error)) from None
    opened = Store(store)
    with Terminal() as terminal:
        dataset = prepare(name, opened, terminal, source, size, skip_unreadable, options)
    _point_to_sheet(opened, dataset)


@app.command()
def label(
    name: Annotated[str, typer.Argument(metavar="DATASET", help="A prepared data set.")],
    table: Annotated[
        Path, typer.Option("--from", help="A CSV or a workbook with `path` and `label`.")
    ],
    label_column: LabelColumn = None,
    label_kind: LabelKind = None,
    no_label: NoLabel = None,
    store: StorePlace = None,
) -> None:
    """Add or correct a data set's labels. No pre-training is repeated."""
    from data_prep.errors import DataError
    from data_prep.options import Options
    from tradeoff.store.store import Store
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.prepare import label

    try:
        blanks = tuple(no_label or ())
        options = Options(label_column=label_column, label_kind=label_kind, no_label=blanks)
    except DataError as error:
        raise InputError(str(error)) from None
    opened = Store(store)
    with Terminal() as terminal:
        dataset = label(name, opened, terminal, table, options)
    _point_to_sheet(opened, dataset)


@app.command()
def restore(
    name: Annotated[str, typer.Argument(metavar="DATASET", help="A prepared data set.")],
    version: Annotated[
        str | None, typer.Argument(help="As `datasets` lists it. Default: the one before.")
    ] = None,
    store: StorePlace = None,
) -> None:
    """Go back to an earlier version of a data set, and with it to its results."""
    from tradeoff.store.store import Store
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.prepare import restore

    with Terminal() as terminal:
        restore(name, version, Store(store), terminal)


def _point_to_sheet(store: "Store", dataset: "Dataset") -> None:
    from data_prep.manifest import CONTACT_SHEET

    print(f"Check it by eye: {store.files.uri(f'{dataset.folder}/{CONTACT_SHEET}')}")


@app.command()
def datasets(store: StorePlace = None, json: Json = False) -> None:
    """List the prepared and the known data sets."""
    from tradeoff.cli import show
    from tradeoff.store.store import Store
    from tradeoff.workflow.prepare import list_datasets

    (show.as_json if json else show.datasets)(list_datasets(Store(store)))
