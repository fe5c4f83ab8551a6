"""`decide_by: best` from a sweep to an export: joined encoders, self-training and fine-tuning."""

import json
import runpy
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.datasets import load_digits
from sklearn.metrics import balanced_accuracy_score

import tradeoff
from data_prep.options import Options
from tests.steps_runner import run_steps
from tests.training.small import photo_tiles
from tradeoff.engine.survey import Survey
from tradeoff.evaluation.finetune import balanced_rows, mirror_keeps_the_label
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.report.verdict import as_json
from tradeoff.store.store import Store
from tradeoff.study.evidence.candidates import decisions
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.workflow.prepare import label
from tradeoff.workflow.report import publish_report
from tradeoff.workflow.suggest import suggest

DIGITS = load_digits()
ORDER = np.random.default_rng(0).permutation(np.flatnonzero(DIGITS.target < 5))
IMAGES = (15 * DIGITS.images[ORDER]).astype(np.uint8).repeat(2, 1).repeat(2, 2)
LABELS, TRAIN, TEST, POOL = DIGITS.target[ORDER], slice(120), slice(120, 320), slice(320, 700)
PROBE = {"target": "ink", "labels_per_class": [3, "all"], "validation": "folds", "label_draws": 1}
PROBE |= {"evaluations": ["tuned", "self_trained"], "decide_by": "best", "baselines": ["pixels"]}
SWEEP = {
    "mixtures": {"own": ["ink"]},
    "pretrain": {"recipe": "fast", "backbone": {"name": "convnet", "width": 0.25}}
    | {"steps": 8, "batch_size": 32, "image_size": 12},
    "seeds": [0, 1],
    "joined": {"both": ["own", "pixels"]},
    "probe": PROBE | {"validation": 0.25},
    "finetune": {"scratch": True, "epochs": 3},
}


def about(model):
    return json.loads((model / "encoder.json").read_text())["classifier"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("best") / "store")
    pool = np.concatenate([IMAGES[POOL], IMAGES[:7]])  # Seven are copies of labelled images.
    arrays = {"test_images": IMAGES[TEST], "test_labels": LABELS[TEST], "unlabeled_images": pool}
    tradeoff.prepare("ink", IMAGES[TRAIN], LABELS[TRAIN], store=store.location, size=16, **arrays)
    survey = run_steps(tradeoff.load_sweep(SWEEP), store)
    return SimpleNamespace(store=store, survey=survey, rows=collect(survey))


@pytest.mark.slow
def test_every_candidate_has_rows_and_enters_the_decision(study):
    found = {name: set(rows.evaluation) for name, rows in study.rows.groupby("mixture")}
    assert found["both"] == found["pixels"] == {"tuned", "self_trained"}
    assert found["own"] == {"tuned", "self_trained", "finetune"} and found["scratch"] == {
        "finetune"
    }
    assert set(study.rows.query("mixture == 'both'").seed) == {0, 1}
    assert study.rows.val_balanced_accuracy.notna().all()
    few, every = decisions(Evidence(study.survey))
    assert len(few.everyone) == 8 and len(every.everyone) == 10
    assert {c.name for c in every.everyone if c.pretrained} == {"own", "both"}
    assert as_json(every)["evaluation"] == every.choice.evaluation
    assert "95% interval" in publish_report(study.survey).summary.lines[-1]


@pytest.mark.slow
def test_the_pool_has_no_copy_of_a_scored_image(study):
    [pool] = (marker for marker in study.survey.markers.values() if marker.kind == "pool")
    rows = load_file(study.store.files.path(f"{pool.folder}/pool.safetensors"))["rows"]
    assert set(range(370)) < set(rows)
    copied = set(study.survey.graph.tasks[0].split.validation_rows) & set(range(7))
    assert copied and not {380 + row for row in copied} & set(rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mixture", "evaluation"), [("both", "self_trained"), ("own", "finetune"), ("scratch", None)]
)
def test_the_model_that_was_scored_is_the_one_that_every_way_in_gives(
    study, tmp_path, mixture, evaluation
):
    model = tmp_path / "model"
    named = {"mixture": mixture, "evaluation": evaluation, "onnx": True, "largest_budget": True}
    tradeoff.export(SWEEP, model, study.store.location, **named)
    card, images = about(model), IMAGES[TEST, ..., None].repeat(3, axis=3)
    found = tradeoff.predict(model, images)
    score = balanced_accuracy_score(LABELS[TEST], found.label.astype(int))
    swept = study.rows.query("mixture == @mixture and num_labels > 15")
    swept = swept[swept.evaluation == card["evaluation"]].iloc[0]
    assert score == pytest.approx(card["balanced_accuracy"], abs=0.011)
    assert card["balanced_accuracy"] == swept.balanced_accuracy
    assert card["val_accuracy"] == swept.val_accuracy
    assert card["interval"][0] < card["balanced_accuracy"] <= card["interval"][1]
    used = sum(float(share) > 0 for share in swept.shares.split("|")) if mixture == "both" else 1
    assert len(list(model.glob("encoder*.safetensors"))) == 1 + len(card["beside"]) == used

    loader = runpy.run_path(str(model / "load_encoder.py"))
    by_loader = loader["load_classifier"]()(loader["preprocess"](images)).detach().exp().numpy()
    [by_onnx] = onnxruntime.InferenceSession(model / "model.onnx").run(None, {"images": images})
    for probabilities in (by_loader, by_onnx):
        assert np.mean(probabilities.argmax(axis=1) == found.label.astype(int)) > 0.99
        np.testing.assert_allclose(probabilities.max(axis=1), found.confidence, atol=0.02)


