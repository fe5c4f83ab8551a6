import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import tradeoff
from data_prep.manifest import MANIFEST, Manifest
from data_prep.output.beton import write_split
from tests.steps_runner import run_steps
from tests.sweep_files import small_sweep
from tests.training.small import photo_tiles
from tradeoff.data.beton import Beton
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError, StoreError
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.store.cache import Cache
from tradeoff.workflow.prepare import prepare
from tradeoff.workflow.run import audit_sweep

pytestmark = pytest.mark.slow


def stored(survey, kind, name):
    markers = [marker for marker in survey.markers.values() if marker.kind == kind]
    return [Cache(survey.store.files).fetch(m.folder, m.files[name], "") for m in markers]


def test_results_have_a_row_for_each_encoder_evaluation_budget_and_draw(store, tmp_path):
    probe = {"label_fractions": [0.05, 1], "evaluations": ["linear", "linear_paper", "knn"]}
    sweep = small_sweep(tmp_path, pretrain={"steps": [2, 3]}, probe=probe)
    survey, rows = run_steps(sweep, store), tradeoff.results(sweep, store.location)
    assert len(rows) == 3 * 3 * (2 + 1)
    assert not rows.duplicated(["encoder", "evaluation", "label_fraction", "label_draw"]).any()
    assert set(rows.num_labels) == {65, 1295} and set(rows.num_test) == {359}
    assert rows.groupby("mixture").steps.max().dropna().to_dict() == {"all": 3}
    assert rows.query("evaluation == 'linear' and label_fraction == 1").accuracy.min() > 0.8

    dataset = store.datasets.get("digits")
    truth = Beton(store.files.path(f"{dataset.folder}/test.beton")).labels
    kept = [
        load_file(path)["predictions"]
        for path in stored(survey, "probe", "predictions.safetensors")
    ]
    assert (np.concatenate(kept)[:, :359] == truth).mean(axis=1).tolist() == rows.accuracy.tolist()


def test_test_labels_steer_nothing(store, tmp_path):
    images, labels, predictions = photo_tiles(8, 300), np.arange(300) % 3, []
    for test_labels in (labels[200:], labels[200:][::-1] % 2 * 2):
        arrays = {"x_train": images[:200], "y_train": labels[:200], "x_test": images[200:]}
        np.savez(tmp_path / "own.npz", **arrays, y_test=test_labels)
        prepare("own", store, Observer(), tmp_path / "own.npz", 8)
        sweep = small_sweep(tmp_path, probe={"target": "own", "label_fractions": [0.5]})
        paths = stored(run_steps(sweep, store), "probe", "predictions.safetensors")
        predictions.append((paths[0], load_file(paths[0])["predictions"]))
    assert predictions[0][0] != predictions[1][0]
    assert np.array_equal(predictions[0][1], predictions[1][1])


def test_a_subset_is_a_compact_beton_and_shortage_follows_if_short(store, tmp_path):
    source = {"dataset": "digits", "classes": 2, "images": 400}
    with pytest.raises(InputError, match=r"400 images, but the 2 classes .* hold 2\d\d\."):
        Survey.take(small_sweep(tmp_path, mixtures={"m": [source]}), store)
    mixtures = {rule: [source | {"if_short": rule}] for rule in ("all", "repeat")}
    survey = run_steps(small_sweep(tmp_path, mixtures=mixtures), store)
    (path,) = stored(survey, "subset", "train.beton")
    whole = Beton(store.files.path(f"{store.datasets.get('digits').folder}/train.beton"))
    subset = Beton(path)
    rows = np.flatnonzero(np.isin(whole.labels, subset.labels))
    assert len(set(subset.labels)) == 2
    assert np.array_equal(subset.read(np.arange(len(subset))), whole.read(rows))
    sizes = collect(survey).groupby("mixture")[["mixture_images", "distinct_images"]].max()
    assert sizes.loc[["all", "repeat"]].values.tolist() == [[len(rows)] * 2, [400, len(rows)]]


