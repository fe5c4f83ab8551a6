"""Tags and a number, from arrays through a sweep to an export and all the ways into it."""

import json
import runpy

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, mean_absolute_error, r2_score

import tradeoff
from tests.steps_runner import run_steps
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.store.store import Store
from tradeoff.workflow.report import publish_report
from tradeoff.workflow.suggest import suggest

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
ENDS = RNG.random((200, 2))
IMAGES = RNG.integers(0, 120, (200, 8, 24, 3)).astype(np.uint8)
"""All that tells them apart is the brightness of their two ends, which a crop would lose."""
for columns, level in zip((slice(6), slice(18, 24)), ENDS.T, strict=True):
    IMAGES[:, :, columns] += (40 * level).astype(np.uint8)[:, None, None, None]
KINDS = {
    "tags": ((ENDS > (0.4, 0.7)).astype(int), average_precision_score, ["0", "1"]),
    "number": (1000 + 50 * ENDS[:, 0], r2_score, "value"),
}
TRAIN, TEST, POOL = slice(120), slice(120, 180), slice(180, 200)


@pytest.fixture(scope="module", params=KINDS)
def prepared(request, tmp_path_factory):
    labels, store = KINDS[request.param][0], tmp_path_factory.mktemp("store")
    held = {"test_images": IMAGES[TEST], "test_labels": labels[TEST]}
    held |= {"unlabeled_images": IMAGES[POOL]}
    tradeoff.prepare("ends", IMAGES[TRAIN], labels[TRAIN], **held, size=8, store=store)
    return request.param, Store(store)


def sweep_of(more=(), **probe):
    usual = {"target": "ends", "baselines": ["pixels"], "label_fractions": [1.0], "validation": 0.2}
    return tradeoff.load_sweep({"probe": usual | probe, **dict(more)})


def test_every_way_into_the_model_gives_scikit_learns_score(prepared, tmp_path):
    import onnxruntime

    kind, store = prepared
    (labels, metric, columns), sweep = KINDS[kind], sweep_of()
    survey = run_steps(sweep, store)
    rows, report = collect(survey).set_index("evaluation"), publish_report(survey)
    [decision] = report.files.read_json("decision.json")
    assert decision["interval"][0] < decision["score"] == rows.score["tuned"] > 0.7
    assert rows.accuracy.isna().all() and rows.val_score.notna().all() and len(rows) == 3

    model = tradeoff.export(sweep, tmp_path / "m", store.location, largest_budget=True, onnx=True)
    answers = tradeoff.predict(model, IMAGES[TEST])[columns].to_numpy()
    about = json.loads((model / "encoder.json").read_text())["classifier"]
    scored = tradeoff.score(model, IMAGES[TEST], labels[TEST])
    for score in (decision["score"], about[about["metric"]], scored["score"]):
        assert score == pytest.approx(metric(labels[TEST], answers), abs=2e-3)
    if kind == "number":
        assert f"absolute error is {rows.mean_absolute_error['tuned']:.3g}" in decision["reason"]
        error = pytest.approx(mean_absolute_error(labels[TEST], answers), rel=0.01)
        assert scored["mean_absolute_error"] == error == rows.mean_absolute_error["tuned"]

    loader = runpy.run_path(str(model / "load_encoder.py"))
    session = onnxruntime.InferenceSession(model / "model.onnx")
    [by_onnx] = session.run(None, {"images": loader["read_images"](IMAGES[TEST])})
    with torch.no_grad():
        by_loader = loader["load_classifier"]()(loader["preprocess"](IMAGES[TEST])).numpy()
    for found in (by_onnx, by_loader):
        np.testing.assert_allclose(found.reshape(answers.shape), answers, atol=2e-3)
    suggest("ends", 3, None, tmp_path / "picks.csv", store, Observer(), False, survey)
    assert (tmp_path / "picks.csv").read_text().count("unlabeled_images/") == 3


@pytest.mark.parametrize(
    ("probe", "message"),
    [
        ({"evaluations": ["self_trained"]}, "exactly one class.*Choose among tuned"),
        ({"metric": "accuracy"}, "so its metric is"),
    ],
)
def test_what_cannot_serve_the_kind_is_refused(prepared, probe, message):
    with pytest.raises(tradeoff.InputError, match=message):
        tradeoff.results(sweep_of(**probe), prepared[1].location)


def test_a_search_and_a_new_network_serve_the_kind(prepared, tmp_path):
    kind, store = prepared
    tradeoff.prepare("noise", IMAGES[POOL] // 2, unlabeled=True, size=8, store=store.location)
    tiny = {"backbone": {"name": "convnet", "width": 0.25}, "image_size": 8, "batch_size": 8}
    more = {
        "search": {"sources": ["ends", "noise"], "trials": 4, "length": 0.5},
        "pretrain": tiny | {"method": "simclr", "steps": 2},
        "finetune": {"scratch": "only", "scratch_epochs": 12},
    }
    sweep = sweep_of(more, evaluations=["tuned"], decide_by="best")
    survey = run_steps(sweep, store)
    scores = collect(survey).groupby("mixture").score.max()
    assert survey.finished and scores.notna().all() and "search-1" in scores
    model = tradeoff.export(sweep, tmp_path / "m", store.location, mixture="scratch")
    found = tradeoff.score(model, IMAGES[TEST], KINDS[kind][0][TEST])["score"]
    assert found == pytest.approx(scores["scratch"], abs=0.02) and found > 0.6
