"""The runs of `bench --accuracy` as curves: their row, their table and their figure."""

import csv
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

from tradeoff.bench.options import SIDES

Row = dict[str, Any]
NAME = "time-to-accuracy"
SCORES = {
    "tuned_45": "45 labels a class",
    "tuned": "all labels",
    "knn": "kNN",
    "damped_knn": "damped kNN",
}
OURS = "strong"


def curve(runs: Sequence[Mapping[str, Any]], side: str) -> list[Row]:
    """A side's means over the seeds at each length or size, the quickest first."""
    groups = defaultdict(list)
    for run in (run for run in runs if run["side"] == side):
        groups[float(run["planned_seconds"]) or run["network"]].append(run)
    points = [
        {name: fmean(float(run[name]) for run in group) for name in ("seconds", *SCORES)}
        | {"side": side}
        for group in groups.values()
    ]
    return sorted(points, key=lambda point: point["seconds"])


def first_reached(points: Sequence[Row], score: str, accuracy: float) -> float | None:
    """The seconds, interpolated in their logarithm and never extrapolated."""
    if points[0][score] >= accuracy:
        return points[0]["seconds"]
    for low, high in pairwise(points):
        if high[score] >= accuracy:
            share = (accuracy - low[score]) / (high[score] - low[score])
            return low["seconds"] * math.pow(high["seconds"] / low["seconds"], share)
    return None


def summary(runs: Sequence[Row]) -> Row:
    """When `strong` reaches the best of all the other sides, by the score that suits it least."""
    ours = curve(runs, OURS)
    others = [point for side in SIDES if side != OURS for point in curve(runs, side)]
    by_score = {}
    for score in SCORES if ours and others else ():
        best = max(others, key=lambda point: point[score])
        seconds = first_reached(ours, score, best[score])
        by_score[score] = {
            "ours": seconds,
            "baseline": best["seconds"],
            "speedup": seconds and best["seconds"] / seconds,
            "baseline_is": best["side"],
            "accuracy": best[score],
        }
    alone = dict.fromkeys(("ours", "baseline", "speedup"))
    worst = min(by_score.values(), key=lambda found: found["speedup"] or 0, default=alone)
    return {"name": NAME, "unit": "s", **worst, "by_score": by_score, "runs": list(runs)}


def as_text(row: Row) -> list[str]:
    lines = [f"{NAME}:"]
    for score, found in row["by_score"].items():
        goal = "the {accuracy:.1%} that `{baseline_is}` has at {baseline:.0f} s".format(**found)
        reached = found["ours"] and "{speedup:.1f} x. In {ours:.0f} s or less it has".format(
            **found
        )
        lines.append(f"  `{OURS}`, {SCORES[score]}: {reached or 'it did not reach'} {goal}")
    return lines + [f"  {run_as_text(run)}" for run in row["runs"]]


def run_as_text(run: Row) -> str:
    scores = ", ".join(f"{words} {run[score]:.1%}" for score, words in SCORES.items())
    return "{side}, {network}, seed {seed}, {seconds:.0f} s: ".format(**run) + scores


def write_table(runs: Sequence[Row], folder: Path) -> Path:
    with (path := folder / f"{NAME}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(runs[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(runs)
    return path


def draw(table: Path) -> Path:
    """Beside the table. A line joins each side's means."""
    from matplotlib.figure import Figure

    with table.open(newline="") as file:
        runs = list(csv.DictReader(file))
    figure = Figure((10.4, 3.6), layout="constrained")
    for axes, (score, title) in zip(
        figure.subplots(1, len(SCORES), sharey=True), SCORES.items(), strict=True
    ):
        for number, (side, legend) in enumerate(SIDES.items()):
            if points := curve(runs, side):
                x, y = [p["seconds"] for p in points], [100 * p[score] for p in points]
                axes.plot(x, y, f"C{number}-" + "osD^v<>"[number], markersize=5, label=legend)
        axes.set(xscale="log", xlabel="seconds", title=title)
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.xaxis.set_minor_formatter("")
        axes.grid(axis="y", alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("test accuracy, %")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(table.with_suffix(".png"), dpi=150)
    return table.with_suffix(".png")
