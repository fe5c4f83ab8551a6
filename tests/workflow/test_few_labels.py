"""From few and uneven labels to a model, in Python and with no Ray."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import timm
import torch
from sklearn.datasets import load_digits
from sklearn.metrics import balanced_accuracy_score

import tradeoff
from data_prep.options import Options
from tests.steps_runner import run_steps
from tests.sweep_files import small_sweep
from tradeoff.engine.survey import Survey
from tradeoff.models.backbones import named
from tradeoff.models.card import Card
from tradeoff.models.encoder import save_weights
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.store.store import Store
from tradeoff.workflow.inputs import gather
from tradeoff.workflow.prepare import label
from tradeoff.workflow.report import publish_report
from tradeoff.workflow.suggest import suggest

DIGITS = load_digits()
IMAGES, LABELS = (15 * DIGITS.images).astype(np.uint8).repeat(2, 1).repeat(2, 2), DIGITS.target
PROBE = {"target": "mine", "labels_per_class": [10, "all"], "validation": "folds", "label_draws": 1}
PROBE["evaluations"] = ["tuned"]


def about(model):
    return json.loads((model / "encoder.json").read_text())["classifier"]


@pytest.mark.slow
def test_every_label_counts_with_no_test_split_and_no_pre_training(tmp_path):
    rows = np.concatenate(
        [np.flatnonzero(n == LABELS)[:count] for n, count in enumerate([90, 20, 20, 6])]
    )
    store = Store(tmp_path / "store")
    tradeoff.prepare("mine", IMAGES[rows], LABELS[rows], store=store.location, test_share=0)
    sweep = tradeoff.load_sweep({"probe": PROBE})
    survey = run_steps(sweep, store)
    found = collect(survey)
    assert set(found.num_labels) == {36, 136} and set(found.mixture) == {"pixels", "patches"}
    assert found.accuracy.isna().all() and found.val_balanced_accuracy.min() > 0.8
    assert "on validation" in publish_report(survey).summary.lines[-1]
    model = tradeoff.export(sweep, tmp_path / "model", store.location)
    card, fresh = about(model), np.flatnonzero(LABELS < 4)[400:]
    assert (card["class_counts"], card["scored_on"]) == ([90, 20, 20, 6], "cross-validation")
    assert "cross-validation over 136" in (model / "model-card.md").read_text()
    answers = tradeoff.predict(model, IMAGES[fresh]).label.astype(int)
    assert balanced_accuracy_score(LABELS[fresh], answers) > 0.8


@pytest.mark.slow
def test_suggested_labels_cost_no_pre_training_and_no_image_is_read_twice(tmp_path, extracted):
    store, table = Store(tmp_path / "store"), tmp_path / "asked.csv"
    tradeoff.prepare("mine", IMAGES[:400], store=store.location)

    def label_more(count):
        sheet = suggest("mine", count, "patches", table, store, Observer(), force=True)
        asked = pd.read_csv(table)
        rows = asked.path.str.rpartition("/")[2].astype(int)
        assert asked.label.isna().all() and sheet.exists()
        asked.assign(label=LABELS[rows]).to_csv(table, index=False)
        label("mine", store, Observer(), table, Options())
        return set(rows)

    first = label_more(30)
    assert len(set(LABELS[list(first)])) == 10  # Of random draws, a third would miss a class.
    probe = PROBE | {"label_fractions": None, "labels_per_class": ["all"]}
    sweep = small_sweep(tmp_path, mixtures={"mine": ["mine"]}, probe=probe)
    run_steps(sweep, store)
    extracted.clear()
    assert not first & label_more(20)
    assert {s.step.kind for s in Survey.take(sweep, store).states() if s.name != "done"} == {
        "features",
        "probe",
    }
    reused = collect(run_steps(sweep, store))
    assert extracted == [20, 20]
    for step, _ in Survey.take(sweep, store).graph.results:
        store.files.delete_folder(f"markers/{step.key}")
    store.markers.trim_disposable(0)
    assert collect(run_steps(sweep, store)).val_accuracy.tolist() == reused.val_accuracy.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["patches", "initial", "cut"])
def test_onnx_and_timm_give_what_predict_does(tmp_path, name):
    store, backbone = Store(tmp_path / "store"), named("timm/test_resnet.r160_in1k")
    tradeoff.prepare("mine", IMAGES[:100], LABELS[:100], store=store.location, size=16)
    (tmp_path / "start").mkdir()
    save_weights(backbone.build(), tmp_path / "start/encoder.safetensors")
    card = Card(backbone, 40, backbone.num_features(40), *backbone.normalisation)
    (tmp_path / "start/encoder.json").write_text(json.dumps(card.to_json()))
    pretrain = {"recipe": "adapt", "init": str(tmp_path / "start"), "keep_blocks": 3, "steps": 2}
    tree = {
        "mixtures": {"cut": ["mine"]},
        "pretrain": pretrain,
        "probe": PROBE | {"validation": 0.2},
    }
    gather(tradeoff.load_sweep(tree), store, Observer())
    run_steps(
        tradeoff.load_sweep(tree), store, lambda step: step.labels["mixture"] in (name, "initial")
    )
    model = tradeoff.export(tree, tmp_path / "model", store.location, mixture=name, onnx=True)
    images = IMAGES[100:131, ..., None].repeat(3, axis=3)
    [found] = onnxruntime.InferenceSession(model / "model.onnx").run(None, {"images": images})
    expected = tradeoff.predict(model, images)
    assert [about(model)["classes"][n] for n in found.argmax(1)] == expected.label.tolist()
    np.testing.assert_allclose(found.max(1), expected.confidence, atol=1e-3)
    assert (model / "timm").exists() == (name == "initial")
    if name == "initial":
        ours = tradeoff.load_encoder(
            json.loads((model / "encoder.json").read_text())["key"], store.location
        )
        theirs = timm.create_model(f"local-dir:{model}/timm", pretrained=True).eval()
        x = ours.preprocess(torch.from_numpy(images))
        torch.testing.assert_close(theirs(x), ours(x))
