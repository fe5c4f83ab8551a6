"""A real store whose steps were never run: their scores come from a known model."""

import hashlib
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from safetensors.numpy import save_file

from data_prep.beton import ALLOCATION, HEADER, SAMPLE, SAMPLES_START
from data_prep.manifest import MANIFEST, File, Manifest, Split
from tradeoff.engine.survey import Survey, parent_digests
from tradeoff.evaluation.budget import Budget
from tradeoff.store.store import Store
from tradeoff.study import copies
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.study.scoring import save_predictions
from tradeoff.workflow.load import load_sweep

CLASSES, EACH_CLASS = 10, 1000
LABELS = np.arange(CLASSES * EACH_CLASS) % CLASSES
LADDER = {"own": ["target"], "plus-a": ["target", "a"], "plus-b": ["target", "a", "b"]}
SWEEP = {
    "mixtures": LADDER,
    "pretrain": {"steps": 1000, "batch_size": 16, "backbone": "resnet_tiny"},
    "seeds": [0, 1, 2],
    "probe": {"target": "target", "others": ["a", "unseen"], "label_fractions": [0.01, 0.1, 1.0]},
}
OTHER_EVALUATIONS_OFFSET = -0.2


def noise(*names):
    """A standard normal draw that is a function of the names."""
    return np.random.default_rng(list(hashlib.sha256(repr(names).encode()).digest())).normal()


def flat(run):
    return 0.7


def sweep_and_store(folder, test_groups=None, **sections):
    path = folder / "simulated.yaml"
    tree = {name: value for name, value in (SWEEP | sections).items() if value is not None}
    tree["probe"] = {"evaluations": ["linear", "knn"], "baselines": []} | tree["probe"]
    path.write_text(yaml.safe_dump(tree, sort_keys=False))
    sweep, store = load_sweep(path), Store(folder / "store").create()
    for name in sweep.datasets:
        _publish(store, name, test_groups)
    datasets = store.datasets.all()
    for task in datasets:  # The images are blank, so the search for copies is told its answer.
        train, test = (task.manifest.splits[part].digest for part in ("train", "test"))
        copies._kept(store, [train], lambda: np.arange(len(LABELS)))
        for source in datasets:
            digests = [test, source.manifest.splits["train"].digest]
            copies._kept(store, digests, lambda: np.zeros((3, 0)))
    return sweep, store


def simulate(folder, truth=flat, spread=0.002, only=lambda step: True, change=None, **sections):
    """Finishes the steps for which `only` holds, and returns the survey.

    `truth` maps a run (a step's labels and a row's columns) to its expected accuracy. `change` may
    edit what a step is about to commit.
    """
    sweep, store = sweep_and_store(folder, **sections)
    for _ in range(4 if sweep.search else 1):
        survey = Survey.take(sweep, store)
        for step in survey.graph.steps:
            if only(step) and all(map(survey.marker, step.waits_for)) and not survey.marker(step):
                made = _outcome(step, survey, truth, spread)
                if change:
                    change(step, made)
                survey.markers[step.key] = _commit(survey, step, made)
    return Survey.take(sweep, store)


def evidence_of(survey):
    return Evidence(survey)


def records(table):
    return [dict(zip(table.header, row, strict=True)) for row in table.rows]


def _publish(store, name, test_groups):
    """Betons with labels, in which every row points to one blank image."""
    rows, places = np.zeros(len(LABELS), SAMPLE), np.zeros(len(LABELS), ALLOCATION)
    rows["label"], places["sample"], places["size"] = LABELS, np.arange(len(LABELS)), 3 * 32**2
    blank, header = bytes(3 * 32**2), np.zeros(1, HEADER)
    rows["image"] = 1, 32, 32, SAMPLES_START + rows.nbytes
    header["samples"], header["table"] = len(LABELS), SAMPLES_START + rows.nbytes + len(blank)
    start = header.tobytes().ljust(SAMPLES_START, b"\0")
    with tempfile.TemporaryDirectory() as place:
        folder, splits = Path(place), {}
        for part in ("train", "test"):
            beton = folder / f"{part}.beton"
            beton.write_bytes(start + rows.tobytes() + blank + places.tobytes())
            digest = hashlib.sha256(f"{name}/{part}".encode()).hexdigest()
            splits[part] = Split(File.of(beton), len(LABELS), digest, (EACH_CLASS,) * CLASSES)
        if test_groups is not None:
            np.save(folder / "groups.npy", test_groups)
            splits["test"] = replace(splits["test"], groups=File.of(folder / "groups.npy"))
        manifest = Manifest(name, 32, tuple("0123456789"), splits, (f"A note on <{name}>.",))
        (folder / MANIFEST).write_text(json.dumps(manifest.to_json()))
        store.datasets.publish(folder, manifest)


