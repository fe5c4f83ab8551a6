"""The docs' code runs, and the reference is complete."""

import gzip
import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import tradeoff
from data_prep.known.download import DEBIAN_FASHION_MNIST
from tests.steps_runner import run_steps
from tools import python_reference
from tradeoff.cli.main import app
from tradeoff.data.augment import Augment
from tradeoff.data.order import Source
from tradeoff.engine.sweep import COMMON_KEYS, Pins, Request, Runtime
from tradeoff.models.methods import METHODS
from tradeoff.observer import Observer
from tradeoff.store.store import Store
from tradeoff.study.sections.finetune import Finetune
from tradeoff.study.sections.probe import Probe
from tradeoff.study.sections.setups import RecipeFields
from tradeoff.study.sections.sweep import Outside, Sections
from tradeoff.workflow.load import shipped
from tradeoff.workflow.prepare import prepare

ROOT = Path(__file__).parents[1]
FASHION = next(filter(Path.exists, DEBIAN_FASHION_MNIST), None)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_every_field_is_in_the_reference():
    sweeps, methods = ((ROOT / "docs" / page).read_text() for page in ("sweeps.md", "methods.md"))
    sections = Source, RecipeFields, Augment, Probe, Finetune, Outside, Request, Runtime
    names = [
        *COMMON_KEYS,
        *Sections.keys,
        *(f.name for s in sections for f in fields(s)),
    ]
    assert [name for name in names if f"`{name}`" not in sweeps] == []
    for name, settings in METHODS.items():
        row = next(line for line in methods.splitlines() if line.startswith(f"| `{name}` "))
        assert [f.name for f in fields(settings) if f"`{f.name}`" not in row] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_python_page_is_the_docstrings_and_names_every_argument():
    page = (ROOT / "docs/python.md").read_text()
    assert page == python_reference.page()
    for section in page.split("\n## `")[1:]:
        function = getattr(tradeoff, section.partition("`")[0])
        assert re.findall(r"\n- `(\w+)`", section) == list(inspect.signature(function).parameters)


@pytest.mark.slow
def test_the_python_pages_examples_run_in_order(tmp_path):
    code = ["import tradeoff", *blocks("docs/python.md", "python")]
    code.append("assert len(answers) == 100 and len(features) == 4 and checked['low'] > 0.6")
    subprocess.run([sys.executable, "-c", "\n".join(code)], cwd=tmp_path, check=True)


def test_the_example_sweep_plans(tmp_path):
    (tmp_path / "example.yaml").write_text(blocks("docs/sweeps.md", "yaml")[0])
    steps = tradeoff.load_sweep(tmp_path / "example.yaml").expand(Pins()).steps
    assert sum(step.kind == "pretrain" for step in steps) == 18


