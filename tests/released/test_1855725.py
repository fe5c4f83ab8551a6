"""The store and the export that commit 1855725 wrote, with a relabelled set and a fine-tuning.

`1855725.tar.xz` also holds the sweeps, their results, and twelve images with the answers of the
export, which is a `patches` model. Its images are scikit-learn's digits (Alpaydin and Kaynak),
coloured. `1855725.json` holds the keys. Never regenerate either.
"""

import io
import json
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tradeoff
from tests.steps_runner import run_steps
from tradeoff.engine.survey import Survey
from tradeoff.report.results import collect
from tradeoff.store.store import Store
from tradeoff.workflow.report import publish_report

HERE = Path(__file__).parent
KEYS = json.loads((HERE / "1855725.json").read_text())


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(HERE / "1855725.tar.xz", tmp_path)
    return tmp_path


def survey_of(folder, name):
    return Survey.take(tradeoff.load_sweep(folder / f"{name}.yaml"), Store(folder / "store"))


def as_csv(rows):
    return pd.read_csv(io.StringIO(rows.to_csv(index=False)))


@pytest.mark.parametrize("name", KEYS)
def test_its_sweeps_are_still_finished_as_they_were_written(folder, name):
    survey, released = survey_of(folder, name), pd.read_csv(folder / f"{name}.csv")
    assert survey.finished and sorted(f"{s.kind} {s.key}" for s in survey.graph.steps) == KEYS[name]
    pd.testing.assert_frame_equal(as_csv(collect(survey))[released.columns], released)
    assert len(survey.store.datasets.versions("ink")) == 2


@pytest.mark.slow
def test_it_reports_and_exports_with_no_new_run(folder):
    assert "labels" in publish_report(survey_of(folder, "tuning")).summary.lines[-1]
    tradeoff.export(folder / "frozen.yaml", folder / "new", folder / "store", mixture="patches")
    found = tradeoff.predict(folder / "new", folder / "images")
    assert found.label.astype(int).tolist() == pd.read_csv(folder / "predicted.csv").label.tolist()


@pytest.mark.slow
def test_its_probes_and_fine_tunings_give_the_same_rows_when_they_are_run_again(folder):
    for kind, key in map(str.split, KEYS["tuning"]):
        if kind in ("probe", "finetune"):
            shutil.rmtree(folder / "store/markers" / key)
    sweep = tradeoff.load_sweep(folder / "tuning.yaml")
    rows = as_csv(collect(run_steps(sweep, Store(folder / "store"))))
    flipped = (rows.accuracy - pd.read_csv(folder / "tuning.csv").accuracy).abs() * rows.num_test
    # Another CPU sums in another order, and may train in another precision.
    assert flipped[rows.evaluation != "finetune"].max() < 2.5 and flipped.max() < 12


def test_its_export_gives_the_same_answers_by_predict_and_by_its_own_loader(folder):
    found = tradeoff.predict(folder / "export", folder / "images")
    released = pd.read_csv(folder / "predicted.csv")
    assert found.label.astype(int).tolist() == released.label.tolist()
    assert found.confidence.tolist() == pytest.approx(released.confidence.tolist(), abs=1e-4)
    loader = runpy.run_path(str(folder / "export/load_encoder.py"))
    images = loader["preprocess"]([folder / path for path in released.path])
    assert loader["load_classifier"]()(images).argmax(1).tolist() == released.label.tolist()
