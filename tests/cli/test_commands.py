import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.steps_runner import run_steps
from tests.sweep_files import small_sweep, write_sweep
from tests.training.small import photo_tiles
from tradeoff.data.beton import Beton


@pytest.mark.parametrize(
    ("sections", "remedy"),
    [
        ({"pretrain": {"bach_size": 8}}, "Did you mean `batch_size`"),
        ({"mixtures": {"m": ["my-photos"]}}, "tradeoff prepare my-photos --from PATH"),
        ({"mixtures": {"m": [{"dataset": "digits", "fraction": 50}]}}, "write 50%"),
        ({"pretrain": {"batch_size": 2000}}, "Lower it"),
        ({"mixtures": {"m": ["cinic10"]}}, "tradeoff prepare cinic10 --from PATH"),
    ],
)
def test_bad_input_exits_2_before_any_experiment(tradeoff, store, tmp_path, sections, remedy):
    done = tradeoff("run", write_sweep(tmp_path, **sections))
    assert done.status == 2 and "sweep.yaml" in done.err and remedy in done.err
    assert not store.files.names("experiments")


def test_a_duplicate_key_and_a_missing_file_exit_2(tradeoff, tmp_path):
    path = write_sweep(tmp_path)
    path.write_text(path.read_text() + "name: again\n")
    for sweep, remedy in ((path, "Remove one"), ("quickstat", "Did you mean `quickstart`")):
        done = tradeoff("run", sweep)
        assert done.status == 2 and remedy in done.err


def test_a_truncated_beton_exits_2_and_its_remedy_works(tradeoff, tmp_path):
    listed = {found["name"]: found for found in json.loads(tradeoff("datasets", "--json").out)}
    assert listed["digits"]["prepared"] and not listed["svhn"]["prepared"]
    assert listed["digits"]["classes"] == list("0123456789")
    beton = Path(listed["digits"]["splits"]["train"]["path"])
    beton.write_bytes(beton.read_bytes()[:5000])
    done = tradeoff("run", write_sweep(tmp_path))
    assert done.status == 2 and "truncated" in done.err and "tradeoff prepare digits" in done.err
    assert tradeoff("prepare", "digits").status == 0
    assert len(Beton(beton)) == listed["digits"]["splits"]["train"]["images"]


def test_a_failed_prepare_leaves_the_old_version(tradeoff, store, tmp_path):
    before = store.datasets.get("digits")
    (tmp_path / "broken.zip").write_bytes(b"not an archive")
    assert tradeoff("prepare", "digits", "--from", tmp_path / "broken.zip").status == 2
    assert store.datasets.get("digits") == before


@pytest.mark.slow
def test_plan_status_and_report_follow_the_store(tradeoff, store, tmp_path):
    sweep, out = small_sweep(tmp_path), tmp_path / "out"
    path = sweep.document.path
    run_steps(sweep, store, lambda step: step.labels["mixture"] == "untrained")
    steps = json.loads(tradeoff("plan", path, "--json").out)["steps"]
    assert [(s["kind"], s["done"]) for s in steps if s["kind"] != "features"] == [
        *[("pretrain", False), ("probe", False), ("untrained", True), ("probe", True)]
    ]
    assert "passes over each source" in tradeoff("plan", path).out
    partial = tradeoff("status", path, "--json")
    assert [step["state"] for step in json.loads(partial.out)] == ["waiting"] * 4 + ["done"] * 4
    assert partial.status == tradeoff("report", path, "--out", out).status == 1

    run_steps(sweep, store)
    (out / "mine.txt").write_text("keep me")
    assert tradeoff("status", path).status == tradeoff("report", path, "--out", out).status == 0
    assert set(pd.read_csv(out / "results.csv").mixture) == {"all", "untrained"}
    assert (out / "mine.txt").exists() and (out / "ladder.png").exists()


def test_audit_finds_planted_test_images_only_where_a_mixture_has_them(tradeoff, store, tmp_path):
    test = Beton(store.files.path(f"{store.datasets.get('digits').folder}/test.beton"))
    planted, reencoded = test.read(np.arange(10)), []
    for pixels in test.read(np.arange(20, 24)):
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        reencoded.append(np.array(Image.open(jpeg)))
    images = np.concatenate([photo_tiles(28, 50), planted, planted[:3], reencoded])
    np.savez(tmp_path / "leaky.npz", images=images)
    assert tradeoff("prepare", "leaky", "--from", tmp_path / "leaky.npz", "--size", 28).status == 0
    half = {"dataset": "leaky", "images": 30}
    path = write_sweep(tmp_path, mixtures={"clean": ["digits"], "leaky": ["leaky"], "half": [half]})
    found = {row["mixture"]: row for row in json.loads(tradeoff("audit", path, "--json").out)}
    assert (found["leaky"]["overlap"], found["leaky"]["near_copies"]) == (10, 4)
    assert found["clean"]["overlap"] == 0 < found["half"]["overlap"] < 10


@pytest.mark.slow
def test_planning_loads_neither_torch_nor_ray(tmp_path):
    script = (
        "import sys; sys.modules.update(torch=None, ray=None, ffcv=None, pandas=None);"
        "from tradeoff.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "plan", "cifar10-ladder"]
    assert "770,757" in subprocess.check_output(command, cwd=tmp_path, text=True)


@pytest.mark.slow
def test_an_ascii_locale_prints_escapes_and_names_the_folder_it_cannot_make(store, tmp_path):
    sweep = small_sweep(tmp_path, name="Zoë")
    run_steps(sweep, store)
    arguments = [sweep.document.path, "--store", store.location]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    def run(command, **more):
        return subprocess.run(
            [sys.executable, "-m", "tradeoff", command, *arguments],
            env=os.environ | ascii_only | more,
            capture_output=True,
            encoding="utf-8",
        )

    planned, refused = run("plan"), run("report")
    assert planned.returncode == 0 and r"Zo\xeb" in planned.stdout
    assert refused.returncode == 2 and "Set PYTHONUTF8=1" in refused.stderr
    assert "Zoë/index.html" in run("report", PYTHONUTF8="1").stdout
