"""Both kinds of sweep, from the file through real steps to the report."""

import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.steps_runner import run_steps
from tradeoff import InputError, load_sweep
from tradeoff.engine.sweep import Pins
from tradeoff.report.results import collect
from tradeoff.report.write import write_report
from tradeoff.store.store import Store
from tradeoff.theory.hidden_features import model as hidden
from tradeoff.theory.pretext import problem as pretext

SHIPPED = [
    "hidden-features",
    *(f"pretext-{n}" for n in ("labels", "penalty", "dimension", "capacity")),
]
HIDDEN = """
kind: hidden_features
model: {task_features: 8, shared_features: 4, tasks: [1, 2]}
training: {steps: 400, batch_size: 512}
draws: 100
labels: [4, 100]
seeds: [0, 1]
"""
PRETEXT = """
kind: pretext
data: {d_x: 20, d_z: 16, d_y: 2, pretext_samples: 2000}
model: {d_f: 2, penalty: [0.1, 0.5, 1.5], init: [random, identity], steps: 150}
labels: [16, 200]
seeds: [0, 1]
"""


@pytest.fixture
def read(tmp_path):
    def load(text, *overrides):
        (tmp_path / "study.yaml").write_text(text)
        return load_sweep(tmp_path / "study.yaml", overrides)

    return load


@pytest.fixture
def report(tmp_path):
    def run(sweep, **options):
        (out := tmp_path / "report").mkdir()
        summary = write_report(run_steps(sweep, Store(str(tmp_path / "store")), **options), out)
        assert summary.figure is None or (out / summary.figure).stat().st_size > 5000
        return pd.read_csv(out / "results.csv"), summary, (out / "index.html").read_text()

    return run


def keys(sweep):
    return {step.key for step in sweep.expand(Pins()).steps}


@pytest.mark.slow
def test_a_hidden_feature_sweep_fills_one_row_for_each_setting(read, report):
    sweep = read(HIDDEN)
    rows, summary, _ = report(sweep)
    assert list(rows) == list(sweep.result_columns)
    assert len(rows) == len(rows.drop_duplicates(["tasks", "seed", "num_labels"])) == 8
    assert rows.notna().all().all() and not summary.lines
    two = rows.query("tasks == 2 and num_labels == 100").mean(numeric_only=True)
    assert [two.alpha, two.beta, two.rademacher_formula] == pytest.approx([1, 0.5, 0.3])
    assert [two.alpha_learned, two.beta_learned] == pytest.approx([1, 0.5], abs=0.02)
    assert [two.rademacher, two.rademacher_learned] == pytest.approx([0.29, 0.29], rel=0.02)
    few = rows.query("tasks == 2 and num_labels == 4")
    assert (few.mse_shared < few.mse).all() and (few.mse < few.mse_private).all()


@pytest.mark.slow
def test_the_report_says_when_there_are_too_many_labels_to_see_an_error(read, report):
    rows, summary, _ = report(read(HIDDEN, "labels=[8, 100]", "seeds=0", "training.steps=2"))
    assert (rows.mse == 0).all() and summary.figure == "rademacher.png"
    assert "add smaller values to `labels`" in summary.lines[-1]


@pytest.mark.slow
def test_the_report_flags_unfinished_sgd_and_leaves_the_undefined_empty(read, report):
    models = "[{shared_features: 8}, {shared_features: 0}, {weights: [1, 1000]}]"
    rows, summary, _ = report(read(HIDDEN, f"model={models}", "training.steps=2", "seeds=0"))
    assert rows.query("shared_features == 8")[["beta", "mse_private"]].isna().all().all()
    assert rows.query("shared_features == 0")[["alpha", "mse_shared"]].isna().all().all()
    assert rows.query("weights != 'even'").rademacher.isna().all()
    assert "Proposition B.2 does not hold" in summary.lines[0]
    assert "did not reach the optimum in 3 of 3 runs" in summary.lines[1]


@pytest.mark.slow
def test_a_pretext_sweep_shows_the_identity_start_beside_its_control(read, report):
    sweep = read(PRETEXT)
    rows, summary, page = report(sweep)
    assert list(rows) == list(sweep.result_columns)
    first, second = rows.query("algorithm == 1"), rows.query("algorithm == 2")
    assert len(first) == 4 and first.penalty.isna().all() and len(second) == 24
    assert rows[["mse", "c1_leak", "c2_gap"]].notna().all().all()
    assert list(first.heavy_tail) == list(first.num_labels == 16)
    assert list(second.c2_gap_optimum.round(6)) == list(second.penalty > 1)
    assert (second.loss >= second.loss_optimum - 1e-9).all()
    assert list(rows.leaks_answer) == list(rows.init == "identity")
    assert list(rows.leaks_answer) == list(rows.mse_rotated_control.notna())
    names = [row[0] for row in summary.tables[0].rows]
    leaking = next(n for n, name in enumerate(names) if "leaks the answer" in name)
    assert "rotated control" in names[leaking + 1] and "leaks the answer" in page


