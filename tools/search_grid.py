"""`cpu-search` against a grid of full runs over the same sources, on seven targets.

    python -m tools.search_grid STORE OUT [TARGET ...]

writes two tables for each target into the folder OUT, and runs no grid whose table is there.
STORE needs `imagenet32`, `eurosat` and `coffee`, which `run` cannot fetch.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

import tradeoff
from tradeoff.workflow.load import shipped

Tree = dict[str, Any]
UNMIRRORED = {"crop_area": [0.5, 1], "flip": 0}
"""A mirrored digit or sign, or a corner of one, is another."""
TARGETS: dict[str, tuple[dict[str, int], float, Tree]] = {
    "mnist": ({"digits": 1400, "fashion-mnist": 2000, "cifar10": 2000}, 0.05, UNMIRRORED),
    "digits": ({"mnist": 2000, "fashion-mnist": 2000, "cifar10": 2000}, 0.3, UNMIRRORED),
    "fashion-mnist": ({"mnist": 2000, "cifar10": 2000, "blank": 2000}, 0.05, {}),
    "gtsrb": ({"cifar10": 2000, "eurosat": 2000, "mnist": 2000}, 0.3, UNMIRRORED),
    "eurosat": ({"cifar10": 2000, "gtsrb": 2000, "fashion-mnist": 2000}, 0.5, {}),
    "coffee": ({"eurosat": 2000, "cifar10": 2000, "mnist": 2000}, 0.5, {}),
}
"""Besides the shipped one: the images of each source but noise, the validation share, the views."""
SHARES = 0, 25, 50, 75
GRID_SEED, FRESH_SEEDS = 0, [1, 2, 3]


def searching(target: str) -> Tree:
    tree = yaml.safe_load(shipped()["cpu-search"].read_text())
    if target in TARGETS:
        others, validation, augment = TARGETS[target]
        sizes = {target: 200, **others, "random-pixels": 2000}.items()
        tree["search"]["sources"] = [
            {"dataset": n, "images": s, "subset_seed": 0} for n, s in sizes
        ]
        tree["pretrain"]["augment"] = augment
        tree["probe"] |= {"target": target, "labels_per_class": 3, "validation": validation}
    tree["probe"]["baselines"] = []
    return tree | {"name": f"search-{target}", "seeds": FRESH_SEEDS}


def grid(sources: list[Tree]) -> dict[str, list[Tree]]:
    """The target alone; and each share of it, with the rest from one other source or from all."""
    own, *others = sources
    mixtures = {"100-alone": [own]}
    for share in SHARES:
        for name, rest in ({each["dataset"]: [each] for each in others} | {"all": others}).items():
            parts = [own | {"weight": share}] if share else []
            parts += [each | {"weight": (100 - share) / len(rest)} for each in rest]
            mixtures[f"{share}-{name}"] = parts
    return mixtures


def write_scores(tree: Tree, store: str, path: Path) -> None:
    rows = tradeoff.run(tree, store, quiet=True).groupby(["mixture", "seed"], sort=False)
    rows[["val_accuracy", "accuracy", "balanced_accuracy"]].mean().round(4).to_csv(path)


def compare(target: str, store: str, out: Path) -> None:
    """The grid's best on validation joins the search's sweep, under seeds that neither has seen."""
    tree, table = searching(target), out / f"search-{target}-grid.csv"
    mixtures = grid(tree["search"]["sources"])
    if not table.exists():
        plain = {name: tree[name] for name in ("pretrain", "probe")}
        plain |= {"name": f"grid-{target}", "mixtures": mixtures, "seeds": GRID_SEED}
        write_scores(plain, store, table)
    best = pd.read_csv(table, index_col="mixture").val_accuracy[list(mixtures)].idxmax()
    tree["mixtures"] = {f"grid-{best}": mixtures[str(best)]}
    write_scores(tree, store, out / f"search-{target}.csv")


if __name__ == "__main__":
    greys = np.random.default_rng(0).integers(256, size=(2000, 1, 1), dtype=np.uint8)
    tradeoff.prepare("blank", np.tile(greys, (1, 32, 32)), store=sys.argv[1])
    for name in sys.argv[3:] or ["cifar10", *TARGETS]:
        compare(name, sys.argv[1], Path(sys.argv[2]))
