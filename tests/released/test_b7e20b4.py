"""The store and the export that commit b7e20b4 wrote, with `fast`, `adapt`, `nearest` and a search.

`b7e20b4.tar.xz` also holds the sweeps, their results, and twelve images with the export's answers.
Its images are scikit-learn's digits (Alpaydin and Kaynak), coloured. `b7e20b4.json` holds the keys.
Never regenerate either.
"""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tradeoff
from tests.released.sweeps import as_released
from tests.steps_runner import run_steps
from tradeoff.engine.survey import Survey
from tradeoff.report.results import collect
from tradeoff.store.clean import find_spare, free
from tradeoff.store.store import Store

HERE = Path(__file__).parent
KEYS = json.loads((HERE / "b7e20b4.json").read_text())


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(HERE / "b7e20b4.tar.xz", tmp_path)
    return tmp_path


def as_csv(rows):
    return pd.read_csv(io.StringIO(rows.to_csv(index=False)))


@pytest.mark.parametrize("name", KEYS)
def test_it_is_finished_under_the_same_keys_with_the_same_rows_also_once_cleaned(folder, name):
    store, released = Store(folder / "store"), pd.read_csv(folder / f"{name}.csv")
    free(store, find_spare(store))
    survey = Survey.take(as_released(folder / f"{name}.yaml"), store)
    assert survey.finished and sorted(f"{s.kind} {s.key}" for s in survey.graph.steps) == KEYS[name]
    pd.testing.assert_frame_equal(as_csv(collect(survey))[released.columns], released)
    assert not store.files.names("probes") and not store.files.names("features")


@pytest.mark.slow
@pytest.mark.parametrize("name", KEYS)
def test_todays_defaults_add_rows_and_repeat_no_training(folder, name):
    sweep, store = tradeoff.load_sweep(folder / f"{name}.yaml"), Store(folder / "store")
    left = [s.step for s in Survey.take(sweep, store).states() if s.name != "done"]
    missing = {step.kind for step in left if not step.labels["mixture"].startswith("full-")}
    assert missing == {"baseline", "features", "probe"}
    if name == "adapt":
        rows = collect(run_steps(sweep, store))
        assert set(rows.query("evaluation == 'tuned'").mixture) == {
            "own",
            "initial",
            "pixels",
            "patches",
        }


@pytest.mark.slow
def test_its_probes_give_the_same_rows_when_they_are_run_again(folder):
    for line in KEYS["fast"]:
        if line.startswith("probe"):
            shutil.rmtree(folder / "store/markers" / line.split()[1])
    sweep = as_released(folder / "fast.yaml", "runtime.precision=fp32")
    rows = as_csv(collect(run_steps(sweep, Store(folder / "store"))))
    released = pd.read_csv(folder / "fast.csv")
    flipped = (rows.accuracy - released.accuracy).abs() * released.num_test
    assert flipped.max() < 1.5 and flipped.sum() < 3  # Another CPU sums in another order.


def test_its_export_gives_the_same_answers(folder):
    found, released = (
        tradeoff.predict(folder / "export", folder / "images"),
        pd.read_csv(folder / "predicted.csv"),
    )
    assert found.label.astype(int).tolist() == released.label.tolist()
    assert found.confidence.tolist() == pytest.approx(released.confidence.tolist(), abs=1e-4)