def test_a_row_does_not_depend_on_what_shares_its_trial(read, tmp_path):
    store, quick = Store(str(tmp_path / "store")), ["seeds=1", "model.penalty=0.1"]
    for text, overrides in ((PRETEXT, quick), (HIDDEN, ["seeds=1", "training.steps=5"])):
        both, alone = (
            collect(run_steps(read(text, *overrides, f"labels={labels}"), store))
            for labels in ("[6, 50]", "50")
        )
        pd.testing.assert_frame_equal(both.query("num_labels == 50").reset_index(drop=True), alone)


def test_the_control_is_the_same_fit_on_rotated_data(read, tmp_path):
    sweep = read(PRETEXT, "model={init: identity, d_f: 2}", "data.rotate=[false, true]")
    rows = collect(run_steps(sweep, Store(str(tmp_path / "store")))).query("algorithm == 2")
    assert list(rows.query("not rotate").mse_rotated_control) == list(rows.query("rotate").mse)
    assert list(rows.leaks_answer) == list(~rows.rotate)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "kind", "count"), [(HIDDEN, "optimum", 0), (PRETEXT, "algorithm_1", 4)]
)
def test_an_unfinished_sweep_has_a_report(read, report, text, kind, count):
    rows, summary, _ = report(read(text), only=lambda step: step.kind == kind)
    assert len(rows) == count and summary.lines


@pytest.mark.parametrize(
    ("text", "more", "new"),
    [
        (HIDDEN, "seeds=[0, 1, 2]", 4),
        (HIDDEN, "model.tasks=[1, 2, 3]", 5),
        (HIDDEN, "model.spurious_features=[4, 5]", 8),
        (HIDDEN, "labels=[100, 4]", 0),
        (HIDDEN, "model.weights=[[7], [3, 3]]", 0),
        (PRETEXT, "seeds=[0, 1, 2]", 7),
        (PRETEXT, "model.d_f=[2, 3]", 12),
        (PRETEXT, "model.batch_size=64", 0),
        (PRETEXT, "name=other", 0),
    ],
)
def test_a_wider_sweep_keeps_its_old_steps(read, text, more, new):
    before, after = keys(read(text)), keys(read(text, more))
    assert before <= after and len(after - before) == new


def test_weights_are_an_axis_only_when_nested(read):
    (flat,) = read(HIDDEN, "model.weights=[2, 1, 1]").models
    assert flat.shares == (0.5, 0.25, 0.25)
    assert [m.tasks for m in read(HIDDEN, "model.weights=[[4, 1], [1, 1, 1]]").models] == [2, 3]
    assert keys(read(HIDDEN, "model.weights=[4, 1]")) == keys(
        read(HIDDEN, "model.weights=[.8, .2]")
    )


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        (HIDDEN, "model.shared_features=9", "raise `task_features`"),
        (HIDDEN, "model={tasks: 3, weights: [1, 2]}", "one weight for each task"),
        (HIDDEN, "model.weights=[1, 0]", "model.weights: must be greater"),
        (HIDDEN, "model.weights=[]", "one for each task"),
        (HIDDEN, "model={task_features: 64, tasks: 64}", "the limit is 512"),
        (HIDDEN, "model.task=2", "tasks"),
        (HIDDEN, "model=[]", "empty list"),
        (HIDDEN, "labels=null", "labels: is missing"),
        (HIDDEN, "labels=[8, 8]", "twice"),
        (HIDDEN, f"labels={list(range(1, 300))}", "over 200"),
        (PRETEXT, "data.d_z=21", "d_x >= d_z >= d_y"),
        (PRETEXT, "data={pretext_samples: 1000000}", "at most 277,777"),
        (PRETEXT, "model.d_f=21", "exceeds `data.d_x`"),
        (PRETEXT, "model.hidden=8", "needs a linear f"),
        (PRETEXT, "model={solver: closed_form, hidden: 8}", "choose another solver"),
        (PRETEXT, "model={hidden: 8, batch_size: 5}", "Raise `batch_size`"),
        (PRETEXT, "model.distance=cosine", "model.distance"),
        (PRETEXT, "labels=1", "labels: must be greater than or equal to 2"),
    ],
)
def test_bad_input_names_the_file_and_the_remedy(read, text, override, message):
    with pytest.raises(InputError, match=rf"study\.yaml.*{message}"):
        read(text, override)


def test_the_shipped_sweeps_expand_without_torch_or_ray():
    code = (
        "import sys, tradeoff; from tradeoff.engine.sweep import Pins\n"
        f"assert all(tradeoff.load_sweep(name).expand(Pins()).results for name in {SHIPPED})\n"
        "print(*{'torch', 'ray', 'scipy'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == ""


def test_the_docs_name_every_field_and_column():
    page = (Path(__file__).parents[2] / "docs" / "theory.md").read_text()
    classes = (hidden.Model, hidden.Training, pretext.Data, pretext.Model)
    names = {field.name for cls in classes for field in dataclasses.fields(cls)}
    for sweep in map(load_sweep, SHIPPED[:2]):
        names.update(sweep.keys, sweep.result_columns, [spec.kind for spec in sweep.step_kinds])
    named = {part for code in re.findall(r"`([\w.]+)`", page) for part in code.split(".")}
    assert names - named == set()
