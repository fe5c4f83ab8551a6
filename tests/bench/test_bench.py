"""That the benchmark measures what it says. How fast anything is, is not tested."""

import json
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits

from tests.training.small import CPU, photo_tiles
from tradeoff.bench import check, curves, images, pretraining, probe, suite
from tradeoff.bench.options import SIDES, Options
from tradeoff.errors import InputError

BARE_HOST = """
import runpy, sys
for name in ("ray", "ffcv", "pydantic", "pyarrow", "lightly", "sklearn", "typer", "yaml"):
    sys.modules[name] = None
runpy.run_module("tradeoff.bench", run_name="__main__")
"""


@pytest.mark.slow
def test_it_runs_on_a_bare_host_and_says_what_it_skipped():
    options = ["--json", "--backbone", "resnet_tiny", "--batch-size", "4", "--rounds", "1"]
    command = [sys.executable, "-c", BARE_HOST, *options, "--no-compile"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    rows = json.loads(done.stdout)
    names = ["moco_v2/stock", "moco_v2/tuned", "simsiam/stock", "simsiam/tuned", "views"]
    assert [row["name"] for row in rows] == names
    assert all(row["speedup"] == row["ours"] / row["baseline"] for row in rows)
    assert "plain torchvision loop" in suite.as_text(rows)
    assert all(f"No {name}" in done.stderr for name in ("FFCV", "lightly", "scikit-learn"))


@pytest.mark.parametrize("name", pretraining.METHODS)
@pytest.mark.slow
def test_lightly_trains_a_model_of_our_size(name, tmp_path):
    pytest.importorskip("lightly")
    pixels, setup = images.noise(64), pretraining.Setup(CPU, "resnet_tiny", 4, 1, 1, False)
    ours = pretraining.OurLoop(name, images.mixture_of(pixels, tmp_path), setup)
    stock = pretraining.baselines_for(name, pixels, setup)["stock"]()

    def matrices(model):
        return [w.shape for w in model.parameters() if w.requires_grad and w.ndim > 1]

    assert matrices(stock.model) == matrices(ours.trainer.state.method)
    before = next(stock.model.parameters()).clone()
    assert stock.train(2) == ours.train(2) == 8 and ours.trainer.progress.step == 2
    assert not torch.equal(before, next(stock.model.parameters()))


@pytest.mark.slow
def test_the_probe_row_compares_at_equal_accuracy():
    row = probe.compare(3000, 1, CPU.device)
    assert row["ours_accuracy"] == pytest.approx(row["baseline_accuracy"], abs=0.003)


@pytest.mark.slow
def test_the_check_runs_on_a_bare_host_and_says_that_it_had_no_gpu(tmp_path):
    options = ["--check", "--out", tmp_path, "--only", "views", "--minutes", "0.15", "--no-compile"]
    done = subprocess.run(
        [sys.executable, "-c", BARE_HOST, *options], capture_output=True, text=True
    )
    [file] = tmp_path.iterdir()
    found = json.loads(file.read_text())
    assert found["passed"] and done.returncode == 0, found
    assert found["gpu"] or "No GPU" in found["note"]
    assert found["speed"]["rows"] and found["profile"]["microseconds_a_step"]
    assert "runtime.capture" in found["fallback"]["warnings"][0]


@pytest.mark.slow
def test_a_check_fails_when_a_replay_ignores_its_new_inputs(monkeypatch):
    def stale(self, call):
        return lambda: self.trainer.state.monitors.add(torch.tensor(0.0), torch.eye(2))

    class Watched(check.Trainer):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            check.Rerunner.trainer = self

    monkeypatch.setattr(check.Rerunner, "trainer", None, raising=False)
    monkeypatch.setattr(check, "Trainer", Watched)
    monkeypatch.setattr(check.Rerunner, "record", stale)
    run = partial(check.train, check.small_sides()["paper"], photo_tiles(32, 64), CPU)
    assert not check.graph_follows_eager(run, compiled=False)["passed"]


def test_time_to_accuracy_is_interpolated_in_log_time_and_never_extrapolated():
    def row(goal):
        points = ("strong", 10, 0.5), ("strong", 1000, 0.7), ("fast", 2000, 0.3)
        runs = [
            {"side": side, "planned_seconds": s, "seconds": s} | dict.fromkeys(curves.SCORES, score)
            for side, s, score in points
        ]
        free = {"side": "patches", "planned_seconds": 0, "network": "p", "seconds": 50, "knn": goal}
        return curves.summary([*runs, runs[-1] | free])

    assert (row(0.6)["ours"], row(0.6)["speedup"]) == pytest.approx((100, 0.5))
    assert row(0.6)["baseline_is"] == "patches"
    assert (row(0.4)["ours"], row(0.8)["speedup"]) == (10, None)


@pytest.mark.slow
def test_the_accuracy_benchmark_runs_each_side_and_draws_them(tmp_path):
    digits = load_digits()
    for index, (image, label) in enumerate(
        zip(digits.images[:40], digits.target[:40], strict=True)
    ):
        folder = tmp_path / ("train" if index < 30 else "test") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((15 * image).astype("uint8")).save(folder / f"{index}.png")
    [row] = suite.run(Options(accuracy=tmp_path, minutes=0.01, out=tmp_path / "out"), print)
    table = pd.read_csv(tmp_path / "out/time-to-accuracy.csv")
    assert table.side.unique().tolist() == list(SIDES) and table.tuned.min() > 0.2
    assert row["by_score"]["tuned"]["accuracy"] == pytest.approx(table.tuned[1:].max())
    assert (tmp_path / "out/time-to-accuracy.png").exists() and "lightly" in suite.as_text([row])
    with pytest.raises(InputError, match="train/ has no images"):
        images.read_labelled(tmp_path / "out")
