"""Our choice against what a sceptic would try, on six data sets with few labels and with all.

    python -m tools.scoreboard DATA STORE OUT [SET ...]

DATA holds the folders that `tools/study_data.py` names. It writes OUT/scoreboard.csv, measures no
set that is already there, and prints the table of docs/results.md.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import tradeoff
from tools import sceptics
from tools.study_data import images_of, prepared, stored_features
from tradeoff.engine.survey import Survey
from tradeoff.store.store import Store
from tradeoff.study.evidence.candidates import decisions
from tradeoff.study.evidence.lookup import Evidence

SETS = "eurosat", "coffee", "cifar10-sample", "flowers", "gtsrb", "fashion-sample"
"""All settings were fixed on the first three."""
SMALL = "cifar10-sample", "gtsrb", "fashion-sample"
"""These also get a network that is trained on the labels alone."""
DRAWS, LARGEST_POOL = 5, 5000
RESNET_SECONDS = {"5 a class": 12, "all": 75}
SCEPTICS = "logistic regression", "self-training", "label spreading", "fine-tuned ResNet-18"
Row = dict[str, Any]


def sweep_of(name: str) -> dict[str, Any]:
    """Public weights only: nothing is pre-trained."""
    dino, resnet = (224, 224) if name == "flowers" else (112, 128)
    tree: dict[str, Any] = {
        "name": f"scoreboard-{name}",
        "encoders": {
            "dinov2": {"source": "facebook/dinov2-small", "image_size": dino},
            "resnet18": {"source": "timm/resnet18.a1_in1k", "image_size": resnet},
        },
        "joined": {"public": ["dinov2", "resnet18"]},
        "probe": {"target": name, "labels_per_class": [5, "all"], "label_draws": DRAWS}
        | {"evaluations": ["tuned", "self_trained"], "decide_by": "best", "baselines": []}
        | {"validation": 0.1 if name in SMALL else 0.2},
    }
    scratch = {"scratch": "only", "scratch_epochs": 15}  # About as long as the sceptic's ResNet.
    return tree | ({"finetune": scratch} if name in SMALL else {})


def measure(name: str, data: Path, store: Store) -> Iterator[Row]:
    prepared(name, data, store)
    tree = sweep_of(name)
    if not Survey.take(tradeoff.load_sweep(tree), store).finished:
        tradeoff.run(tree, store.location, quiet=True)
    evidence = Evidence(Survey.take(tradeoff.load_sweep(tree), store))
    for labels, decision in zip(RESNET_SECONDS, decisions(evidence), strict=True):
        assert decision.choice is not None
        front = {"set": name, "labels": labels}
        yield (
            front | {"side": "our choice", "model": decision.choice.title} | _mean(decision.choice)
        )
        for each in decision.everyone:
            yield front | {"side": "candidate", "model": each.title} | _mean(each)
    for labels, side, score in _sceptics(evidence, store):
        yield {"set": name, "labels": labels, "side": side, "model": "", "score": score}


def _mean(candidate: Any) -> Row:
    return {"score": candidate.scores.mean}


def _sceptics(evidence: Evidence, store: Store) -> Iterator[tuple[str, str, float]]:
    """They get the same draws of labels, and are scored on the same test images."""
    target = evidence.study.tasks[0]
    task, split, dataset = target.task, target.split, target.dataset.prepared
    assert task and split and dataset
    stored = stored_features(evidence.survey, "dinov2")
    x = {name: each.read(["output"], np.arange(len(each))).numpy() for name, each in stored.items()}
    images, test_images = (images_of(dataset, name, store) for name in ("train", "test"))
    mirrors = task.name not in ("gtsrb", "fashion-sample")
    for (labels, seconds), budget in zip(RESNET_SECONDS.items(), evidence.budgets, strict=True):
        scores: dict[str, list[float | None]] = {}
        for draw in range(budget.num_draws(split.counts, DRAWS)):
            rows = split.draw(budget, draw)
            y, hidden = task.train.labels[rows], x["train"][np.setdiff1d(split.rows, rows)]
            pool = np.concatenate([hidden, x.get("unlabeled", hidden[:0])])[:LARGEST_POOL]
            found = sceptics.with_scikit_learn(x["train"][rows], y, pool, x["test"])
            found[SCEPTICS[-1]] = sceptics.fine_tuned_resnet(
                images[rows], y, test_images, seconds, mirrors
            )
            for side, predicted in found.items():
                scores.setdefault(side, []).append(task.test.score(predicted, task.metric))
        yield from ((labels, side, float(np.mean(np.array(each)))) for side, each in scores.items())


def as_markdown(table: pd.DataFrame) -> str:
    lines = [
        [
            "Set",
            "Labels",
            "Our choice",
            "Its score",
            *(s[0].upper() + s[1:] for s in SCEPTICS),
            "Lead",
        ]
    ]
    lines.append(["---"] * len(lines[0]))
    for (name, labels), rows in table.groupby(["set", "labels"], sort=False):
        score = 100 * rows.drop_duplicates("side").set_index("side").score
        theirs, [model] = score.reindex(SCEPTICS), rows.model[rows.side == "our choice"]
        cells = ["" if np.isnan(each) else f"{each:.1f}" for each in (score["our choice"], *theirs)]
        lines.append([name, labels, model, *cells, f"{score['our choice'] - theirs.max():+.1f}"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main(data: str, store: str, out: str, *names: str) -> None:
    torch.set_num_threads(1)  # The sceptic's seconds are those of one core, as a trial's are.
    path = Path(out, "scoreboard.csv")
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    for name in names or SETS:
        if all(row["set"] != name for row in rows):
            rows.extend(measure(name, Path(data), Store(store)))
            pd.DataFrame(rows).round(4).to_csv(path, index=False)
    print(as_markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main(*sys.argv[1:])
