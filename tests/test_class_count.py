"""The class-count ablation, scaled down, from raw files to its figure through the command."""

import subprocess
import sys

import pandas as pd
import pytest
from ray.tune import ExperimentAnalysis, ResultGrid

from tests.sweep_files import write_sweep
from tradeoff.observer import Observer
from tradeoff.workflow.prepare import prepare

pytestmark = pytest.mark.slow

COUNTS = 10, 50, 200


def test_subsets_pretraining_and_probes_are_one_experiment(store, real_data, tmp_path):
    prepare("imagenet32", store, Observer(), real_data / "imagenet32-sample")
    source = {"dataset": "imagenet32", "images": 800, "if_short": "all"}
    mixtures = {f"classes-{count}": [source | {"classes": count}] for count in COUNTS}
    path = write_sweep(tmp_path, mixtures=mixtures, pretrain={"method": ["moco_v2", "simsiam"]})
    options = ["--store", store.location, "--out", tmp_path / "out"]
    command = [sys.executable, "-m", "tradeoff", "run", path, *options]
    assert "classes.png" in subprocess.check_output(command, text=True)
    assert (tmp_path / "out/classes.png").exists()

    (experiment,) = store.files.names("experiments")
    grid = ResultGrid(ExperimentAnalysis(store.files.path(f"experiments/{experiment}")))
    kinds = grid.get_dataframe()["config/kind"].value_counts().to_dict()
    assert kinds == {"subset": 3, "pretrain": 6, "untrained": 1, "features": 14, "probe": 7}
    rows = pd.read_csv(tmp_path / "out/results.csv").query("mixture != 'untrained'")
    assert set(rows.mixture_classes) == set(COUNTS)
    assert rows.distinct_images.between(700, 800).all() and rows.distinct_images.max() == 800
