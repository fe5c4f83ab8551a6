"""Each command's result on standard output."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table
from rich.text import Text

from tradeoff.engine.survey import DAMAGED
from tradeoff.observer import duration, time_left
from tradeoff.terminal import plain_console

if TYPE_CHECKING:
    from tradeoff.workflow.report import Report

LOG_WIDTH, MAX_STATUS_ROWS = 200, 200
STATES = ("done", "running", "waiting", "failed", "blocked")
LISTED_FIRST = ("failed", "running", "blocked", "waiting", "done")


def as_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    console = plain_console()
    if not console.is_terminal:
        console.width = LOG_WIDTH
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        grid.add_column(Text(name), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(f"{c:,}" if type(c) is int else str(c)) for c in row))
    print(f"\n{title}" if title else "")
    console.print(grid, soft_wrap=False)


def datasets(found: list[dict[str, Any]]) -> None:
    def row(dataset: dict[str, Any]) -> list[object]:
        if not dataset["prepared"]:
            return [dataset["name"], "", "", "", "", f"not prepared: {dataset['get']}"]
        counts = [dataset["splits"].get(split, {}).get("images", 0) for split in ("train", "test")]
        sizes = len(dataset["classes"]), dataset["image_size"]
        return [dataset["name"], *counts, *sizes, " ".join(["prepared.", *dataset["notes"]])]

    table(["data set", "train", "test", "classes", "size", "state"], map(row, found))
    versions = [
        [
            dataset["name"],
            one["version"],
            one["contents"],
            one["image_size"],
            "" if age else "current",
        ]
        for dataset in found
        if len(dataset.get("versions", ())) > 1
        for age, one in enumerate(dataset["versions"])
    ]
    if versions:
        title = "Stored versions, which `tradeoff restore` can bring back"
        table(["data set", "version", "holds", "size", ""], versions, title)


def plan(found: dict[str, Any]) -> None:
    total = Counter(step["kind"] for step in found["steps"])
    done = Counter(step["kind"] for step in found["steps"] if step["done"])
    rows = [[kind, count, done[kind], count - done[kind]] for kind, count in total.items()]
    table(["kind", "steps", "done", "to run"], rows, found["name"])
    if found["mixtures"]:
        table(
            ["mixture", "images", "distinct", "updates", "passes over each source"],
            (
                [
                    *(row[name] for name in ("mixture", "images", "distinct_images", "updates")),
                    ", ".join(f"{name} {passes:,.1f}" for name, passes in row["passes"].items()),
                ]
                for row in found["mixtures"]
            ),
        )
    if found["missing"]:
        rows = [[missing["name"], missing["get"]] for missing in found["missing"]]
        table(["missing", "how to get it"], rows)
    print("", *_cost(found["estimate"]), sep="\n")
    for warning in found["warnings"]:
        print(f"\nwarning: {warning}")


def _cost(estimate: dict[str, Any]) -> Iterator[str]:
    if left := estimate["flops"] / 1e15:
        yield f"Training left: {left:{',.3f' if left >= 0.001 else '.1g'}} PFLOP."
    if estimate["sources"]:
        kind = "gpu" if estimate["gpu_hours"] else "cpu"
        wall, best = (duration(3600 * estimate[f"{n}_hours"]) for n in ("wall", "shortest_wall"))
        hours = estimate[f"{kind}_hours"]
        scope = " for the steps whose speed is known" if estimate["not_counted"] else ""
        yield (
            f"Estimate{scope}: {hours:{',.2f' if hours >= 0.01 else '.1g'}} {kind.upper()} hours. "
            f"That is {wall} on {estimate['wall_on']}, and at best {best} with more hardware."
        )
        yield f"The estimate uses speeds from: {'; '.join(estimate['sources'])}."
    if estimate["not_counted"]:
        steps = ", ".join(f"{count} {kind}" for kind, count in estimate["not_counted"].items())
        yield (
            f"No measured rate yet for these steps, so their time is not estimated: {steps}. "
            "`tradeoff bench` measures the speed of training on this machine. To measure every "
            "kind of step, do a short run with --set pretrain.steps=200. Add --set "
            "runtime.compile=true, so that it is compiled as a long run would be."
        )


def status(steps: list[dict[str, Any]]) -> None:
    """Of a long sweep it lists what is running or needs attention."""
    print(f"{len(steps):,} steps: {tally(steps)}.")
    if damaged := sum(map(_is_damaged, steps)):
        print(
            f"{damaged:,} of the waiting steps had finished, but their stored results are "
            "damaged. `tradeoff run` will do them again."
        )
    shown = steps
    if len(steps) > MAX_STATUS_ROWS:
        shown = [s for s in steps if s["state"] in ("failed", "running") or _is_damaged(s)]
    shown = sorted(shown, key=lambda step: LISTED_FIRST.index(step["state"]))
    rows = [[s["state"], s["title"], (s["key"] or "")[:8], _details(s)] for s in shown]
    if len(rows) > MAX_STATUS_ROWS:  # A table takes a millisecond a row.
        print("", *("  ".join(row) for row in rows), sep="\n")
    elif rows:
        table(["state", "step", "key", "details"], rows)
    if len(shown) < len(steps):
        print(f"\n--json also lists the other {len(steps) - len(shown):,}.")


def _details(step: dict[str, Any]) -> str:
    """Returns why a step is in its state, and for one that is running where and how far it is."""
    if not step["host"]:
        return step["reason"]
    done = "" if step["progress"] is None else f", {step['progress']:.0%} done"
    saved = f" ({step['reason']})" if step["reason"] else ""
    return f"on {step['host']}{done}{time_left(step['seconds_left'])}{saved}"


def _is_damaged(step: dict[str, Any]) -> bool:
    return step["state"] == "waiting" and step["reason"].startswith(DAMAGED)


def audit(leaks: list[dict[str, Any]]) -> None:
    from tradeoff.study.leaks import LEAK_HEADER

    table(LEAK_HEADER, (list(leak.values()) for leak in leaks))


def tally(steps: list[dict[str, Any]]) -> str:
    counts = Counter(step["state"] for step in steps)
    return ", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state])


def report(found: "Report") -> None:
    for shown in found.summary.tables:
        table(shown.header, shown.rows, shown.title)
        if shown.note:
            print(shown.note)
    print(*(f"\n{line}" for line in found.summary.lines), sep="\n", end="\n\n")
    count = found.summary.num_cautions
    cautions = f" (with {count} caution{'s' * (count > 1)})" if count else ""
    if found.summary.figure:
        print(f"Figure:  {found.files.uri(found.summary.figure)}")
    print(f"Report:  {found.files.uri('index.html')}{cautions}")
    print(f"Results: {found.files.uri('results.csv')}")