@pytest.mark.slow
def test_under_folds_a_fine_tuning_is_cross_validated(study):
    probe = PROBE | {"labels_per_class": ["all"], "evaluations": ["tuned"]}
    tree = {"probe": probe, "finetune": {"scratch": "only", "epochs": 3}}
    survey = run_steps(tradeoff.load_sweep(tree), study.store)
    [row] = collect(survey).query("mixture == 'scratch'").itertuples()
    assert row.num_labels == 120 and 0.6 < row.val_accuracy < row.accuracy + 0.1
    assert decisions(Evidence(survey))[0].sizes.num_validation == 120


@pytest.mark.slow
def test_scratch_can_be_a_sweeps_only_model_if_it_is_ranked_at_every_budget(study):
    probe = PROBE | {"labels_per_class": ["all"], "evaluations": ["tuned"], "baselines": []}
    tree = {"name": "alone", "probe": probe, "finetune": {"scratch": "only", "epochs": 3}}
    survey = run_steps(tradeoff.load_sweep(tree), study.store)
    publish_report(survey)
    assert decisions(Evidence(survey))[0].choice.title == "`scratch`"
    with pytest.raises(tradeoff.InputError, match="only model"):
        tradeoff.load_sweep(tree | {"probe": probe | {"labels_per_class": [2, "all"]}})


@pytest.mark.slow
def test_an_export_of_linear_is_linear_and_calibrated(study, tmp_path):
    tree = {"probe": PROBE | {"evaluations": ["tuned", "linear"], "decide_by": "linear"}}
    rows = collect(run_steps(tradeoff.load_sweep(tree), study.store))
    card = about(tradeoff.export(tree, tmp_path / "model", study.store.location, mixture="pixels"))
    [swept] = rows.query(
        "mixture == 'pixels' and evaluation == 'linear' and num_labels == 120"
    ).accuracy
    assert (card["evaluation"], card["accuracy"]) == ("linear", swept)
    assert card["calibration_error"] < 0.06


@pytest.mark.slow
def test_a_second_round_picks_what_the_model_is_unsure_of_and_the_score_allows_for_picking(
    tmp_path,
):
    store, table = Store(tmp_path / "store"), tmp_path / "asked.csv"
    tradeoff.prepare("ink", IMAGES[:500], store=store.location)
    tree = {"probe": PROBE | {"labels_per_class": ["all"], "baselines": ["pixels"]}}

    def picks(count, survey=None):
        suggest("ink", count, None if survey else "pixels", table, store, Observer(), True, survey)
        asked = pd.read_csv(table)
        rows = asked.path.str.rpartition("/")[2].astype(int).to_numpy()
        asked.assign(label=LABELS[rows]).to_csv(table, index=False)
        return rows

    first = picks(25)
    label("ink", store, Observer(), table, Options())
    survey = run_steps(tradeoff.load_sweep(tree), store)
    model = tradeoff.export(tree, tmp_path / "model", store.location)
    card, [decision] = about(model), decisions(Evidence(survey))
    assert card["optimism"] == decision.optimism and collect(survey).typicality.notna().all()
    assert [card["balanced_accuracy"], *card["interval"]] == pytest.approx(
        decision.stated, abs=0.01
    )
    fresh = tradeoff.predict(model, IMAGES[500:]).label.astype(int)
    assert card["interval"][0] < balanced_accuracy_score(LABELS[500:], fresh) < card["interval"][1]

    second, confidences = picks(20, survey), tradeoff.predict(model, IMAGES[:500]).confidence
    assert not set(first) & set(second)
    assert confidences[second].mean() < confidences.mean() - 0.05


