"""The typer application, and the arguments that several commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tradeoff.engine.survey import Survey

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
Force = Annotated[bool, typer.Option("--force", help="Replace a file that tradeoff did not write.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

app = typer.Typer(
    help="Which unlabeled data should I pre-train on? Start with: tradeoff run quickstart",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def take_survey(sweep: str, store: str | None, overrides: list[str] | None) -> "Survey":
    from tradeoff.engine.survey import Survey
    from tradeoff.store.store import Store
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.load import load_sweep

    loaded, opened = load_sweep(sweep, overrides or ()), Store(store)
    with Terminal() as terminal:
        pins = loaded.pin(opened, terminal)
    return Survey.take(loaded, opened, pins)