def _outcome(step, survey, truth, spread):
    made = {"rows": [], "history": [], "columns": {"collapsed": False}}
    made["ran"] = {"seconds": 1800, "gpus": 0.5, "cpus": 2, "device": "A100", "precision": "fp32"}
    if step.kind == "pretrain":
        level = 0.3 * noise(step.key)
        made["history"] = [
            {"step": n, "loss": 4 + level + 30 / (n + 10), "spread": 0.9 - 5 / (n + 10) + level / 9}
            for n in range(10, 101, 10)
        ]
    if step.kind in ("probe", "finetune"):
        encoder = survey.marker(step.parents[0])
        for row in _fits(step):
            run = dict(step.labels) | row
            shared = truth(run) + spread * noise(encoder.key, run["task"], row["evaluation"])
            shared += OTHER_EVALUATIONS_OFFSET * (row["evaluation"] == "knn")
            test, validation = (shared + spread * noise(run, part) / 2 for part in "tv")
            row |= {"accuracy": test, "val_accuracy": validation}
            made["rows"].append(row | encoder.info["columns"])
    if step.kind == "probe":
        common = np.random.default_rng(0).normal(size=(60, 8))
        own = np.random.default_rng(int(step.key, 16)).normal(size=(60, 8))
        made["features"] = (common + 0.7 * own).astype(np.float32)
    return made


def _fits(step):
    settings = step.spec.to_json()
    pool = [round(EACH_CLASS * (1 - settings["task"]["validation"]))] * CLASSES

    def labels(raw, draw):
        count = Budget(**raw).num_labels(pool)
        described = {"label_fraction": raw["fraction"] or count / sum(pool)}
        described |= {"labels_per_class": raw["per_class"], "num_labels": count}
        return described | {"label_draw": draw}

    if step.kind == "finetune":
        row = {"evaluation": "finetune", "contrastive_weight": settings["contrastive_weight"]}
        return [row | labels(settings["budget"], settings["label_draw"])]
    return [
        {"evaluation": evaluation, "converged": True if evaluation == "linear" else None}
        | labels(budget, draw)
        for budget in settings["budgets"]
        for draw in range(settings["label_draws"])
        if draw == 0 or labels(budget, 0)["num_labels"] < sum(pool)
        for evaluation in settings["evaluations"]
    ]


def _metrics(rows):
    first = [row for row in rows if (row["evaluation"], row["label_draw"]) == ("linear", 0)]
    scores = {row["num_labels"]: row["val_accuracy"] for row in first}
    return {"val_accuracy_by_budget": scores, "val_balanced_accuracy_by_budget": scores}


def _save_predictions(folder, rows, share):
    """The first images are the right ones, as many as the row's scores ask for."""
    held = np.arange(round(share * len(LABELS)))

    def answers(count, score):
        return (LABELS[:count] + (np.arange(count) >= round(score * count))) % CLASSES

    each = [
        [answers(len(LABELS), r["accuracy"]), answers(len(held), r["val_accuracy"])] for r in rows
    ]
    save_predictions(folder, np.array([np.concatenate(pair) for pair in each]), held)


def _commit(survey, step, made):
    metrics = {}
    if getattr(step.spec, "validation_only", False):
        metrics = _metrics(made["rows"])
        made = {name: made[name] for name in ("history", "columns", "ran")} | {"rows": []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for table in ("rows", "history"):
            if made[table]:
                (folder / f"{table}.json").write_text(json.dumps(made[table]))
        if made["rows"]:
            _save_predictions(folder, made["rows"], step.spec.task.validation)
        if "features" in made:
            save_file({"features": made["features"]}, folder / "features.safetensors")
        return survey.store.markers.commit(
            step.key,
            folder,
            kind=step.kind,
            parents=parent_digests(step, survey.markers),
            settings=step.spec.to_json(),
            info={"columns": made["columns"]},
            metrics=metrics,
            ran=made["ran"],
            disposable=step.spec.disposable,
        )
