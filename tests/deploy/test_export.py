import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import tradeoff
from data_prep.options import Options
from tests.steps_runner import run_steps
from tests.sweep_files import small_sweep
from tests.training.small import photo_tiles
from tradeoff.data.beton import Beton
from tradeoff.deploy.export import export
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.workflow.inputs import gather
from tradeoff.workflow.plan import plan
from tradeoff.workflow.prepare import prepare

pytestmark = pytest.mark.slow

STRANGER = """
import runpy, sys
sys.modules["tradeoff"] = sys.modules["data_prep"] = None
import numpy as np, torch
for folder in sys.argv[1:]:
    loader = runpy.run_path(f"{folder}/load_encoder.py")
    images = torch.from_numpy(np.load("images.npy")).permute(0, 3, 1, 2)
    with torch.no_grad():
        np.save(f"{folder}.npy", loader["load_encoder"]()(loader["preprocess"](images)).numpy())
"""

HALF = 2**-8
"""The most by which storing features in bfloat16 rounds them."""


def probed_features(survey, encoder):
    marker = next(m for m in survey.markers.values() if m.kind == "probe" and encoder in m.parents)
    return load_file(survey.store.files.path(f"{marker.folder}/features.safetensors"))["features"]


def digits(store):
    folder = store.datasets.get("digits").folder
    return Beton(store.files.path(f"{folder}/test.beton")).read(np.arange(359))


def test_a_process_without_this_package_gets_the_probes_features(store, tmp_path):
    sweep = small_sweep(tmp_path, pretrain={"backbone": ["resnet_tiny", "resnet18"], "steps": 2})
    survey = run_steps(sweep, store, lambda step: step.labels["mixture"] == "all")
    keys = list(collect(survey).encoder.unique())
    np.save(tmp_path / "images.npy", digits(store))
    for key in keys:
        export(store, key[:9].upper(), tmp_path / key)
    subprocess.run([sys.executable, "-c", STRANGER, *keys], cwd=tmp_path, check=True)
    for key in keys:
        expected, encoder = probed_features(survey, key), tradeoff.load_encoder(key, store.location)
        with torch.no_grad():
            loaded = encoder(encoder.preprocess(torch.from_numpy(digits(store))))
        for features in (np.load(tmp_path / f"{key}.npy"), loaded.numpy()):
            assert np.abs(features - expected).max() < HALF * expected.max()


def test_both_preprocessors_take_both_layouts_and_only_bytes(store, tmp_path):
    [key] = run_steps(small_sweep(tmp_path), store, lambda s: s.kind == "untrained").markers
    export(store, key, tmp_path / "out")
    exported = runpy.run_path(str(tmp_path / "out/load_encoder.py"))["preprocess"]
    images = torch.from_numpy(digits(store))[:, :20]
    for preprocess in (tradeoff.load_encoder(key, store.location).preprocess, exported):
        for layout in (images, images.permute(0, 3, 1, 2).contiguous()):
            torch.testing.assert_close(preprocess(layout), exported(images), atol=0.02, rtol=0)
        for wrong in (images / 255, images[0], images[..., :1]):
            with pytest.raises(ValueError, match="uint8"):
                preprocess(wrong)


def test_an_unknown_or_ambiguous_key_is_refused(store, tmp_path):
    sweep = small_sweep(tmp_path, seeds=list(range(17)))
    starts = [key[0] for key in run_steps(sweep, store, lambda s: s.kind == "untrained").markers]
    with pytest.raises(InputError, match="ambiguous"):
        export(store, max(starts, key=starts.count), tmp_path / "out")
    with pytest.raises(InputError, match="No encoder"):
        export(store, "xyz", tmp_path / "out")


def test_an_export_as_an_outside_arm_scores_the_same_and_is_keyed_by_its_weights(store, tmp_path):
    rows = collect(run_steps(small_sweep(tmp_path), store))
    trained, untrained = rows.encoder.unique()

    def outside(key, folder):
        export(store, key, tmp_path / folder)
        sweep = small_sweep(tmp_path, encoders={"given": folder})
        gather(sweep, store, Observer())
        return collect(run_steps(sweep, store)).query("mixture == 'given'")

    given = outside(trained, "first")
    assert given.accuracy.tolist() == rows.query("mixture == 'all'").accuracy.tolist()
    assert set(outside(trained, "moved").encoder) == set(given.encoder)
    export(store, untrained, tmp_path / "moved")
    assert not Survey.take(small_sweep(tmp_path, encoders={"given": "moved"}), store).finished
    assert set(outside(untrained, "moved").encoder) != set(given.encoder)
    sweep = small_sweep(tmp_path, encoders={"given": "moved"})
    before = plan(Survey.take(sweep, store))["warnings"]
    shutil.rmtree(tmp_path / "moved")
    [warning] = set(plan(Survey.take(sweep, store))["warnings"]) - set(before)
    assert "There is no folder moved" in warning and Survey.take(sweep, store).finished
    with pytest.raises(InputError, match=r"encoders\.given: there is no folder .*nowhere"):
        Survey.take(small_sweep(tmp_path, encoders={"given": "nowhere"}), store)


def test_a_timm_model_is_probed_with_its_own_normalisation(store, tmp_path):
    timm = pytest.importorskip("timm")
    try:
        model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    except OSError as error:
        pytest.skip(f"the model hub cannot be reached: {error}")
    source = "timm/resnet18.a1_in1k"
    sweep = small_sweep(
        tmp_path, encoders={"own": source, "small": {"source": source, "image_size": 28}}
    )
    gather(sweep, store, Observer())
    survey = run_steps(
        sweep, store, lambda s: s.kind == "outside" or s.labels["mixture"] == "small"
    )
    sizes = [m.info["card"]["image_size"] for m in survey.markers.values() if m.kind == "outside"]
    assert sizes == [224, 28]
    mean, std = (torch.tensor(model.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    with torch.no_grad():
        expected = model((torch.from_numpy(digits(store)).permute(0, 3, 1, 2) / 255 - mean) / std)
    key = collect(survey).encoder.iloc[0]
    np.testing.assert_allclose(probed_features(survey, key), expected, HALF, 1e-3)


@pytest.mark.parametrize("shape", [(24, 40), (41, 24)])
def test_an_oblong_image_is_cut_as_prepare_cuts_it(store, tmp_path, shape):
    [key] = run_steps(small_sweep(tmp_path), store, lambda s: s.kind == "untrained").markers
    export(store, key, tmp_path / "out")
    images = photo_tiles(48, 5)[:, : shape[0], : shape[1]]
    np.savez(tmp_path / "oblong.npz", images=images)
    source, cropped = tmp_path / "oblong.npz", Options(crop=True)
    folder = prepare("oblong", store, Observer(), source, 8, options=cropped).folder
    stored = torch.from_numpy(Beton(store.files.path(f"{folder}/train.beton")).read(np.arange(5)))
    loader = runpy.run_path(str(tmp_path / "out/load_encoder.py"))
    assert "centred square" in loader["CARD"]["crop"]
    for preprocess in (tradeoff.load_encoder(key, store.location).preprocess, loader["preprocess"]):
        torch.testing.assert_close(
            preprocess(torch.tensor(images)), preprocess(stored), atol=0.02, rtol=0
        )
