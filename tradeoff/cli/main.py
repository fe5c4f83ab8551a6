"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import gc
import io
import shlex
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tradeoff.bench.options import Options
from tradeoff.errors import ClusterError, InputError, StoreError

if TYPE_CHECKING:
    from tradeoff.sweep.survey import Survey

INTERRUPTED = 130  # The status that typer turns Ctrl-C into.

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

app = typer.Typer(
    help="Which unlabeled data should I pre-train on? Start with: tradeoff run quickstart",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


@app.command()
def new(
    target: Annotated[str, typer.Argument(help="The labelled data set that you care about.")],
    pools: Annotated[
        list[str] | None, typer.Argument(metavar="[POOL]...", help="More data to pre-train on.")
    ] = None,
    hours: Annotated[float, typer.Option(help="How long the sweep may run here.")] = 1.0,
    out: Annotated[Path | None, typer.Option(help="Default: TARGET.yaml.")] = None,
    store: StorePlace = None,
) -> None:
    """Write a first sweep that fits the data and this machine."""
    from tradeoff.store.store import Store
    from tradeoff.workflow.new import new

    path = new(target, pools or (), hours, Store(store), out)
    command = ["tradeoff", "run", str(path), *(["--store", str(store)] if store else [])]
    print(f"Wrote {path}. Read it, then: {shlex.join(command)}")


@app.command()
def plan(
    sweep: SweepName, store: StorePlace = None, overrides: Overrides = None, json: Json = False
) -> None:
    """Show a sweep's work and its cost. Known data sets need not be prepared."""
    from tradeoff.cli import show
    from tradeoff.workflow.plan import plan

    (show.as_json if json else show.plan)(plan(_survey(sweep, store, overrides)))


@app.command()
def run(
    sweep: SweepName,
    store: StorePlace = None,
    overrides: Overrides = None,
    out: Out = None,
    address: Annotated[
        str | None,
        typer.Option(help="A Ray cluster, or `auto`. Default: RAY_ADDRESS, else a local Ray."),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Ray's own logs.")] = False,
) -> None:
    """Prepare what it can, run what the store lacks, and write the report."""
    from tradeoff.cli import show
    from tradeoff.store.store import Store
    from tradeoff.sweep.load import load_sweep
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.run import run

    loaded = load_sweep(sweep, overrides or ())
    with Terminal() as terminal:
        done = run(loaded, Store(store), terminal, out, address, verbose=verbose)
    if done.report is None:
        raise KeyboardInterrupt
    show.report(done.report)
    print(f"Tune:    {done.experiment}")
    _exit_unless_finished(done.survey)


@app.command()
def status(
    sweep: SweepName, store: StorePlace = None, overrides: Overrides = None, json: Json = False
) -> None:
    """Show which steps are done, running, waiting, failed or blocked."""
    from tradeoff.cli import show
    from tradeoff.workflow.plan import status

    survey = _survey(sweep, store, overrides)
    (show.as_json if json else show.status)(status(survey))
    raise typer.Exit(0 if survey.finished else 1)


@app.command()
def report(
    sweep: SweepName, store: StorePlace = None, overrides: Overrides = None, out: Out = None
) -> None:
    """Write the report from the store alone, also for an unfinished sweep."""
    from tradeoff.cli import show
    from tradeoff.workflow.report import publish_report

    survey = _survey(sweep, store, overrides)
    survey.store.require()
    show.report(publish_report(survey, out))
    _exit_unless_finished(survey)


@app.command()
def audit(
    sweep: SweepName, store: StorePlace = None, overrides: Overrides = None, json: Json = False
) -> None:
    """Count the test images that also occur in a mixture."""
    from tradeoff.cli import show
    from tradeoff.store.store import Store
    from tradeoff.sweep.load import load_sweep
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.run import audit_sweep

    with Terminal() as terminal:
        leaks = audit_sweep(load_sweep(sweep, overrides or ()), Store(store), terminal)
    (show.as_json if json else show.audit)([asdict(leak) for leak in leaks])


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
            survey = _survey(sweep, store, overrides)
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


@app.command()
def bench(
    json: Json = False,
    only: Annotated[
        list[str] | None, typer.Option(help="moco_v2, simsiam, views or probe. Repeatable.")
    ] = None,
    backbone: Annotated[str, typer.Option(help="The backbone on both sides.")] = Options.backbone,
    batch_size: Annotated[int | None, typer.Option(help="Default: by the device.")] = None,
    rounds: Annotated[int, typer.Option(help="How often each side is timed.")] = Options.rounds,
    compiled: Annotated[
        bool | None, typer.Option("--compile/--no-compile", help="Default: by the device.")
    ] = None,
    accuracy: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Time to accuracy, on class folders or an npz."),
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="The longest run. Default: 20.")] = None,
    seeds: Annotated[int, typer.Option(help="For the shortest runs.")] = Options.seeds,
    out: Annotated[
        Path | None, typer.Option(help="For the table and the figure. Default: ./tradeoff-bench.")
    ] = None,
) -> None:
    """Measure this machine beside the baselines. `plan` then uses the rate."""
    options = Options(
        tuple(only or ()), backbone, batch_size, rounds, compiled, accuracy, minutes, seeds, out=out
    )
    from tradeoff.bench import suite
    from tradeoff.cli import show
    from tradeoff.workflow.rates import save_bench_rates

    rows = suite.run(options, lambda message: print(message, file=sys.stderr))
    save_bench_rates(rows)
    show.as_json(rows) if json else print(suite.as_text(rows))


def _survey(sweep: str, store: str | None, overrides: list[str] | None) -> "Survey":
    from tradeoff.store.store import Store
    from tradeoff.sweep.load import load_sweep
    from tradeoff.sweep.survey import Survey

    return Survey.take(load_sweep(sweep, overrides or ()), Store(store))


def _exit_unless_finished(survey: "Survey") -> None:
    from tradeoff.cli import show
    from tradeoff.workflow.plan import status

    if not survey.finished:
        print(
            f"\nUnfinished: {show.tally(status(survey))}. `tradeoff status` gives the reasons, and "
            "`tradeoff run` does what is missing.",
            file=sys.stderr,
        )
        raise typer.Exit(1)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up, as for Ctrl-C.
    gc.set_threshold(100_000)  # At the default, a large graph is scanned over and over.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # As Python does for stderr.
    try:
        app(prog_name="tradeoff")
    except (InputError, StoreError, ClusterError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except UnicodeEncodeError as error:
        if sys.getfilesystemencoding() == "utf-8":
            raise
        print(
            f"error: This locale cannot spell {error.object}. Set PYTHONUTF8=1 and try again.",
            file=sys.stderr,
        )
        sys.exit(2)
    except SystemExit as stop:
        if stop.code != INTERRUPTED:
            raise
        print(
            "Stopped. Finished steps and checkpoints are kept: run it again to go on.",
            file=sys.stderr,
        )
        sys.exit(1)
