"""The benchmark's command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tradeoff.bench.options import Options
from tradeoff.cli.app import Json, app


@app.command()
def bench(
    json: Json = False,
    only: Annotated[
        list[str] | None,
        typer.Option(help="A row, such as views, or a side of --accuracy. Repeatable."),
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
    timed = tuple(only or ()), backbone, batch_size, rounds, compiled
    options = Options(*timed, accuracy, minutes, seeds, out=out)
    from tradeoff.bench import suite
    from tradeoff.cli import show
    from tradeoff.workflow.rates import save_bench_rates

    rows = suite.run(options, lambda message: print(message, file=sys.stderr))
    save_bench_rates(rows)
    show.as_json(rows) if json else print(suite.as_text(rows))
