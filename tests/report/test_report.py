"""The whole report: of real steps, of an unfinished sweep, and of none."""

import csv
import html
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
import yaml

import tradeoff
from data_prep.prepare import prepare
from tests.report.simulated import simulate
from tests.steps_runner import run_steps
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.report.results import collect
from tradeoff.report.write import write_report
from tradeoff.store.store import Store
from tradeoff.workflow import report as publishing
from tradeoff.workflow.load import load_sweep

pytestmark = pytest.mark.slow

LABEL = "=$x_$<script>document.title='ran'</script>"
REAL = {
    "mixtures": {f"c{n}": [{"dataset": "digits", "classes": n}] for n in (3, 10)},
    "pretrain": {
        "method": {"name": "moco_v2", "label": LABEL, "queue_size": 64},
        "backbone": "resnet_tiny",
        "steps": 4,
        "batch_size": 16,
        "image_size": 16,
    },
    "seeds": [0, 1],
    "probe": {"target": "digits", "labels_per_class": [1, 2], "label_draws": 2},
    "finetune": {"contrastive_weight": [0, 0.1], "epochs": 1},
}
REPORTER = """
import sys
from pathlib import Path
from tradeoff.report.write import write_report
from tradeoff.store.store import Store
from tradeoff.workflow.load import load_sweep
from tradeoff.engine.survey import Survey
summary = write_report(Survey.take(load_sweep("real.yaml"), Store("store")), Path("out"))
heavy = {"torch", "ray", "ffcv", "matplotlib.pyplot"} & sys.modules.keys()
print(summary.figure, sorted(heavy))
"""
CHROMIUM = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)
INSPECT = """<script>addEventListener("load", () => {
  const root = document.documentElement, images = [...document.images];
  const drawn = images.filter(image => image.naturalWidth > 0).length;
  const fits = root.scrollWidth <= root.clientWidth;
  document.body.textContent = `${document.title}: ${drawn} of ${images.length}, fits ${fits}`;
})</script>"""


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A report on real steps, written by a process of its own under a hostile matplotlibrc."""
    folder = tmp_path_factory.mktemp("real")
    (folder / "real.yaml").write_text(yaml.safe_dump(REAL, sort_keys=False))
    (folder / "matplotlibrc").write_text("text.usetex: True\n")
    for name in ("digits", "out"):
        (folder / name).mkdir()
    store = Store(folder / "store").create()
    manifest = prepare("digits", folder / "digits", downloads=folder / "downloads")
    store.datasets.publish(folder / "digits", manifest)
    survey = run_steps(load_sweep(folder / "real.yaml"), store)
    before = listing(folder / "store")
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", REPORTER]
    printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    return survey, folder / "out", printed, before


def test_it_needs_no_torch_and_only_reads_the_store(real):
    _, out, printed, before = real
    assert printed == "classes.png []\n"
    assert listing(out.parent / "store") == before


def test_results_csv_holds_the_exact_rows(real):
    survey, out, *_ = real
    written, rows = pd.DataFrame(read(out / "results.csv")), collect(survey)
    assert list(written) == list(rows) and written.accuracy.map(float).equals(rows.accuracy)
    assert set(written.method) == {f"'{LABEL}", "none"}


def test_the_tables_agree_with_the_rows(real):
    survey, out, *_ = real
    rows = collect(survey).query("mixture == 'c10' and num_labels == 10")
    probed = rows[rows.evaluation == "linear"]
    assert read(out / "accuracy-linear.csv")[1]["1 a class"].startswith(
        f"{100 * probed.balanced_accuracy.mean():.1f} ±"
    )
    side = read(out / "finetune.csv")[1]
    for column, chosen in {
        "probing": rows.query("evaluation == 'tuned' and label_draw == 0"),
        "fine-tuning": rows[rows.contrastive_weight == 0],
        "regularised fine-tuning (weight 0.1)": rows[rows.contrastive_weight == 0.1],
    }.items():
        assert side[column].startswith(f"{100 * chosen.balanced_accuracy.mean():.1f} ±")


def test_the_page_is_self_contained_and_links_every_file(real):
    survey, out, *_ = real
    page = (out / "index.html").read_text(encoding="utf-8")
    links = set(re.findall(r'(?:href|src)="(?!data:|#)([^"]*)"', page))
    assert links == {path.name for path in out.iterdir()} - {"index.html"}
    figures = {"classes", "ladder", "labels", "finetune", "cka", "training"}
    figures |= {"confusion", "mistakes", "reliability"}
    assert {p.stem for p in out.glob("*.png")} == {p.stem for p in out.glob("*.pdf")} == figures
    assert "<script" not in page and LABEL in html.unescape(page)
    assert survey.pins.datasets["digits"].manifest.splits["train"].digest in page
    assert "partial" not in page.lower() and "torchvision" in page


def test_chromium_draws_every_figure_and_runs_no_name(real, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not installed")
    page, profile = tmp_path / "alone.html", tmp_path / "profile"
    page.write_bytes((real[1] / "index.html").read_bytes() + INSPECT.encode())
    profile.mkdir()
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [browser, *CHROMIUM, *as_root, f"--user-data-dir={profile}", "--dump-dom"]
    shown = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, timeout=300)
    assert "<body>real: 9 of 9, fits true</body>" in shown.stdout, shown.stderr


def test_an_unfinished_sweep_is_marked_partial_and_gives_its_reasons(tmp_path):
    def finished(step):
        return step.labels["mixture"] == "own" and step.labels.get("task") in (None, "target")

    def warn(step, made):
        made["ran"]["warnings"] = ["Compiling failed."] if step.kind == "pretrain" else []

    survey = simulate(tmp_path, only=finished, change=warn, seeds=[0], finetune={})
    failed = next(step for step in survey.graph.steps if step.labels["mixture"] == "plus-a")
    survey.store.failures.record(failed.key, "<b>The loss is NaN</b>", "")
    (out := tmp_path / "out").mkdir()
    settings = dict(matplotlib.rcParams)
    summary = write_report(survey, out)
    assert dict(matplotlib.rcParams) == settings
    assert summary.lines[0].startswith(
        "Partial report: 9 of 43 steps are done (1 failed, 10 blocked"
    )
    assert "This leaves out 3 that are unfinished." in summary.lines[1]
    page = (out / "index.html").read_text(encoding="utf-8")
    assert "simulated (partial)" in page and "&lt;b&gt;The loss is NaN" in page
    assert "A note on &lt;target&gt;." in page
    assert [row["state"] for row in read(out / "unfinished.csv")][:2] == ["failed", "blocked"]
    assert read(out / "run-warnings.csv")[0]["warning"] == "Compiling failed."
    total = read(out / "device-hours.csv")[-1]
    assert (total["hours"], total["GPU hours"], total["CPU hours"]) == ("4.500", "2.250", "9.000")


def test_a_finished_report_is_drawn_again_only_if_it_would_differ(store, tmp_path, monkeypatch):
    probe = {"target": "digits", "baselines": ["pixels"], "labels_per_class": 2, "label_draws": 1}
    survey, page = run_steps(load_sweep({"probe": probe}), store), tmp_path / "out/index.html"

    def drawn_by(run):
        before = page.exists() and page.stat().st_mtime_ns
        report = publishing.publish_unless_current(survey, run, str(page.parent), False)
        summaries.append(report.summary)
        return page.stat().st_mtime_ns != before

    summaries = []
    assert drawn_by("first") and not drawn_by("first") and summaries[0] == summaries[1]
    (page.parent / "results.csv").unlink()
    assert drawn_by("first") and drawn_by("second")
    survey.sweep.document.tree["probe"]["metric"] = "accuracy"
    assert drawn_by("second")
    survey.sweep.document.overrides.append("probe.metric=accuracy")  # The export command has it.
    assert drawn_by("second")
    monkeypatch.setattr(publishing, "PACKAGE", publishing.PACKAGE / "report")  # As in an upgrade.
    assert drawn_by("second")
    page.write_text("edited")
    with pytest.raises(InputError, match="edited since"):
        drawn_by("second")


def test_a_sweep_that_never_ran_has_a_report_and_makes_no_store(tmp_path):
    summary = write_report(Survey.take(load_sweep("quickstart"), Store(tmp_path / "no")), tmp_path)
    assert summary.figure is None and summary.lines[0].startswith("Partial report: 0 of")
    assert "accuracy" in pd.read_csv(tmp_path / "results.csv").columns
    assert "not in the store yet" in (tmp_path / "index.html").read_text(encoding="utf-8")
    assert not (tmp_path / "no").exists()


def test_the_settings_table_names_fields_as_the_sweep_file_does(real):
    _, out, *_ = real
    rows = read(out / "settings.csv")
    shown = {row["setting"]: row["value"] for row in rows}
    assert (shown["pretrain.steps"], shown["pretrain.method.queue_size"]) == ("4", "64")
    assert float(shown["pretrain.learning_rate"]) == pytest.approx(0.06 * 16 / 512)
    assert float(shown["pretrain.warmup"]) == 0
    assert (shown["finetune.contrastive_weight"], shown["finetune.epochs"]) == ("0.0 | 0.1", "1")
    assert sum(row["setting"].endswith("queue_size") for row in rows) == 1


def test_a_command_that_lacks_the_overrides_of_the_last_run_names_them(store, tmp_path):
    tree = {"probe": {"target": "digits", "baselines": ["pixels"], "labels_per_class": 1}}
    shorter = load_sweep(tree, ["probe.label_draws=1"])
    run_steps(shorter, store)
    tradeoff.run(shorter, store.location)
    page = store.files.read("reports/sweep/index.html")
    assert b"--set probe.label_draws=1 --out model</code>" in page
    with pytest.warns(UserWarning, match="last ran with `--set probe.label_draws=1`"):
        assert tradeoff.results(tree, store.location).empty
    with pytest.raises(InputError, match="last ran with"):
        tradeoff.export(tree, tmp_path / "model", store.location)
    with pytest.raises(tradeoff.UnfinishedError, match="is kept as it is"):
        publishing.publish_report(Survey.take(load_sweep(tree), store))
    assert store.files.read("reports/sweep/index.html") == page
