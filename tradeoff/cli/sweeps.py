"""The commands on sweeps."""

import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tradeoff.cli.app import Force, Json, Out, Overrides, StorePlace, SweepName, app, take_survey

if TYPE_CHECKING:
    from tradeoff.engine.survey import Survey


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

    (show.as_json if json else show.plan)(plan(take_survey(sweep, store, overrides)))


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
    force: Force = False,
) -> None:
    """Prepare what it can, run what the store lacks, and write the report."""
    from tradeoff.cli import show
    from tradeoff.store.store import Store
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.load import load_sweep
    from tradeoff.workflow.run import run

    loaded = load_sweep(sweep, overrides or ())
    with Terminal() as terminal:
        done = run(loaded, Store(store), terminal, out, address, verbose=verbose, force=force)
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
    from tradeoff.study.outdated import ran_otherwise
    from tradeoff.workflow.plan import status

    survey = take_survey(sweep, store, overrides)
    (show.as_json if json else show.status)(status(survey))
    if cause := ran_otherwise(survey):
        print(cause, file=sys.stderr)
    raise typer.Exit(0 if survey.finished else 1)


@app.command()
def report(
    sweep: SweepName,
    store: StorePlace = None,
    overrides: Overrides = None,
    out: Out = None,
    force: Force = False,
) -> None:
    """Write the report from the store alone, also for an unfinished sweep."""
    from tradeoff.cli import show
    from tradeoff.workflow.report import publish_report

    survey = take_survey(sweep, store, overrides)
    survey.store.require()
    show.report(publish_report(survey, out, force))
    _exit_unless_finished(survey)


@app.command()
def audit(
    sweep: SweepName, store: StorePlace = None, overrides: Overrides = None, json: Json = False
) -> None:
    """Count the test images that also occur in a mixture."""
    from tradeoff.cli import show
    from tradeoff.store.store import Store
    from tradeoff.terminal import Terminal
    from tradeoff.workflow.load import load_sweep
    from tradeoff.workflow.run import audit_sweep

    with Terminal() as terminal:
        leaks = audit_sweep(load_sweep(sweep, overrides or ()), Store(store), terminal)
    (show.as_json if json else show.audit)([asdict(leak) for leak in leaks])


@app.command()
def clean(
    yes: Annotated[bool, typer.Option("--yes", help="Free it.")] = False, store: StorePlace = None
) -> None:
    """List what the store could free. No finished result is among it."""
    from tradeoff.cli import show
    from tradeoff.store.clean import find_spare, free
    from tradeoff.store.store import Store

    opened = Store(store).require()
    spare = {what: files for what, files in find_spare(opened).items() if files}
    sizes = {what: sum(files.values()) / 1e6 for what, files in spare.items()}
    if not spare:
        return print("There is nothing to free.")
    show.table(["what", "files", "MB"], ([w, len(spare[w]), f"{sizes[w]:,.1f}"] for w in spare))
    if yes:
        free(opened, spare)
    return print(f"{'Freed' if yes else 'With --yes, this frees'} {sum(sizes.values()):,.1f} MB.")


def _exit_unless_finished(survey: "Survey") -> None:
    from tradeoff.cli import show
    from tradeoff.study.outdated import ran_otherwise
    from tradeoff.workflow.plan import status

    if not survey.finished:
        remedy = ran_otherwise(survey) or (
            "`tradeoff status` gives the reasons, and `tradeoff run` does what is missing."
        )
        print(f"\nUnfinished: {show.tally(status(survey))}. {remedy}", file=sys.stderr)
        raise typer.Exit(1)
