"""How well `nearest` finds the target's kind in a pool, and how it scales.

    python -m benchmarks.nearest kind|scale DATA STORE OUT

DATA is a store that holds the KINDS. Pools are made in STORE, and tables go into the folder OUT.
"""

import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from safetensors.numpy import load_file

from tests.steps_runner import run_steps
from tradeoff.data.beton import open_beton
from tradeoff.data.mixture import Mixture
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.report.tables import write_table
from tradeoff.seeding import generator, permutation
from tradeoff.store.store import Store
from tradeoff.study.evidence import Evidence
from tradeoff.study.nearest.plan import PICKS
from tradeoff.study.nearest.report import nearest
from tradeoff.workflow.load import load_sweep
from tradeoff.workflow.prepare import prepare

KINDS = "cifar10", "gtsrb", "fashion-mnist", "mnist", "eurosat"
TARGETS = "cifar10", "gtsrb", "fashion-mnist"
OWN, TESTED, POOL, PICKED = 2000, 10_000, 5000, 500
SCALES, SIDE = (200_000, 1_000_000), 16


def sample(
    data: Store, name: str, start: int, count: int, split: str = "train"
) -> tuple[np.ndarray, np.ndarray]:
    """Images at 32 pixels and labels, from a fixed shuffle of the split."""
    dataset = data.datasets.get(name)
    assert dataset is not None, f"prepare {name} first"
    beton = open_beton(Path(data.files.path(f"{dataset.folder}/{split}.beton")))
    rows = permutation(len(beton), 0, "benchmark")[start : start + count]
    return Mixture([(beton, rows)], 32).read(np.arange(len(rows))).numpy(), beton.labels[rows]


def put(store: Store, name: str, size: int, **arrays: np.ndarray) -> None:
    if store.datasets.get(name) is None:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder) / "set.npz", **arrays)
            prepare(name, store, Observer(), Path(folder) / "set.npz", size)


def make_pool(data: Store, store: Store, kind: str) -> np.ndarray:
    """A tenth of it is of the kind, but none of the target's own. Returns each image's kind."""
    images, labels = sample(data, kind, 0, OWN)
    x_test, y_test = sample(data, kind, 0, TESTED, "test")
    put(store, f"own {kind}", 32, x_train=images, y_train=labels, x_test=x_test, y_test=y_test)
    parts = {kind: sample(data, kind, OWN, POOL // 10)[0]}
    for left, other in zip((4, 3, 2, 1), (k for k in KINDS[::-1] if k != kind), strict=True):
        parts[other] = sample(data, other, 0, (POOL - sum(map(len, parts.values()))) // left)[0]
    order = permutation(POOL, 0, "pool")
    put(store, f"pool {kind}", 32, images=np.concatenate(list(parts.values()))[order])
    return np.repeat(list(parts), [len(part) for part in parts.values()])[order]


def kind_share(data: Store, store: Store, out: Path) -> None:
    rows = []
    for kind in TARGETS:
        kinds, target = make_pool(data, store, kind), f"own {kind}"
        near = {"dataset": f"pool {kind}", "images": PICKED, "nearest": target, "subset_seed": 0}
        tree = {
            "pretrain": {"recipe": "fast", "steps": 150},
            "probe": {"target": target, "label_fractions": "100%", "evaluations": "linear"},
        }
        both = tree | {"mixtures": {"near": [near], "cheap": [near | {"by": "untrained"}]}}
        survey = run_steps(load_sweep(both), store, lambda step: _picks(step.kind, step.labels))
        for step in (step for step in survey.graph.steps if step.kind == "nearest"):
            marker = survey.markers[step.key or ""]
            picked = kinds[load_file(store.files.path(f"{marker.folder}/{PICKS}"))["rows"]]
            shares = {name: np.mean(picked == name) for name in KINDS}
            rows.append({"target": kind, "by": step.labels["by"], **shares})
            print(rows[-1], marker.info, flush=True)
        if kind == TARGETS[0]:
            compared = tree | {"mixtures": {"near": [near]}, "seeds": [0, 1, 2]}
    pd.DataFrame(rows).to_csv(out / "nearest-kind.csv", index=False)

    survey = run_steps(load_sweep(compared), store)
    section, lines = nearest(Evidence(survey, collect(survey)))
    with tempfile.TemporaryDirectory() as folder:
        write_table(section.tables[0], Path(folder))
        (out / "nearest-accuracy.csv").write_text((Path(folder) / "nearest.csv").read_text())
    print(*lines, sep="\n")


def _picks(kind: str, labels: Any) -> bool:
    return kind in ("nearest", "untrained") or (kind == "pretrain" and "alone" in labels["mixture"])


def scale(data: Store, store: Store, out: Path) -> None:
    """The pools are random crops of CIFAR-10. Each is searched in a fresh process."""
    images, labels = sample(data, "cifar10", 0, 50_000)
    put(store, "own crops", SIDE, images=images[:OWN, :SIDE, :SIDE], labels=labels[:OWN])
    windows = np.lib.stride_tricks.sliding_window_view(images[OWN:], (SIDE, SIDE, 3), (1, 2, 3))
    rows = []
    for count in SCALES:
        places = generator(0, "crops").integers(windows.shape[:4], size=(count, 4))
        put(store, f"crops {count}", SIDE, images=windows[tuple(places.T)])
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows.append(process.submit(_search_crops, store.location, count).result())
        print(rows[-1], flush=True)
    pd.DataFrame(rows).to_csv(out / "nearest-scale.csv", index=False)


def _search_crops(location: str, count: int) -> dict[str, int]:
    near = {"dataset": f"crops {count}", "images": 10_000, "nearest": "own crops"}
    backbone = {"name": "convnet", "width": 0.5}
    tree = {
        "mixtures": {"near": [near | {"by": "untrained"}]},
        "pretrain": {"recipe": "fast", "backbone": backbone, "image_size": SIDE},
        "probe": {"target": "own crops"},
    }
    sweep, store, peak = load_sweep(tree), Store(location), [0]
    run_steps(sweep, store, lambda step: step.kind == "untrained")

    def watch() -> None:
        """Without the page cache, which holds the beton."""
        while True:
            memory = psutil.Process().memory_info()
            peak[0] = max(peak[0], memory.rss - memory.shared)
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    started = time.process_time()
    run_steps(sweep, store, lambda step: step.kind == "nearest")
    seconds = round(time.process_time() - started)
    return {"pool_images": count, "cpu_seconds": seconds, "peak_mb": round(peak[0] / 1e6)}


if __name__ == "__main__":
    study = {"kind": kind_share, "scale": scale}[sys.argv[1]]
    study(Store(sys.argv[2]), Store(sys.argv[3]).create(), Path(sys.argv[4]))