@pytest.mark.slow
@pytest.mark.skipif(not FASHION, reason="needs Debian's dataset-fashion-mnist")
def test_the_readme_and_the_reports_page_run(store, tmp_path):
    """On a cut-down quickstart: a file called `quickstart` takes the place of the shipped one."""
    for path in FASHION.glob("*.gz"):
        data, (header, size) = gzip.decompress(path.read_bytes()), (8, 1)
        if "images" in path.name:
            header, size = 16, 784
        (tmp_path / path.stem).write_bytes(
            data[:4] + (600).to_bytes(4) + data[8 : header + 600 * size]
        )
    prepare("fashion-mnist", store, Observer(), tmp_path)
    text = shipped()["quickstart"].read_text()
    for full, cut in (
        ("steps: 300", "steps: 3\n  batch_size: 8"),
        ("draws: 10", "draws: 2"),
        ("[0, 1, 2]", "[0, 1]"),
    ):
        assert full in text
        text = text.replace(full, cut)
    (tmp_path / "quickstart").write_text(text)
    Path(store.location).rename(tmp_path / "tradeoff-store")
    code = [*blocks("docs/report.md", "python"), *blocks("README.md", "python")]
    code.append("assert features.shape == (4, 192) and len(chosen) == 2")
    subprocess.run([sys.executable, "-c", "\n".join(code)], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_a_users_own_method_runs_on_workers_that_cannot_import_it(store, tmp_path):
    study = tmp_path / "study"
    study.mkdir()
    (study / "mine.py").write_text(blocks("docs/extending.md", "python")[0])
    (study / "mine.yaml").write_text(blocks("docs/extending.md", "yaml")[0])
    options = ["--store", store.location, "--out", "out", "--set", "finetune={epochs: 1}"]
    options += ["--set", "pretrain.steps=5", "--set", "probe.baselines=[]"]
    command = [sys.executable, "-m", "tradeoff", "run", "study/mine.yaml", *options]
    subprocess.run(command, cwd=tmp_path, check=True)
    rows = pd.read_csv(tmp_path / "out/results.csv")
    assert set(rows.method) == {"align(sharpness=1)", "align(sharpness=2)", "none"}
    assert set(rows.evaluation) == {"tuned", "linear", "knn", "finetune"}

    with pytest.raises(tradeoff.InputError, match="never imported"):
        tradeoff.load_encoder(rows.encoder[0], store.location)
    own = {}
    exec((study / "mine.py").read_text(), own)
    encoder = tradeoff.load_encoder(rows.encoder[0], store.location, backbone=own["small_convnet"])
    assert encoder.num_features == 64


RUN_THE_EXTENDED = """
import runpy
from pathlib import Path

import tradeoff
from tests.steps_runner import run_steps
from tradeoff.store.store import Store
from tradeoff.deploy.export import export

survey = run_steps(tradeoff.load_sweep("sweep.yaml"), Store("store"))
[trained] = (m for m in survey.markers.values() if m.kind == "pretrain")
recipe = trained.settings["recipe"]
assert (recipe["optimizer"]["name"], recipe["augment"]["invert"]) == ("signum", 0.2)
shares = [m.metrics["activity"] for m in survey.markers.values() if m.kind == "activity"]
assert len(set(shares)) == 2 and 0 < min(shares) < max(shares) < 1
export(survey.store, trained.key, Path("out"))
assert runpy.run_path("out/load_encoder.py")["load_encoder"]()[0].out_channels == 32
"""


def test_the_four_additions_to_the_package_work(store, tmp_path):
    shutil.copytree(ROOT / "tradeoff", tmp_path / "tradeoff")
    touched = set()
    for block in blocks("docs/extending.md", "python")[1:]:
        name, line, code = re.match(r"# (\S+), [^:\n]*:? ?(.*)\n((?s:.*))", block).groups()
        touched.add(path := tmp_path / name)
        path.parent.mkdir(exist_ok=True)
        text = path.read_text() if path.exists() else ""
        assert not line or text.count(f"{line}\n") == 1
        path.write_text(text.replace(f"{line}\n", f"{line}\n{code}") if line else text + code)
    (tmp_path / "sweep.yaml").write_text(blocks("docs/extending.md", "yaml")[-1])
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run(
        [sys.executable, "-c", RUN_THE_EXTENDED], cwd=tmp_path, env=variables, check=True
    )
    assert len(touched) == 1 + 1 + 1 + 3


@pytest.mark.slow
def test_the_tutorial_leads_from_a_folder_to_predictions(real_data, tmp_path):
    """On a few of the images, with two updates. What a laptop does runs without FFCV."""
    (tmp_path / "photos").mkdir()
    with tarfile.open(real_data / "eurosat-sample.tar.xz") as archive:
        files = [member for member in archive if re.search("/train/.*jpg", member.name)][::5]
        truth = {f"{n:03}.jpg": member.name.split("/")[-2] for n, member in enumerate(files)}
        for name, member in zip(truth, files, strict=True):
            (tmp_path / "photos" / name).write_bytes(archive.extractfile(member).read())
    (tmp_path / "laptop").mkdir()
    (tmp_path / "laptop/ffcv.py").write_text("raise ImportError")
    laptop, sweep = os.environ | {"PYTHONPATH": f"laptop:{ROOT}"}, tmp_path / "photos.yaml"
    for line in "".join(blocks("docs/tutorial.md", "sh")).splitlines():
        variables = laptop if line.split()[1] in ("predict", "plan") else None
        command = [sys.executable, "-m", *shlex.split(line)]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
        assert "No measured rate" not in done.stdout
        if line.startswith("tradeoff suggest"):
            asked = pd.read_csv(tmp_path / "to-label.csv")
            asked.assign(label=asked.path[:80].map(truth)).to_csv(
                tmp_path / "to-label.csv", index=False
            )
        if line.startswith("tradeoff plan"):
            text = re.sub(r"steps: \d+", "steps: 2", sweep.read_text()).replace("[0, 1, 2]", "[0]")
            sweep.write_text(re.sub(r"image_size: \d+}", "image_size: 56}", text))

    command = [sys.executable, "-m", "tradeoff", "report", "photos.yaml", "--out", "again"]
    subprocess.run(command, cwd=tmp_path, env=laptop, check=True)
    decision = json.loads((tmp_path / "again/decision.json").read_text())[-1]
    card = json.loads((tmp_path / "model/encoder.json").read_text())
    assert card["classifier"]["evaluation"] == decision["evaluation"]
    assert card["classifier"]["num_labels"] == 80
    predicted = pd.read_csv(tmp_path / "predictions.csv").set_index("path").label.sort_index()
    right = predicted == [truth[Path(path).name] for path in predicted.index]
    unseen = right.drop("photos/" + asked.path[:80]).mean()
    assert unseen > 0.5 and unseen == pytest.approx(card["classifier"]["accuracy"], abs=0.15)
    code = blocks("docs/tutorial.md", "python")[0] + f"assert labels == {predicted[:20].tolist()}"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_the_leaves_page_runs_as_typed(real_data, tmp_path, monkeypatch):
    """On 120 of the leaves. Only the sweep differs: it has one baseline, and needs no Ray."""
    with tarfile.open(real_data / "coffee-leaves.tar.gz") as archive:
        table = pd.read_csv(archive.extractfile("coffee-leaves/labels.csv"))[::12]
        photos = {Path(m.name).stem: archive.extractfile(m).read() for m in archive if m.isfile()}
    parts = {"coffee-leaves": table[:120], "new-leaves": table[120:], "next-season": table[120:]}
    for folder, rows in parts.items():
        (tmp_path / folder).mkdir()
        for name in rows.id:
            (tmp_path / folder / f"{name}.jpg").write_bytes(photos[str(name)])
        if folder != "new-leaves":
            rows.to_csv(tmp_path / folder / "labels.csv", index=False)
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks("docs/leaves.md", "bash")).splitlines():
        _, command, *arguments = shlex.split(line)
        if command == "new":
            probe = {"target": arguments[0], "labels_per_class": "all", "baselines": "pixels"}
            Path(f"{arguments[0]}.yaml").write_text(json.dumps({"probe": probe}))
        elif command == "run":
            run_steps(tradeoff.load_sweep(arguments[0]), Store(None))
        else:
            done = CliRunner().invoke(app, [command, *arguments], catch_exceptions=False)
            assert done.exit_code == 0, done.output
    assert "R²" in done.output and f"{len(table) - 120} " in done.output
    assert list(pd.read_csv("diseases.csv")) == ["path", "label", *table.columns[2:6]]
