"""The arguments and options that several commands take."""

from typing import Annotated

import typer

SweepName = Annotated[
    str, typer.Argument(metavar="SWEEP", help="A sweep file, or the name of a shipped one.")
]
StorePlace = Annotated[
    str | None,
    typer.Option(
        "--store", help="A folder or URI. Default: TRADEOFF_STORE, else ./tradeoff-store."
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Such as pretrain.epochs=10. Repeatable."),
]
Out = Annotated[
    str | None, typer.Option("--out", help="The report folder. Default: <store>/reports/<name>.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
