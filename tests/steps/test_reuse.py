"""What a probe takes from the store in place of computing it."""

from pathlib import Path

import pandas as pd
import pytest

from tests.cluster.sweeps import copy_of
from tests.steps_runner import run_steps
from tests.sweep_files import small_sweep
from tradeoff.evaluation.probes import Prober
from tradeoff.report.results import collect
from tradeoff.store.features import Features
from tradeoff.study import inputs


@pytest.fixture
def calls(monkeypatch):
    """Counts real extractions and fits."""
    counts = {"extract": 0, "predict": 0}

    def count(owner, name):
        def counted(*arguments):
            counts[name] += 1
            return real(*arguments)

        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, counted)

    count(inputs, "extract"), count(Prober, "predict")
    return counts


def test_one_more_budget_costs_its_own_fits_and_gives_a_fresh_runs_rows(store, tmp_path, calls):
    fresh = copy_of(store, tmp_path / "fresh")
    run_steps(small_sweep(tmp_path), store)
    calls.update(extract=0, predict=0)
    more = small_sweep(tmp_path, probe={"label_fractions": [0.02, 0.05]})
    rows = collect(run_steps(more, store))
    assert calls == {"extract": 0, "predict": 2 * 2 * 2}  # Encoders, draws and evaluations.
    pd.testing.assert_frame_equal(rows, collect(run_steps(more, fresh)))


def test_damaged_features_and_predictions_are_made_again(store, tmp_path, calls):
    first = collect(run_steps(small_sweep(tmp_path), store))
    root = Path(store.location)
    for path in [*root.glob("features/*/*"), *root.glob("steps/*/*/predictions.safetensors")]:
        path.write_bytes(path.read_bytes()[:-8] + b"damaged!")
    calls.update(extract=0)
    rows = collect(run_steps(small_sweep(tmp_path, probe={"label_draws": 3}), store))
    assert calls["extract"] == 4
    assert rows.query("label_draw < 2").accuracy.tolist() == first.accuracy.tolist()


def test_features_stay_within_their_limit_and_the_oldest_go_first(store, tmp_path):
    kept = Features(store.files, 250)
    for key in "cab":
        kept.save(key, key.encode() * 100)
    assert [kept.load(key) for key in "cab"] == [None, b"a" * 100, b"b" * 100]
    run_steps(small_sweep(tmp_path, runtime={"features_gb": 0}), store)
    assert store.files.names("features") == ["a", "b"]
