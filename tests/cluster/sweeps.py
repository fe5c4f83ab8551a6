"""The smallest sweeps that still do the real work, and what a run of one left in the store."""

import json
import shutil

import yaml

from tradeoff.store.leases import STOPPING
from tradeoff.store.store import Store
from tradeoff.workflow.load import load_sweep

NOISE = ("Traceback", "(raylet", "pid=", "WARNING", "INFO", "ERROR", ".cc:", "Warning:", "\x1b[")


def write_sweep(folder, tree):
    path = folder / f"{tree['name']}.yaml"
    path.write_text(yaml.safe_dump(tree, sort_keys=False))
    return load_sweep(path)


def image_sweep(folder, name="images", pretrain=(), probe=(), **fields):
    method = {"name": "moco_v2", "queue_size": 64}
    tree = {
        "name": name,
        "mixtures": {"digits": ["digits"]},
        "pretrain": {"method": method, "backbone": "resnet_tiny", "image_size": 8}
        | {"batch_size": 16, "steps": 10, **dict(pretrain)},
        "probe": {"target": "digits", "labels_per_class": 2, "label_draws": 1}
        | {"evaluations": ["linear", "knn"], "baselines": [], **dict(probe)},
        "runtime": {"checkpoint_seconds": 0.2, "precision": "fp32"},
    }
    return write_sweep(folder, tree | fields)


def cheap_sweep(folder, name="cheap", **fields):
    """Its steps load neither torch nor FFCV: `optimum` and `learn`, then `downstream`."""
    tree = {
        "name": name,
        "kind": "hidden_features",
        "model": {"task_features": 2, "shared_features": 1},
        "training": {"steps": 20, "batch_size": 16},
        "labels": [2],
        "draws": 5,
    }
    return write_sweep(folder, tree | fields)


def copy_of(store, folder):
    return Store(shutil.copytree(store.location, folder))


def steps_of(survey, kind):
    return [step for step in survey.graph.steps if step.kind == kind]


def digests(survey, with_features=True):
    markers = (m for m in survey.markers.values() if with_features or not m.disposable)
    return {marker.key: marker.digest for marker in markers}


def finished_kinds(output):
    return [line.split()[1] for line in output.splitlines() if ": done in" in line]


def is_stopping(store):
    return any(name.startswith(STOPPING) for name in store.files.names("leases"))


def noise(output):
    return [line for line in output.splitlines() if any(sign in line for sign in NOISE)]


def orders(store, experiment=-1):
    """What each trial that started was told to do, in the store's nth experiment."""
    folder = f"experiments/{store.files.names('experiments')[experiment]}"
    names = [n for n in store.files.names(folder, recursive=True) if n.endswith("/params.json")]
    return [json.loads(store.files.read_json(f"{folder}/{name}")["order"]) for name in names]


def keys_run(store, experiment=-1):
    return sorted(order["key"] for order in orders(store, experiment) if not order["replay"])
