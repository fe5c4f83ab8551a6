"""That the benchmark measures what it says. How fast anything is, is not tested."""

import json
import subprocess
import sys

import pytest
import torch

from tests.training.small import CPU
from tradeoff.bench import images, pretraining, probe, suite

BARE_HOST = """
import runpy, sys
for name in ("ray", "ffcv", "pydantic", "pyarrow", "lightly", "sklearn", "typer", "yaml"):
    sys.modules[name] = None
runpy.run_module("tradeoff.bench", run_name="__main__")
"""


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


def test_the_probe_row_compares_at_equal_accuracy():
    row = probe.compare(3000, 1, CPU.device)
    assert row["ours_accuracy"] == pytest.approx(row["baseline_accuracy"], abs=0.003)
