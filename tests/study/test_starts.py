"""Runs that start from a fitted stem or from given weights, on real images."""

import runpy

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import tradeoff
from tests.steps_runner import interrupted_at, run_steps
from tests.sweep_files import SMALL
from tests.training.small import photo_tiles
from tradeoff.deploy.export import export
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.training.loop import Trainer
from tradeoff.workflow.inputs import gather
from tradeoff.workflow.prepare import prepare
from tradeoff.workflow.report import publish_report

pytestmark = pytest.mark.slow

RESNET, VIT = "timm/resnet18.a1_in1k", "timm/vit_small_patch14_dinov2.lvd142m"
FAST = {"recipe": "fast", "steps": 2, "image_size": 16}


@pytest.fixture
def run(store, tmp_path):
    images = photo_tiles(32, 100)
    np.savez(tmp_path / "tiles.npz", images=images, labels=images.mean((1, 2, 3)) // 128)
    prepare("tiles", store, Observer(), tmp_path / "tiles.npz", 32)

    def run(pretrain, only=lambda step: True, **sections):
        sweep = tradeoff.load_sweep(SMALL | {"pretrain": pretrain} | sections)
        gather(sweep, store, Observer())
        return run_steps(sweep, store, only)

    return run


def trained(survey, kind="pretrain", name="encoder.safetensors"):
    markers = [survey.marker(step) for step in survey.graph.steps if step.kind == kind]
    return [load_file(survey.store.files.path(f"{m.folder}/{name}")) for m in markers]


def exported_features_agree(store, key, folder, size):
    export(store, key, folder)
    loader, ours = (
        runpy.run_path(str(folder / "load_encoder.py")),
        tradeoff.load_encoder(key, store.location),
    )
    images = torch.from_numpy(photo_tiles(40, 3))
    with torch.no_grad():
        found, expected = (
            loader["load_encoder"]()(loader["preprocess"](images)),
            ours(ours.preprocess(images)),
        )
    torch.testing.assert_close(found, expected)
    assert ours.image_size == size


def test_fast_learns_on_grey_digits_with_only_steps_given_and_exports(run, store, tmp_path):
    rows = collect(run({"recipe": "fast", "steps": 40, "augment": {"flip": 0}}))
    means = rows.query("evaluation == 'knn'").groupby("mixture").accuracy.mean()
    assert means["all"] > means["untrained"] + 0.03 and not rows.collapsed.any()
    exported_features_agree(store, rows.encoder[0], tmp_path / "out", 32)


def test_the_stem_is_fitted_to_the_mixture_and_not_to_the_target(run):
    def stem(source, target):
        probe = {"target": target, "labels_per_class": 2}
        survey = run(
            FAST, lambda step: step.kind == "pretrain", mixtures={"m": source}, probe=probe
        )
        return trained(survey)[0]["stem.0.weight"]

    assert torch.equal(stem("digits", "digits"), stem("digits", "tiles"))
    assert not torch.equal(stem("digits", "tiles"), stem("tiles", "tiles"))


def test_views_are_cut_from_the_stored_pixels_when_asked(run, monkeypatch):
    sizes, advance = [], Trainer.advance
    monkeypatch.setattr(Trainer, "advance", lambda *a: sizes.append(a[1].shape[1]) or advance(*a))
    pretrain = FAST | {"steps": 1, "crop_from": ["resized", "stored"]}
    run(pretrain, lambda step: step.kind == "pretrain", mixtures={"m": "tiles"})
    assert sizes == [16, 32]


def test_an_export_is_continued_with_its_own_backbone_size_and_stem(run, store, tmp_path):
    first = run(FAST | {"backbone": {"name": "convnet", "width": 0.5}})
    export(store, collect(first).encoder[0], tmp_path / "first")
    again = {"init": str(tmp_path / "first"), "recipe": "fast", "steps": 2}
    second = run(again, mixtures={"m": "tiles"})
    rows, (before,), (after,) = collect(second), trained(first), trained(second)
    assert set(rows.backbone) == {"convnet(width=0.5)"} and set(rows.mixture) == {"m", "initial"}
    scores = rows.query("mixture == 'initial'").accuracy.tolist()
    assert scores == collect(first).query("mixture == 'all'").accuracy.tolist()
    assert torch.equal(before["stem.0.weight"], after["stem.0.weight"])
    assert not torch.equal(before["block1.0.weight"], after["block1.0.weight"])


def test_public_weights_are_continued_fine_tuned_and_reported(run, store):
    pretrain = {"recipe": "adapt", "init": RESNET, "steps": 2, "image_size": 32, "batch_size": 8}
    probe = {"target": "tiles", "labels_per_class": 4, "label_draws": 1}
    survey = run(
        [pretrain, FAST],
        mixtures={"m": "tiles"},
        probe=probe,
        encoders={"stock": {"source": RESNET, "image_size": 40}},
        finetune={"epochs": 1, "outside": True},
    )
    start, after = trained(survey, "outside")[0], trained(survey)[0]
    moved = {name.partition(".")[0] for name in start if not start[name].equal(after[name])}
    assert moved == {"layer3", "layer4"}
    assert (start["layer4.1.conv2.weight"] - after["layer4.1.conv2.weight"]).abs().max() < 0.01
    rows = collect(survey)
    tuned = rows.query("evaluation == 'finetune'")
    assert list(zip(tuned.mixture, tuned.init, strict=True)) == [
        *(("m", RESNET), ("m", "none"), ("initial", RESNET), ("stock", "none"))
    ]
    assert tradeoff.load_encoder(rows.encoder[0], store.location).mean == (0.485, 0.456, 0.406)
    assert publish_report(survey).summary.figure


def test_a_cut_network_continues_its_last_stage_beside_the_whole_one(run, store, tmp_path):
    pretrain = {"recipe": "adapt", "init": RESNET, "steps": 2, "image_size": 32, "batch_size": 8}
    survey = run(pretrain | {"keep_blocks": 3, "train_blocks": 1}, mixtures={"m": "tiles"})
    (start,), (after,) = trained(survey, "outside"), trained(survey)
    assert {name.partition(".")[0] for name in start.keys() - after.keys()} == {"layer4"}
    assert {n.partition(".")[0] for n in after if not start[n].equal(after[n])} == {"layer3"}
    keys = collect(survey).groupby("mixture").encoder.first()
    widths = [tradeoff.load_encoder(keys[m], store.location).num_features for m in ("m", "initial")]
    assert widths == [256, 512]
    exported_features_agree(store, keys["m"], tmp_path / "out", 32)


def test_a_vit_continues_with_dino_resumes_and_exports(run, store, tmp_path):
    method = {"name": "dino", "small_size": 14, "small_views": 2, "hidden_width": 32}
    pretrain = {"recipe": "adapt", "init": VIT, "method": method, "train_blocks": 1}
    pretrain |= {"steps": 3, "image_size": 28, "batch_size": 4}
    options = {"mixtures": {"m": "tiles"}, "runtime": {"checkpoint_seconds": 1e-6}}
    with interrupted_at(2):
        run(pretrain, lambda step: step.kind != "probe", **options)
    survey = run(pretrain, lambda step: step.kind != "probe", **options)
    [marker] = (marker for marker in survey.markers.values() if marker.kind == "pretrain")
    (start,), (after,) = trained(survey, "outside"), trained(survey)
    moved = {".".join(name.split(".")[:2]) for name in start if not start[name].equal(after[name])}
    assert marker.ran["resumed_from"] > 0 and moved == {"blocks.11", "norm.weight", "norm.bias"}
    exported_features_agree(store, marker.key, tmp_path / "out", 28)
