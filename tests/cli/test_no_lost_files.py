"""No command replaces what it did not write, or leaves half of what it did."""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import tradeoff as api
from tests.full_disk import room_for
from tests.steps_runner import run_steps
from tests.sweep_files import write_sweep
from tradeoff.store.leases import Leases
from tradeoff.store.store import Store

pytestmark = pytest.mark.slow

DIGITS = load_digits()
IMAGES = (15 * DIGITS.images).astype(np.uint8)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    api.prepare("mine", IMAGES[:200], DIGITS.target[:200], store=folder / "store")
    probe = {"target": "mine", "label_fractions": [0.5], "evaluations": ["tuned"]}
    sweep = write_sweep(folder, mixtures={"mine": ["mine"]}, probe=probe)
    run_steps(api.load_sweep(sweep), Store(folder / "store"))
    api.export(sweep, folder / "model", folder / "store", mixture="mine")
    (folder / "new").mkdir()
    for name in ("-a.png", "=b.png", "c.png"):
        Image.fromarray(IMAGES[300]).save(folder / "new" / name)
    return folder


@pytest.fixture(autouse=True)
def here(tradeoff, finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "here"))
    monkeypatch.setenv("TRADEOFF_STORE", "store")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("labels.csv", "predict model new --out labels.csv"),
        ("mine.npz", "predict model new --out out.csv --features mine.npz"),
        ("site/index.html", "report sweep.yaml --out site"),
        ("site/ladder.png", "report sweep.yaml --out site"),
        ("other/model-card.md", "export --sweep sweep.yaml --out other"),
        ("model/load_encoder.py", "export --sweep sweep.yaml --out model"),
    ],
)
def test_a_users_file_needs_force_and_ours_does_not(tradeoff, file, command):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("path,label,confidence\nmine,cat,1\n")
    before, refused = contents("."), tradeoff(*command.split())
    assert refused.status == 2 and "--force" in refused.err and contents(".") == before
    assert (
        tradeoff(*command.split(), "--force").status == 0
        and b"mine,cat" not in Path(file).read_bytes()
    )
    assert tradeoff(*command.split()).status == 0


@pytest.mark.parametrize("command", ["report sweep.yaml", "run sweep.yaml"])
def test_a_report_that_was_edited_is_not_replaced(tradeoff, command):
    tradeoff("report", "sweep.yaml")
    [table] = Path("store/reports").glob("*/results.csv")
    table.write_text(edited := table.read_text() + "my remark\n")
    refused = tradeoff(*command.split())
    assert refused.status == 2 and "results.csv" in refused.err and table.read_text() == edited
    assert tradeoff("report", "sweep.yaml", "--force").status == 0 and table.read_text() != edited


def test_a_report_that_lists_no_hashes_is_replaced_unless_a_file_is_newer_than_the_list(tradeoff):
    tradeoff("report", "sweep.yaml", "--out", "site")
    record, later = Path("site/.report.json"), time.time() + 60
    names = json.dumps(list(json.loads(record.read_text())))
    record.write_text(names)
    assert tradeoff("report", "sweep.yaml", "--out", "site").status == 0
    record.write_text(names)
    os.utime("site/results.csv", (later, later))
    assert tradeoff("report", "sweep.yaml", "--out", "site").status == 2


def test_run_refuses_before_any_work(tradeoff):
    Path("index.html").write_text("mine")
    assert "--force" in tradeoff("run", "sweep.yaml", "--out", ".").err


def test_a_model_is_not_replaced_by_an_encoder_or_one_file_by_another(tradeoff):
    key, before = json.loads(Path("model/encoder.json").read_text())["key"], contents(".")
    assert "holds a model" in tradeoff("export", key, "--out", "model").err
    assert "both" in tradeoff("predict", "model", "new", "--out", "x", "--features", "./x").err
    assert contents(".") == before
    assert tradeoff("export", key, "--out", "model", "--force").status == 0
    assert len(contents("model")) == 3


def test_a_full_disk_leaves_the_old_table_whole(tradeoff):
    tradeoff("predict", "model", "new", "--out", "out.csv")
    np.save("many.npy", IMAGES)
    before = contents(".")
    with room_for(2000):
        failed = tradeoff("predict", "model", "many.npy", "--out", "out.csv")
    assert failed.status == 2 and contents(".") == before


def test_paths_that_look_like_formulas_still_open(tradeoff, monkeypatch):
    monkeypatch.chdir("new")
    tradeoff("predict", "../model", ".", "--out", "../out.csv")
    assert pd.read_csv("../out.csv").path.tolist()[:2] == ["./-a.png", "./=b.png"]


@pytest.mark.parametrize("name", ["encoder.safetensors", "classifier.safetensors"])
def test_changed_weights_are_refused(tradeoff, name):
    data = Path("model", name).read_bytes()
    Path("model", name).write_bytes(data[:-2000] + bytes(2000))
    refused = tradeoff("predict", "model", "new", "--out", "out.csv")
    assert refused.status == 2 and f"{name} is damaged" in refused.err


def test_deeper_images_are_refused_until_their_range_is_given(tradeoff):
    np.save("deep.npy", IMAGES[300:400].astype(np.uint16) * 16)
    refused = tradeoff("predict", "model", "deep.npy", "--out", "out.csv")
    assert refused.status == 2 and "--range 0:4095" in refused.err
    tradeoff("predict", "model", "deep.npy", "--out", "out.csv", "--range", "0:4080")
    expected = api.predict("model", IMAGES[300:400]).label.astype(int)
    assert pd.read_csv("out.csv").label.tolist() == expected.tolist()


def test_new_data_is_named_as_the_cause_and_the_report_and_the_old_data_stay(tradeoff):
    tradeoff("report", "sweep.yaml")
    report = contents("store/reports")
    api.prepare("mine", IMAGES[200:400], DIGITS.target[200:400])
    for command in ("report sweep.yaml", "status sweep.yaml", "export --sweep sweep.yaml --out m"):
        refused = tradeoff(*command.split())
        assert refused.status and "The data of `mine` has changed" in refused.err
    with pytest.raises(api.InputError, match="has changed"):
        api.result_grid("sweep.yaml")
    assert contents("store/reports") == report
    tradeoff(*refused.err.split("`")[-2].split()[1:])
    assert tradeoff("report", "sweep.yaml").status == 0


def test_clean_frees_only_with_yes_and_never_a_result_or_what_a_live_run_needs(tradeoff):
    store, rows = Store("store"), api.results("sweep.yaml")
    done = rows.encoder[0]
    spare = [
        "steps/dead/000/x",
        f"checkpoints/{done}/a/1",
        "experiments/a-20260101-000000-000000/x",
    ]
    needed = ["checkpoints/unfinished/a/1", "experiments/a-20260102-000000-000000/x"]
    for name in spare + needed:
        store.files.write(name, b"x")
    before = contents("store")
    assert "With --yes" in tradeoff("clean").out
    with Leases(store.files):
        tradeoff("clean", "--yes")
    assert contents("store") == before
    assert "Freed" in tradeoff("clean", "--yes").out and not store.files.names("features")
    assert [name for name in spare + needed if store.files.size(name)] == needed
    pd.testing.assert_frame_equal(api.results("sweep.yaml"), rows)
