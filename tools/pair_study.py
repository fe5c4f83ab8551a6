"""`cpu-pair` on two targets, beside one network that is as wide as the pair.

    python -m tools.pair_study STORE OUT

runs what STORE lacks, writes OUT/pair.csv, and prints the tables of docs/results.md.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

import tradeoff
from tradeoff.engine.survey import Survey
from tradeoff.report.intervals import gap
from tradeoff.report.scores import Scores
from tradeoff.store.store import Store
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.workflow.load import shipped

Tree = dict[str, Any]
TARGETS, WIDE = ("cifar10", "eurosat"), 2.0
"""At that width, one network has as many features as the pair."""


def study(target: str) -> Tree:
    tree = yaml.safe_load(shipped()["cpu-pair"].read_text())
    sources = {source["dataset"]: source for source in tree["mixtures"]["diverse"]}
    rest = [name for name in sources if name != target]
    tree["mixtures"]["specific"] = [sources[target]]
    tree["joined"]["pair"]["into"] = [target, rest]
    tree["joined"]["two specific"]["into"] = [target, target]
    tasks = tree["probe"]["target"], *tree["probe"]["others"]
    tree["probe"] |= {"target": target, "others": [name for name in tasks if name != target]}
    return tree | {"name": f"cpu-pair-{target}"}


def widened(tree: Tree, store: Store) -> Tree:
    """The diverse mixture in one wider network, for as many updates as the same FLOPs buy."""
    backbone = {"backbone": {"name": "convnet", "width": WIDE}}
    wide: Tree = tree | {"name": f"{tree['name']}-wide", "joined": {}}
    wide |= {"mixtures": {"wide": tree["mixtures"]["diverse"]}}
    wide |= {"pretrain": tree["pretrain"] | backbone}
    usual, more = (_evidence(each, store).study.pretrained[0].step.work for each in (tree, wide))
    wide["pretrain"]["steps"] = round(tree["pretrain"]["steps"] * usual / more)
    return wide


def _evidence(tree: Tree, store: Store) -> Evidence:
    return Evidence(Survey.take(tradeoff.load_sweep(tree), store))


def _scores(tree: Tree, store: Store) -> dict[str, dict[str, Scores]]:
    tradeoff.run(tree, store.location)
    evidence = _evidence(tree, store)
    return {
        entry.name: {str(budget): evidence.target(entry, budget) for budget in evidence.budgets}
        | {"other tasks": evidence.universality(entry)}
        | {"in no mixture": evidence.universality(entry, evidence.held_out)}
        for entry in evidence.panels[0].entries
    }


def rows(target: str, store: Store) -> Iterator[dict[str, Any]]:
    """The target is set against the specific network, and other tasks against the diverse one."""
    scores = _scores(tree := study(target), store)
    scores["wide"] = _scores(widened(tree, store), store)["wide"]
    for name, columns in scores.items():
        for column, own in columns.items():
            rival = "diverse" if column in ("other tasks", "in no mixture") else "specific"
            lead = gap(own, scores[rival][column])
            row = {"target": target, "encoder": name, "on": column, "score": own.mean}
            yield row | {"minus": rival, "difference": lead.difference, "margin": lead.margin}


def as_markdown(table: pd.DataFrame) -> str:
    def cell(row: Any) -> str:
        lead = f" ({100 * row.difference:+z.1f} ± {100 * row.margin:.1f})"
        return f"{100 * row.score:.1f}" + lead * (row.encoder != row.minus)

    columns = list(table.on.unique())
    lines = [["Encoder", *columns], ["---"] * (1 + len(columns))]
    for name, own in table.groupby("encoder", sort=False):
        lines.append([f"`{name}`", *map(cell, own.itertuples())])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main(store: str, out: str) -> None:
    table = pd.DataFrame([row for target in TARGETS for row in rows(target, Store(store))])
    table.round(4).to_csv(Path(out, "pair.csv"), index=False)
    for target, own in table.groupby("target", sort=False):
        print(f"{target}\n\n{as_markdown(own)}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
