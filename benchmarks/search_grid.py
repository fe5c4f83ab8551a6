"""`cpu-search` against a grid of full runs over the same sources.

    python -m benchmarks.search_grid STORE OUT [mnist|digits]

Runs in this process whatever STORE lacks, and writes two tables into the folder OUT. The last
argument puts another target in the place of CIFAR-10.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from tests.steps_runner import run_steps
from tradeoff.engine.graph import Step
from tradeoff.engine.survey import Survey
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.store.store import Store
from tradeoff.workflow.inputs import gather
from tradeoff.workflow.load import load_sweep, shipped

OWN_PERCENTS = 0, 25, 50, 75
HANDWRITING = {"mnist": ({"digits": 1400}, 0.05), "digits": ({"mnist": 2000}, 0.3)}
"""For each target, the source that is most like it, and the share that is kept for validation."""


def on_handwriting(tree: dict[str, Any], target: str) -> dict[str, Any]:
    related, validation = HANDWRITING[target]
    sizes = (
        {target: 200} | related | {"fashion-mnist": 2000, "cifar10": 2000, "random-pixels": 2000}
    )
    sources = [{"dataset": name, "images": size, "subset_seed": 0} for name, size in sizes.items()]
    augment = {
        "crop_area": [0.5, 1],
        "flip": 0,
    }  # A mirrored digit, or a corner of one, is another.
    return tree | {
        "search": {"sources": sources},
        "pretrain": tree["pretrain"] | {"augment": augment},
        "probe": tree["probe"]
        | {"target": target, "labels_per_class": 3, "validation": validation},
    }


def grid_of(tree: dict[str, Any]) -> dict[str, Any]:
    """The target alone; and each share of it, with the rest from one other source or from all."""
    own, *others = tree["search"]["sources"]
    mixtures = {"100-alone": [own]}
    for percent in OWN_PERCENTS:
        for name, rest in (
            {other["dataset"]: [other] for other in others} | {"all": others}
        ).items():
            parts = [own | {"weight": percent}] if percent else []
            parts += [other | {"weight": (100 - percent) / len(rest)} for other in rest]
            mixtures[f"{percent}-{name}"] = parts
    shared = {name: tree[name] for name in ("pretrain", "probe")}
    return {"name": "grid", "mixtures": mixtures, "seeds": tree["seeds"][:1], **shared}


def scores(survey: Survey) -> pd.DataFrame:
    means = collect(survey).groupby(["mixture", "seed"], sort=False)[["val_accuracy", "accuracy"]]
    return means.mean().round(4).reset_index().assign(sweep=survey.sweep.name)


def cost(what: str, survey: Survey, steps: Iterable[Step]) -> dict[str, Any]:
    """Of pre-training, and in seconds also of probing."""
    counted = {step.key: step for step in steps if step.kind in ("pretrain", "probe")}
    return {
        "what": what,
        "tflop": round(sum(s.work for s in counted.values() if s.spec.trains) / 1e12, 2),
        "seconds": round(sum(survey.markers[key or ""].ran["seconds"] for key in counted)),
    }


def main(store: Store, out: Path, target: str = "cifar10") -> None:
    tree = yaml.safe_load(shipped()["cpu-search"].read_text())
    if target != tree["probe"]["target"]:
        tree = on_handwriting(tree, target)
    sweep = load_sweep(tree)
    gather(sweep, store, Observer())
    search, grid = run_steps(sweep, store), run_steps(load_sweep(grid_of(tree)), store)
    chosen = [
        step
        for step in search.graph.steps
        if step.labels.get("mixture", "").startswith("short-")
        or (step.labels.get("mixture"), step.labels["seed"]) == ("search-1", sweep.seeds[0])
    ]
    costs = [
        cost("the grid under one seed", grid, grid.graph.steps),
        cost("the short runs and search-1 under one seed", search, chosen),
        cost("all of cpu-search", search, search.graph.steps),
    ]
    tables = {"scores": pd.concat([scores(search), scores(grid)]), "cost": pd.DataFrame(costs)}
    for name, table in tables.items():
        table.to_csv(out / f"search-{target}-{name}.csv", index=False)
        print(table.to_string(index=False))


if __name__ == "__main__":
    main(Store(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