@pytest.mark.parametrize("size", [64, 96])
def test_larger_images_train(store, tmp_path, size):
    np.savez(tmp_path / "own.npz", images=photo_tiles(size, 40), labels=np.arange(40) % 2)
    prepare("own", store, Observer(), tmp_path / "own.npz", size)
    sweep = small_sweep(
        tmp_path,
        mixtures={"m": ["own", {"dataset": "digits", "fraction": 0.01}]},
        pretrain={"image_size": size, "steps": 2},
        probe={"target": "own", "label_fractions": [1]},
    )
    rows = collect(run_steps(sweep, store)).query("mixture == 'm'")
    assert set(rows.mixture_images) == {32 + 14}
    assert tradeoff.load_encoder(rows.encoder.iloc[0], store.location).image_size == size


def test_a_collapsed_encoder_is_flagged(store, tmp_path):
    pretrain = {"steps": 30, "learning_rate": 0.1, "weight_decay": [0, 5], "momentum": 0}
    rows = collect(
        run_steps(small_sweep(tmp_path, pretrain=pretrain | {"method": "simsiam"}), store)
    )
    assert rows.groupby("weight_decay").collapsed.all().to_dict() == {0: False, 5: True}
    assert not rows.query("mixture == 'untrained'").collapsed.any()


def test_a_collapse_that_the_heads_batch_norm_hides_is_flagged(store, tmp_path):
    (tmp_path / "flat.py").write_text(
        "from torch import nn\n"
        "class Flat(nn.Linear):\n"
        "    def __init__(self): super().__init__(192, 8)\n"
        "    def forward(self, x): return 100 + super().forward(x.flatten(1)).tanh()\n"
    )
    sweep = small_sweep(tmp_path, pretrain={"method": "simsiam", "backbone": "flat:Flat"})
    (marker,) = run_steps(sweep, store, lambda step: step.kind == "pretrain").markers.values()
    assert store.markers.history(marker)[-1]["spread"] > 0.5
    assert marker.info["columns"]["collapsed"]


def test_adding_finetune_repeats_nothing_and_uses_the_probes_labels(store, tmp_path):
    gentle = {
        "method": {"name": "moco_v2", "queue_size": 16, "bn_groups": 1},
        "augment": {"crop_area": [0.9, 1], "flip": 0},
    }
    before = run_steps(small_sweep(tmp_path, pretrain=gentle), store).markers
    finetune = {"contrastive_weight": [0, 0.1], "epochs": 25, "learning_rate": 0.02}
    sweep = small_sweep(tmp_path, pretrain=gentle, finetune=finetune)
    missing = [
        state.step.kind for state in Survey.take(sweep, store).states() if state.name != "done"
    ]
    assert missing == ["finetune"] * 2
    after = run_steps(sweep, store)
    assert before.items() <= after.markers.items()
    rows = collect(after).query("evaluation == 'finetune'")
    assert rows.contrastive_weight.tolist() == [0, 0.1] and set(rows.num_labels) == {65}
    assert rows.accuracy.min() > 0.5
    # Two different networks can get the same number of images right, so compare their answers.
    plain, regularised = map(load_file, stored(after, "finetune", "predictions.safetensors"))
    assert (plain["predictions"] != regularised["predictions"]).any()


def test_fine_tuning_on_few_labels_keeps_batch_norm_groups_large(store, tmp_path, monkeypatch):
    pretrain = {"method": {"name": "moco_v2", "queue_size": 16, "bn_groups": 4}, "batch_size": 32}
    finetune = {"labels_per_class": [1, 2, 4], "contrastive_weight": [0, 0.1], "epochs": 1}
    sweep = small_sweep(tmp_path, pretrain=pretrain, finetune=finetune)
    run_steps(sweep, store, lambda step: step.kind == "pretrain")
    sizes, batch_norm = set(), torch.nn.functional.batch_norm

    def watched(x, mean, variance, weight, bias, training, *rest):
        sizes.update([len(x)] if training else [])
        return batch_norm(x, mean, variance, weight, bias, training, *rest)

    monkeypatch.setattr(torch.nn.functional, "batch_norm", watched)
    run_steps(sweep, store, lambda step: step.kind == "finetune")
    assert sizes == {10}  # One group of 10 images, two of 20 and four of 40.


