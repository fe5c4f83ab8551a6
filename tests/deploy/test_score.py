"""`score` and `predict --all-scores`, against scikit-learn and the export's own weights."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import load_file
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.metrics import balanced_accuracy_score
from typer.testing import CliRunner

import tradeoff
from tests.steps_runner import run_steps
from tradeoff.cli.main import app
from tradeoff.store.store import Store

NAMES = np.array(["=one", "label", "none", "p_label"])
DIGITS = load_digits()
CHOSEN = np.flatnonzero(np.isin(DIGITS.target, (1, 3, 8, 9)))[:160]
IMAGES = (15 * DIGITS.images[CHOSEN]).astype(np.uint8)
LABELS = NAMES[np.unique(DIGITS.target[CHOSEN], return_inverse=True)[1]]
FITTED, NEW = np.arange(30), np.arange(60, 160)


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write(folder, rows):
    for row in rows:
        (folder / LABELS[row]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[row]).save(folder / LABELS[row] / f"{row}.png")
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("score")
    store, held = folder / "store", {"test_images": IMAGES[30:60], "test_labels": LABELS[30:60]}
    tradeoff.prepare("ink", IMAGES[FITTED], LABELS[FITTED], **held, size=8, store=store)
    probe = {"target": "ink", "baselines": ["pixels"], "evaluations": ["tuned"]}
    sweep = tradeoff.load_sweep({"probe": probe | {"label_fractions": [1.0]}})
    run_steps(sweep, Store(store))
    return tradeoff.export(sweep, folder / "model", store)


def test_it_scores_the_test_part_as_scikit_learn_does(model, tmp_path):
    write(tmp_path / "train", FITTED), write(tmp_path / "test", NEW)
    ran = command("score", model, tmp_path, "--json")
    found, answers = json.loads(ran.stdout), tradeoff.predict(model, IMAGES[NEW]).label
    assert found["score"] == pytest.approx(balanced_accuracy_score(LABELS[NEW], answers))
    assert 0.4 < found["low"] < found["score"] < found["high"] < 1 and found["num_scored"] == 100
    assert "Only the test part" in ran.stderr
    twin = tradeoff.score(model, IMAGES[NEW], np.char.upper(LABELS[NEW]))
    assert (twin["score"], twin["low"]) == pytest.approx((found["score"], found["low"]))


def test_images_that_it_was_fitted_on_do_not_count(model):
    both = np.concatenate([FITTED, NEW])
    found, alone = (tradeoff.score(model, IMAGES[rows], LABELS[rows]) for rows in (both, NEW))
    assert found["num_left_out"] == 30 and found["num_scored"] == 100
    assert (found["score"], found["low"]) == pytest.approx((alone["score"], alone["low"]))
    with pytest.raises(tradeoff.InputError, match="fitted on 30 of these 30"):
        tradeoff.score(model, IMAGES[FITTED], LABELS[FITTED])


def test_repeats_and_groups_are_no_new_evidence(model):
    thrice = np.tile(NEW, 3)
    once, found = (tradeoff.score(model, IMAGES[rows], LABELS[rows]) for rows in (NEW, thrice))
    assert found["low"] == pytest.approx(once["low"])
    assert tradeoff.score(model, IMAGES[NEW], LABELS[NEW], groups=NEW // 20)["low"] < once["low"]


def test_strange_missing_and_unreadable_ones_are_named(model, tmp_path):
    one = NEW[LABELS[NEW] == "label"]
    unscored = tradeoff.score(model, IMAGES[one], LABELS[one])["unscored_classes"]
    assert unscored == ["=one", "none", "p_label"]
    with pytest.raises(tradeoff.InputError, match="no labels"):
        tradeoff.score(model, IMAGES[NEW])
    (write(tmp_path, NEW[:20]) / "none/cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(tradeoff.InputError, match=r"cut\.png"):
        tradeoff.score(model, tmp_path)
    assert tradeoff.score(model, tmp_path, skip_unreadable=True)["num_scored"] == 20
    shutil.move(tmp_path / "label", tmp_path / "seven")
    with pytest.raises(tradeoff.InputError, match="does not know the classes `seven`"):
        tradeoff.score(model, tmp_path, skip_unreadable=True)


def test_all_scores_are_the_probabilities_under_names_of_their_own(model, tmp_path):
    np.save(tmp_path / "new.npy", IMAGES[NEW])
    outputs = "--out", tmp_path / "out.csv", "--features", tmp_path / "features.npz"
    command("predict", model, tmp_path / "new.npy", *outputs, "--all-scores")
    table, layer = pd.read_csv(tmp_path / "out.csv"), load_file(model / "classifier.safetensors")
    assert list(table) == ["path", "label", "confidence", "'=one", "p_p_label", "none", "p_label"]
    logits = np.load(tmp_path / "features.npz")["features"] @ layer["weight"].T + layer["bias"]
    offset = json.loads((model / "encoder.json").read_text())["classifier"]["offset"]
    assert table.iloc[:, 3:].to_numpy() == pytest.approx(softmax(logits + offset, 1), abs=1e-4)
    twin = tradeoff.predict(model, IMAGES[NEW], all_scores=True)
    assert twin["=one"].tolist() == table["'=one"].tolist()