@pytest.mark.slow
def test_a_class_that_no_test_image_has_is_named_in_the_headline(tmp_path):
    store, tested = Store(tmp_path / "store"), np.flatnonzero(LABELS[200:400] < 4) + 200
    arrays = {"test_images": IMAGES[tested], "test_labels": LABELS[tested]}
    rows = np.concatenate([np.flatnonzero(LABELS[:200] < 4), np.flatnonzero(LABELS == 4)[:4]])
    tradeoff.prepare("ink", IMAGES[rows], LABELS[rows], store=store.location, **arrays)
    tree = {"probe": {"target": "ink", "labels_per_class": ["all"], "baselines": ["pixels"]}}
    survey = run_steps(tradeoff.load_sweep(tree), store)
    [decision] = decisions(Evidence(survey))
    assert "No test image is of `4`" in as_json(decision)["reason"]
    assert decision.sizes.unscored[0] == []  # A tenth of its four images would round to none.
    model = tradeoff.export(tree, tmp_path / "model", store.location)
    assert "No test image is of `4`" in (model / "model-card.md").read_text()


def test_an_export_names_the_results_that_are_missing(store, tmp_path):
    with pytest.raises(tradeoff.InputError, match="lacks the results of `pixels` and `patches`"):
        tradeoff.export({"probe": {"target": "digits"}}, tmp_path / "model", store.location)


@pytest.mark.parametrize(
    ("joined", "message"),
    [
        ({"both": ["own", "pixel"]}, "Did you mean `pixels`"),
        ({"both": ["own"]}, "at least two"),
        ({"both": ["own", "own"]}, "own"),
        ({"own": ["own", "pixels"]}, "name is taken"),
        ({"scratch": ["own", "pixels"]}, "name is taken"),
        (["own", "pixels"], "must map names"),
    ],
)
def test_a_wrong_joined_section_is_refused(joined, message):
    with pytest.raises(tradeoff.InputError, match=message):
        tradeoff.load_sweep(SWEEP | {"joined": joined})


def test_the_new_sections_change_no_other_key(store):
    plain = {"mixtures": {"own": ["digits"]}, "pretrain": {"recipe": "fast"}, "finetune": {}}
    more = plain | {"joined": SWEEP["joined"], "finetune": {"scratch": True}}
    probe = {"target": "digits", "evaluations": ["tuned"]}
    before, after = (
        {step.key for step in Survey.take(tradeoff.load_sweep(tree), store).graph.steps}
        for tree in (
            plain | {"probe": probe},
            more | {"probe": probe | {"evaluations": PROBE["evaluations"]}},
        )
    )
    assert before < after


@pytest.mark.parametrize(("labels", "size"), [(100, 32), ("all", 26)])
def test_scratch_is_smaller_only_with_many_labels(store, labels, size):
    probe = {"target": "cifar10", "labels_per_class": labels, "decide_by": "best"}
    sweep = tradeoff.load_sweep({"probe": probe, "finetune": {"scratch": "only"}})
    assert Survey.take(sweep, store).graph.scratch[0].image_size == size


def test_by_default_every_mixture_gets_the_same_updates(store):
    tree = {"mixtures": {"small": ["digits"], "large": ["digits", "mnist"]}}
    graph = Survey.take(tradeoff.load_sweep(tree | {"probe": {"target": "digits"}}), store).graph
    assert [row["updates"] for row in graph.mixture_sizes()] == [77_600, 77_600]


def test_digits_are_not_mirrored_and_landscapes_are():
    digits = torch.from_numpy(15 * DIGITS.images[:500, ..., None]).byte()
    assert not mirror_keeps_the_label(digits, DIGITS.target[:500], np.arange(500))
    tiles = photo_tiles(16, 300)
    sky_above = tiles[:, :8].mean(axis=(1, 2, 3)) > tiles[:, 8:].mean(axis=(1, 2, 3)) + 5
    assert mirror_keeps_the_label(torch.from_numpy(tiles), sky_above, np.arange(300))


def test_rare_classes_are_repeated_and_no_image_is_lost():
    strata = np.repeat([0, 1, 2], [50, 7, 3])
    rows = balanced_rows(np.arange(60), strata)
    assert set(rows) == set(range(60)) and np.bincount(strata[rows]).tolist() == [50, 20, 20]