def test_fine_tuning_that_predicts_one_class_is_collapsed(store, tmp_path):
    finetune = {"epochs": 10, "learning_rate": 0.5, "momentum": 0, "weight_decay": [0, 2]}
    pretrain = {"method": {"name": "simclr"}}
    rows = collect(run_steps(small_sweep(tmp_path, pretrain=pretrain, finetune=finetune), store))
    assert rows.query("evaluation == 'finetune'").collapsed.tolist() == [False, True]


def test_a_flipped_bit_in_a_beton_stops_the_step(store, tmp_path):
    path = tmp_path / "store" / store.datasets.get("digits").folder / "train.beton"
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(StoreError, match="tradeoff prepare digits"):
        run_steps(small_sweep(tmp_path), store)
    prepare("digits", store, Observer())
    assert run_steps(small_sweep(tmp_path), store).finished


def test_a_method_and_a_backbone_may_come_from_two_modules_of_one_package(store, tmp_path):
    (package := tmp_path / "two_parts").mkdir()
    (package / "__init__.py").touch()
    (package / "nets.py").write_text(
        "from torch import nn\ndef net(): return nn.Sequential(nn.Flatten(), nn.Linear(192, 8))"
    )
    (package / "ways.py").write_text(
        "import tradeoff\n"
        "class Near(tradeoff.Method):\n"
        "    def loss(self, views):\n"
        "        a, b = map(self.backbone, views)\n"
        "        return tradeoff.Output((a - b).square().mean(), a, a)\n"
    )
    pretrain = {"method": "two_parts.ways:Near", "backbone": "two_parts.nets:net"}
    assert run_steps(small_sweep(tmp_path, pretrain=pretrain), store).finished


def publish(store, folder, name, **splits):
    """A data set from (images, labels, groups) for each split."""
    (folder := folder / name).mkdir()
    written = {
        split: write_split(folder / f"{split}.beton", images, labels, 2, groups)
        for split, (images, labels, groups) in splits.items()
    }
    manifest = Manifest(name, 8, ("a", "b"), written)
    (folder / MANIFEST).write_text(json.dumps(manifest.to_json()))
    store.datasets.publish(folder, manifest)


def test_the_planner_counts_the_labels_that_whole_groups_leave(store, tmp_path):
    images, labels = photo_tiles(8, 100), np.arange(100) % 2
    groups = np.where(np.arange(100) < 80, np.arange(100) // 20 * 2 + labels, np.arange(100))
    publish(store, tmp_path, "tracks", train=(images, labels, groups), test=(images, labels, None))
    probe = {"target": "tracks", "label_fractions": [1], "validation": 0.3}
    survey = run_steps(small_sweep(tmp_path, probe=probe), store)
    planned = sum(survey.graph.tasks[0].counts)
    assert set(collect(survey).num_labels) == {planned} and planned != 70


def test_unlabeled_images_are_pre_trained_on_and_audited_but_never_probed(store, tmp_path):
    images, labels = photo_tiles(8, 100), np.arange(20) % 2
    splits = {"train": (images[:20], labels, None), "test": (images[20:40], labels, None)}
    publish(store, tmp_path, "few", **splits, unlabeled=(images[37:], np.full(63, -1), None))
    mixtures = {"all": "few", "some": {"dataset": "few", "images": 50}}
    mixtures |= {
        "half": {"dataset": "few", "fraction": 0.6},
        "both": {"dataset": "few", "classes": 2},
    }
    sweep = small_sweep(tmp_path, mixtures=mixtures, probe={"target": "few", "label_fractions": 1})
    rows = collect(run_steps(sweep, store))
    sizes = rows.groupby("mixture").mixture_images.max().dropna().to_dict()
    assert sizes == {"all": 83, "some": 50, "half": 50, "both": 20} and set(rows.num_labels) == {18}
    leaks = {leak.mixture: leak.overlap for leak in audit_sweep(sweep, store, Observer())}
    assert leaks["all"] >= leaks["both"] + 3


def test_reading_a_beton_pins_no_memory(store, monkeypatch):
    """Pinning opens a CUDA context wherever there is a GPU."""
    pinned = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: pinned.append(1) or tensor)
    beton = Beton(store.files.path(f"{store.datasets.get('digits').folder}/test.beton"))
    assert beton.read(np.arange(5)).any() and not pinned
