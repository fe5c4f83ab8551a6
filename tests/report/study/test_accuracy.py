"""The tables of accuracy, universality and labels needed, against the truth that made them."""

import json
import math

import numpy as np
import pytest

from tests.report.simulated import SWEEP, evidence_of, records, simulate, sweep_and_store
from tradeoff.models.backbones import named
from tradeoff.models.card import CARD, WEIGHTS, Card
from tradeoff.report.results import collect
from tradeoff.specs import digest_of
from tradeoff.study.evidence.plots import classes, ladder
from tradeoff.study.probe.efficiency import needs_table
from tradeoff.study.probe.report import accuracy_table
from tradeoff.study.probe.universality import universality_table
from tradeoff.study.sections.outside import describe


def test_no_grid_axis_and_no_evaluation_is_averaged(tmp_path):
    def truth(run):
        return 0.3 + run["image_size"] / 200 + 0.1 * (run["method"] == "simsiam")

    grid = SWEEP["pretrain"] | {"method": ["moco_v2", "simsiam"], "image_size": [16, 32]}
    evidence = evidence_of(simulate(tmp_path, truth, spread=0, pretrain=grid, seeds=[0]))
    linear, knn = (
        {
            (r["pre-training"], r["mixture"]): r["1%"]
            for r in records(accuracy_table(evidence, name))
        }
        for name in ("linear", "knn")
    )
    assert linear["moco_v2, image_size=16", "own"] == "38.0 ± 0.0"
    assert linear["simsiam, image_size=32", "own"] == "56.0 ± 0.0"
    assert linear["simsiam, image_size=16", "untrained"] == "38.0 ± 0.0"
    assert linear["simsiam, image_size=32", "untrained"] == "46.0 ± 0.0"
    assert knn["simsiam, image_size=32", "own"] == "36.0 ± 0.0"


def test_cells_and_bars_show_the_deviation_of_all_seeds_and_label_draws(tmp_path):
    survey = simulate(tmp_path, spread=0.02)
    rows = collect(survey).query("task == 'target' and evaluation == 'linear' and num_labels == 90")
    means = 100 * rows[rows.mixture == "own"].balanced_accuracy
    evidence = evidence_of(survey)
    cell = records(accuracy_table(evidence, "linear"))[0]["1%"]
    assert cell == f"{means.mean():.1f} ± {means.std():.1f}"
    bar = ladder(evidence, evidence.panels).axes[0].containers[0].lines[2][0].get_segments()[0]
    assert bar[:, 1] == pytest.approx(means.mean() + np.array([-1, 1]) * means.std())


@pytest.mark.parametrize(
    ("patches", "chance"), [(0.6, "(chance is 10.0%)"), (0.15, "chance, 10.0%")]
)
def test_figures_show_the_best_reference_and_no_key_without_a_line(tmp_path, patches, chance):
    def truth(run):
        return {"untrained": 0.5, "patches": patches}.get(run["mixture"], 0.7)

    mixtures = {f"c{n}": {"dataset": "a", "classes": n, "images": 800} for n in (2, 5)}
    probe = {"target": "target", "label_fractions": 0.1, "baselines": "patches"}
    evidence = evidence_of(simulate(tmp_path, truth, 0, mixtures=mixtures, probe=probe, seeds=[0]))
    level = classes(evidence, evidence.panels).axes[0].lines[-1].get_ydata()[0]
    assert level == pytest.approx(100 * max(0.5, patches))
    assert ladder(evidence, evidence.panels).legends[0].texts[-1].get_text() == chance


def test_labels_per_class_are_budgets_too(tmp_path):
    probe = {"target": "target", "others": ["a"], "labels_per_class": [5, 1, 900]}
    survey = simulate(tmp_path, lambda run: run["num_labels"] / 10000, 0, probe=probe, seeds=[0])
    table = accuracy_table(evidence_of(survey), "linear")
    assert table.header == ["mixture", "1 a class", "5 a class", "900 a class", "universality"]
    assert table.rows[0] == ["own", "0.1 ± 0.0", "0.5 ± 0.0", "90.0", "90.0"]


def test_universality_needs_every_task_and_shows_the_unseen_apart(tmp_path):
    def finished(step):
        mixture, seed, task = (step.labels.get(name) for name in ("mixture", "seed", "task"))
        return task != "unseen" or mixture == "own" or (mixture == "plus-a" and seed == 0)

    def truth(run):
        return {"a": 0.9, "unseen": 0.5}.get(run["task"], 0.7) * run["label_fraction"]

    own, one, none, _ = records(
        universality_table(evidence_of(simulate(tmp_path, truth, 0, finished)))
    )
    assert (own["all other tasks"], own["in no mixture"]) == ("70.0 ± 0.0", "50.0 ± 0.0")
    assert one["all other tasks"] == "70.0 (n = 1)"
    assert (none["all other tasks"], none["a"]) == ("unfinished", "90.0 ± 0.0")


def test_known_curves_give_known_labels_and_ratios(tmp_path):
    cost = {"own": 1, "plus-a": 4, "plus-b": 0.05, "untrained": 1000}

    def truth(run):
        return 0.25 + 0.1 * math.log10(run["num_labels"] / cost[run["mixture"]])

    rows = records(needs_table(evidence_of(simulate(tmp_path, truth, spread=0))))
    assert {
        r["mixture"]: (r["labels"], r["ratio to own"]) for r in rows if r["accuracy"] == "50%"
    } == {
        "own": ("316", "1.00"),
        "plus-a": ("1,270", "4.00"),
        "plus-b": ("at most 90", "at most 0.28"),
        "untrained": ("not reached with 9,000", "over 28.44"),
    }


def test_an_outside_encoder_is_a_reference_with_one_run(tmp_path):
    (folder := tmp_path / "stock").mkdir()
    (folder / WEIGHTS).write_bytes(b"weights")
    (folder / CARD).write_text(json.dumps(Card(named("resnet18"), 32, 512, (), ()).to_json()))
    _, store = sweep_and_store(tmp_path)
    card = describe(folder)
    shelved = store.outside.folder(digest_of("stock"), digest_of(card))
    store.files.write_json(f"{shelved}/{CARD}", card)

    def truth(run):
        return {"stock": 0.99, "own": 0.8}.get(run["mixture"], 0.7)

    evidence = evidence_of(simulate(tmp_path, truth, spread=1e-5, encoders={"stock": "stock"}))
    assert accuracy_table(evidence, "linear").rows[-1][:2] == ["stock", "99.0 ± 0.0"]
