"""What commit bf2e154 computed must be computed again, and its store must go on where it stopped.

`bf2e154.tar.xz` holds two sweeps, a plug-in written against that commit's `Method`, and a store in
which seed 0 of `resumed.yaml` is finished and seed 1 has a checkpoint. Its images are 250 of
scikit-learn's digits (Alpaydin and Kaynak), coloured. `bf2e154.json` holds each step's losses, the
norms of its weights and two probes' rows, by key. Never regenerate either.
"""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import tradeoff
from tests.released.sweeps import as_released
from tests.steps_runner import run_steps
from tradeoff.engine.survey import Survey
from tradeoff.store.store import Store

HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "bf2e154.json").read_text())
# CPUs sum in different orders, and each update magnifies that. Fine-tuning starts three updates on.
LOSS_TOLERANCE = {"finetune": 2e-2, "pretrain": 2e-3}
NORM_TOLERANCE, IMAGES_THAT_MAY_FLIP = 1e-4, 3
# bf2e154 itself gives losses that are 2.3% apart on two CPUs when it fine-tunes this method.
LOOSER = {"barlow_twins": 10}


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(HERE / "bf2e154.tar.xz", tmp_path)
    return tmp_path


def norm(path):
    weights = [w.astype(float) for w in load_file(path).values() if w.dtype.kind == "f"]
    return np.sqrt(sum(np.square(w).sum() for w in weights))


def check(survey, recorded):
    steps = [step for step in survey.graph.steps if step.kind != "features"]
    assert {step.key: step.kind for step in steps} == {
        key: found["kind"] for key, found in recorded.items()
    }
    for step in steps:
        marker, expected = survey.marker(step), recorded[step.key]
        losses = [record["loss"] for record in survey.store.markers.history(marker)]
        looser = LOOSER.get(step.labels.get("method"), 1)
        slack = looser * LOSS_TOLERANCE.get(step.kind, 0)
        assert losses == pytest.approx(expected.get("losses", []), rel=slack, abs=slack), step.title
        for name in ("encoder", "method"):
            if f"{name}_norm" in expected:
                found = norm(survey.store.files.path(f"{marker.folder}/{name}.safetensors"))
                assert found == pytest.approx(expected[f"{name}_norm"], rel=looser * NORM_TOLERANCE)
        if "rows" in expected:
            check_rows(step.scorer.rows(survey.store, marker), expected["rows"])


def check_rows(rows, expected):
    rows, expected = pd.DataFrame(rows), pd.DataFrame(expected)
    scores = ["accuracy", "balanced_accuracy", "val_accuracy"]
    described = expected.columns.drop([*scores, "probe_c"])
    pd.testing.assert_frame_equal(rows[described], expected[described])
    stable = expected.evaluation != "linear_paper"  # SGD at rate 5 magnifies the last bits.
    flipped = (rows.accuracy - expected.accuracy).abs() * expected.num_test
    assert flipped[stable].max() < IMAGES_THAT_MAY_FLIP + 0.5


@pytest.mark.slow
def test_every_method_fine_tuning_and_the_probes_give_the_recorded_numbers(folder):
    sweep = as_released(folder / "numbers.yaml")
    check(run_steps(sweep, Store(folder / "store")), RECORDED["numbers"])


def test_its_store_is_finished_as_it_stands(folder):
    sweep, released = as_released(folder / "resumed.yaml"), pd.read_csv(folder / "resumed.csv")
    assert Survey.take(sweep, Store(folder / "store")).finished
    now = pd.read_csv(io.StringIO(tradeoff.results(sweep, folder / "store").to_csv(index=False)))
    pd.testing.assert_frame_equal(now[released.columns], released)


@pytest.mark.slow
def test_its_checkpoint_resumes_to_the_numbers_of_an_unbroken_run(folder):
    sweep = as_released(folder / "resumed.yaml", "seeds=[0, 1]")
    survey = run_steps(sweep, Store(folder / "store"))
    trained = [survey.marker(step) for step in survey.graph.steps if step.kind == "pretrain"]
    assert [marker.ran["resumed_from"] for marker in trained] == [0, 4]
    check(survey, RECORDED["resumed"])
