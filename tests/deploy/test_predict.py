"""From a folder of photographs of uneven sizes to a decision, a classifier and its labels."""

import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import ExifTags, Image
from sklearn.datasets import load_sample_image
from typer.testing import CliRunner

from tests.steps_runner import run_steps
from tests.sweep_files import write_sweep
from tradeoff.cli.main import app
from tradeoff.data.beton import Beton
from tradeoff.deploy.export import export
from tradeoff.errors import InputError
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.store.store import Store
from tradeoff.workflow.load import load_sweep
from tradeoff.workflow.prepare import prepare
from tradeoff.workflow.report import publish_report

pytestmark = pytest.mark.slow

CLASSES = {"=left": ("china.jpg", 0), "flower": ("flower.jpg", 150), "right é": ("china.jpg", 250)}


def tradeoff(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name, (photo, offset) in CLASSES.items():
        pixels = load_sample_image(photo)
        for index in range(60):
            (top, left), (height, width) = rng.integers(0, 300, 2), rng.integers(30, 90, 2)
            path = folder / "photos" / ("train", "test")[index % 2] / name / f"{index}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels[top : top + height, offset + left :][:, :width]).save(path)
    store = Store(folder / "store")
    prepare("photos", store, Observer(), folder / "photos", 24)
    sweep = write_sweep(
        folder,
        mixtures={"my photos": "photos"},
        pretrain={"recipe": "fast", "method": "simclr", "backbone": "convnet", "image_size": 16},
        probe={"target": "photos", "label_fractions": [0.2, 0.8], "evaluations": ["tuned"]},
        seeds=[0, 1],
    )
    survey = run_steps(load_sweep(sweep), store)
    return folder, survey, ("--sweep", sweep, "--store", store.location)


def test_the_reports_choice_is_exported_and_reproduces_its_probe(done, tmp_path):
    folder, survey, sweep = done
    report = publish_report(survey)
    decision = report.files.read_json("decision.json")[-1]
    assert f"`{decision['choice']}`" in report.summary.lines[-1]
    assert (
        decision["encoder"]
        in tradeoff("export", *sweep, "--largest-budget", "--out", tmp_path / "model").stdout
    )
    outputs = "--out", tmp_path / "labels.csv", "--features", tmp_path / "features.npz"
    assert tradeoff("predict", tmp_path / "model", folder / "photos/test", *outputs).exit_code == 0

    rows, labels = collect(survey), pd.read_csv(tmp_path / "labels.csv")
    rows = rows[(rows.encoder == decision["encoder"]) & (rows.num_labels == decision["num_labels"])]
    [probed] = rows.query("evaluation == 'tuned' and label_draw == 0").accuracy
    truth = [Path(path).parent.name.replace("=", "'=") for path in labels.path]
    assert list(labels) == ["path", "label", "confidence"] and 0.4 < probed < 1
    assert (labels.label == truth).mean() == pytest.approx(probed)
    assert np.load(tmp_path / "features.npz")["features"].shape[0] == 90

    loader = runpy.run_path(str(tmp_path / "model/load_encoder.py"))
    stored = Beton(survey.store.files.path(f"{survey.pins.datasets['photos'].folder}/test.beton"))
    with torch.no_grad():
        logits = loader["load_classifier"]()(
            loader["preprocess"](torch.from_numpy(stored.read(np.arange(90))))
        )
    assert loader["CLASSES"] == list(CLASSES)
    assert sorted(logits.softmax(1).amax(1).tolist()) == pytest.approx(
        sorted(labels.confidence), abs=1e-3
    )


def test_an_unreadable_file_is_named_and_the_rest_are_labelled(done, tmp_path):
    folder, _, sweep = done
    tradeoff(
        "export",
        *sweep,
        "--mixture",
        "untrained",
        "--seed",
        1,
        "--all-labels",
        "--out",
        tmp_path / "m",
    )
    card = json.loads((tmp_path / "m/encoder.json").read_text())
    assert (card["settings"]["seed"], card["classifier"]["num_labels"]) == (1, 90)
    images = shutil.copytree(folder / "photos/test/flower", tmp_path / "images")
    (images / "1.jpg").write_bytes((images / "1.jpg").read_bytes()[:700])
    result = tradeoff("predict", tmp_path / "m", images, "--out", tmp_path / "labels.csv")
    assert result.exit_code == 1 and f"Cannot read {images / '1.jpg'}" in result.stderr
    assert len(pd.read_csv(tmp_path / "labels.csv")) == 29


def test_slips_are_named(done, tmp_path):
    folder, survey, sweep = done
    out = "--out", tmp_path / "bare"
    tradeoff("export", collect(survey).encoder[0], *sweep[2:], *out)
    for arguments, message in (
        (("export", *sweep, "--mixture", "my fotos", *out), "Did you mean `my photos`"),
        (("export", *sweep, "--seed", 7, *out), "has finished 0, 1"),
        (("export", "abc", *sweep, *out), "either"),
        (("predict", tmp_path / "bare", folder, "--out", tmp_path / "x.csv"), "no classifier"),
        (("predict", folder, folder, "--out", tmp_path / "x.csv"), "Cannot load"),
    ):
        with pytest.raises(InputError, match=message):
            tradeoff(*arguments)


def test_the_tutorials_onnx_code_gives_what_predict_does(done, tmp_path, monkeypatch):
    """On photographs that are not square, of which half are turned by their EXIF."""
    folder, _, sweep = done
    tradeoff("export", *sweep, "--onnx", "--out", tmp_path / "model")
    (tmp_path / "photos").mkdir()
    for index, path in enumerate(sorted(folder.glob("photos/test/*/*.jpg"))[::4][:20]):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = (1, 6)[index % 2]
        Image.open(path).save(tmp_path / f"photos/{index:02}.jpg", exif=exif)
    monkeypatch.chdir(tmp_path)
    tradeoff("predict", "model", "photos", "--out", "labels.csv")
    tutorial = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
    exec(re.search(r"```python\n(.*?)```", tutorial, re.DOTALL)[1], found := {})
    expected = pd.read_csv("labels.csv")
    assert found["labels"] == expected.label.str.lstrip("'").tolist()
    np.testing.assert_allclose(found["probabilities"].max(1), expected.confidence, atol=1e-4)


def test_an_encoder_is_exported_although_its_parents_files_are_gone(store, tmp_path):
    sweep = load_sweep(write_sweep(tmp_path, mixtures={"m": [{"dataset": "digits", "images": 40}]}))
    survey = run_steps(sweep, store, lambda step: step.kind in ("subset", "pretrain"))
    made = {marker.kind: marker for marker in survey.markers.values()}
    shutil.rmtree(store.files.path(made["subset"].folder))
    assert export(store, made["pretrain"].key, tmp_path / "out") == made["pretrain"]
