"""A store that a release wrote must open whole, under the same keys, in every later release.

`format-1.tar.xz` holds the store, the sweeps that filled it, and their results. Its images are 120
of scikit-learn's digits (Alpaydin and Kaynak). Never regenerate it or `keys.json`: add a migration,
or another archive for another format.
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
from tradeoff.store.store import Store
from tradeoff.workflow.plan import plan
from tradeoff.workflow.report import publish_report

HERE = Path(__file__).parent
KEYS = json.loads((HERE / "keys.json").read_text())
FINISHED = "contrastive", "hidden", "pretext"


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(HERE / "format-1.tar.xz", tmp_path)
    return tmp_path


def survey(folder, name, *overrides):
    sweep = as_released(folder / f"{name}.yaml", *overrides)
    return Survey.take(sweep, Store(folder / "store"))


@pytest.mark.parametrize("name", KEYS)
def test_every_kind_of_step_keeps_its_key(folder, name):
    steps = survey(folder, name).graph.steps
    assert (
        sorted(f"{step.kind} {step.key}" for step in steps if step.kind != "features") == KEYS[name]
    )


def test_fine_tuning_with_fewer_batch_norm_groups_keeps_its_key(folder):
    found = survey(folder, "contrastive", "pretrain.batch_size=32", "finetune={batch_size: 16}")
    [step] = (step for step in found.graph.steps if step.kind == "finetune")
    assert (step.spec.method_options, step.key) == ({"bn_groups": 3}, "da2c5cb1dbb184370a92")


@pytest.mark.slow
@pytest.mark.parametrize("name", FINISHED)
def test_results_and_report_come_from_it_whole(folder, name):
    found, released = survey(folder, name), pd.read_csv(folder / f"{name}.csv")
    assert found.finished
    now = pd.read_csv(io.StringIO(collect(found).to_csv(index=False)))
    pd.testing.assert_frame_equal(now[released.columns], released)
    assert publish_report(found).summary.figure


def test_its_rates_and_encoders_are_found(folder):
    found = survey(folder, "contrastive")
    assert plan(survey(folder, "contrastive", "seeds=9"))["estimate"]["cpu_hours"] > 0
    key = collect(found).query("mixture == 'given'").encoder.iloc[0]
    assert tradeoff.load_encoder(key, folder / "store").num_features == 128


@pytest.mark.slow
def test_new_steps_build_on_its_encoders_and_its_checkpoint_resumes(folder):
    more = survey(folder, "contrastive", "seeds=[0, 1]", "finetune.epochs=1", "probe.label_draws=1")
    after = run_steps(more.sweep, more.store)
    trained = [after.marker(step) for step in after.graph.steps if step.kind == "pretrain"]
    assert after.finished and more.markers.items() <= after.markers.items()
    assert [marker.ran["resumed_from"] > 0 for marker in trained] == [False, True]
