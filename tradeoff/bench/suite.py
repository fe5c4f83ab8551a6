"""Running the benchmark's rows, and laying them out as text."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from tradeoff.bench import accuracy, curves, images, pretraining, timing, views
from tradeoff.bench.options import GROUPS, SIDES, Options
from tradeoff.training.hardware import HALF_TYPES, Hardware, keep_freed_memory

Row = dict[str, Any]
NUM_IMAGES, NUM_PROBE_LABELS = 16_384, 50_000


def run(options: Options, say: Callable[[str], None]) -> list[Row]:
    """`say` hears what is being measured, and what is skipped or replaced."""
    hardware = Hardware.detect(torch.cuda.is_available())
    keep_freed_memory()  # As a trial does. It speeds up the baselines too.
    machine = {
        "device": hardware.name,
        "precision": hardware.precision,
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
    }
    timed = (
        [_time_to_accuracy(options.accuracy, options, hardware, say)] if options.accuracy else []
    )
    options = replace(options, only=options.only or (() if timed else GROUPS))
    return [row | machine for row in [*_rows(options, hardware, say), *timed]]


def _time_to_accuracy(
    data: Path, options: Options, hardware: Hardware, say: Callable[[str], None]
) -> Row:
    labelled, folder, runs = images.read_labelled(data), options.folder(), []
    names = [name for name in options.only if name in SIDES] or list(SIDES)
    if "lightly" in names and not find_spec("lightly"):
        say("No lightly: skipped its curve.")
    for one in accuracy.measure(labelled, names, options.minutes or 20, options.seeds, hardware):
        runs.append(one)
        say(curves.run_as_text(one))
        table = curves.write_table(runs, folder)  # Each time, so that Ctrl-C loses one run at most.
    if runs:
        say(f"Wrote {table}" + (f" and {curves.draw(table)}" if find_spec("matplotlib") else ""))
    return curves.summary(runs)


def _rows(options: Options, hardware: Hardware, say: Callable[[str], None]) -> Iterator[Row]:
    pixels = images.noise(NUM_IMAGES)
    if methods := [name for name in pretraining.METHODS if name in options.only]:
        if not images.has_ffcv():
            say("No FFCV: skipped the betons. The feed reads four arrays instead.")
        if not find_spec("lightly"):
            say("No lightly: skipped it. A plain torchvision loop stands in.")
        setup = _setup(options, hardware)
        peak = timing.matmul_flops(
            hardware.device, HALF_TYPES.get(hardware.precision, torch.float32)
        )
        with tempfile.TemporaryDirectory(prefix="tradeoff-bench-") as folder:
            mixture = images.mixture_of(pixels, Path(folder))
            for name in methods:
                say(f"Timing {name}{', which first compiles' if setup.compiled else ''}.")
                yield from pretraining.compare(name, pixels, mixture, setup, peak)
    if "views" in options.only:
        say("Timing the views.")
        yield views.compare(pixels, options.rounds)
    if "probe" in options.only and not find_spec("sklearn"):
        say("No scikit-learn: skipped the row `probe`.")
    elif "probe" in options.only:
        from tradeoff.bench import probe

        say("Timing the probe.")
        yield probe.compare(NUM_PROBE_LABELS, options.rounds, hardware.device)


def _setup(options: Options, hardware: Hardware) -> pretraining.Setup:
    cuda, half = hardware.device.type == "cuda", hardware.precision != "fp32"
    batch_size = options.batch_size or (512 if cuda else 64 if half else 32)
    steps = 40 if cuda else 20 if options.backbone == "resnet_tiny" else 1
    compiled = (cuda or half) if options.compiled is None else options.compiled
    return pretraining.Setup(
        hardware, options.backbone, batch_size, steps, options.rounds, compiled
    )


def as_text(rows: list[Row]) -> str:
    lines = [
        "{device}, {precision}, {threads} threads, torch {torch}".format(**r) for r in rows[:1]
    ]
    lines += ["Medians, with the range over the rounds.\n"] * any("ours_range" in r for r in rows)
    for row in rows:
        if row["name"] == curves.NAME:
            lines += curves.as_text(row)
            continue
        lines.append(f"{row['name']}: {row['speedup']:.2f} x {row['baseline_is']}")
        for side in ("ours", "baseline"):
            low, high = row[f"{side}_range"]
            line = f"  {side:<9}{row[side]:>12,.1f} {row['unit']} ({low:,.1f} to {high:,.1f})"
            if peak := row.get(f"{side}_peak_gb"):
                line += f", peak {peak:.2f} GB"
            if scores := row.get(f"{side}_accuracy"):
                line += ", accuracy " + " ".join(f"{100 * score:.1f}" for score in scores)
            lines.append(line)
        if row["name"].endswith("/tuned"):
            lines.append(f"  {_details(row)}")
    return "\n".join(lines)


def _details(row: Row) -> str:
    mode = f"compiled in {row['compile_seconds']:.0f} s" if row["compiled"] else "eager"
    waits = ", ".join(f"{share:.2%} {feed}" for feed, share in row["input_wait"].items())
    return (
        f"ours: {row['backbone']}, batch {row['batch_size']}, {mode}"
        f"{', CUDA graph' if row['cuda_graph'] else ''}; {row['matmul_share']:.0%} of the "
        f"matrix-multiply rate; input costs {waits}"
    )
