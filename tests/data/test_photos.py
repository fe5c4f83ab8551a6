"""Photographs that keep their shape: from `prepare` to the views."""

import shutil
import tarfile

import numpy as np
import pytest
import torch
from ffcv.fields.decoders import CenterCropRGBImageDecoder
from ffcv.loader import Loader
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.v2 import functional as TF

import tradeoff
from data_prep.images.geometry import open_photo, to_photo
from data_prep.options import Options
from tests.data_prep.betons import run
from tests.steps_runner import interrupted_at, run_steps
from tradeoff.data.augment import Augment
from tradeoff.data.beton import Beton, torch_threads_kept
from tradeoff.data.cutting import CuttingFeed
from tradeoff.data.mixture import ArrayReader, Mixture
from tradeoff.data.order import SampleOrder
from tradeoff.data.views import Crops, Views
from tradeoff.deploy.choice import export_choice
from tradeoff.deploy.predict import predict
from tradeoff.observer import Observer
from tradeoff.report.results import collect
from tradeoff.store.store import Store
from tradeoff.workflow.prepare import prepare

CPU = torch.device("cpu")
CROPS = Crops(2, 48, Augment()), Crops(1, 24, Augment(crop_area=(0.05, 0.4)))


@pytest.fixture(scope="module")
def flowers(real_data, tmp_path_factory):
    """Every fourth photograph, in `train/<class>/` and `test/<class>/`."""
    folder = tmp_path_factory.mktemp("flowers")
    with tarfile.open(real_data / "flowers-sample.tar") as archive:
        names = sorted(name for name in archive.getnames() if name.endswith(".jpg"))
        for index, name in enumerate(names[::4]):
            path = folder.joinpath(("train", "test")[index % 2], *name.split("/")[-2:])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(name).read())
    return folder


@pytest.fixture(scope="module")
def path(flowers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    prepared = run(folder, "flowers", flowers, size=96, keep_aspect=True, crop=True)
    return prepared.folder / "train.beton"


@pytest.mark.slow
def test_the_whole_photograph_is_stored_and_plain_ffcv_reads_it(flowers, path):
    beton, files = Beton(path), sorted(flowers.glob("train/*/*"))
    assert len(beton) == len(files) and len({beton.photo(n).shape for n in range(20)}) > 3
    for row, file in enumerate(files):
        found, original = beton.photo(row), Image.open(file).convert("RGB")
        assert min(found.shape[:2]) == 96
        assert found.shape[1] / found.shape[0] == pytest.approx(np.divide(*original.size), 0.01)
        expected = np.asarray(original.resize(found.shape[1::-1], Image.Resampling.BILINEAR))
        assert np.abs(found - expected.astype(int)).mean() < 9
    with torch_threads_kept():
        pipelines = {"image": [CenterCropRGBImageDecoder((96, 96), 1.0)], "label": None}
        [(centres,)] = [
            (x.copy(),) for (x,) in Loader(str(path), len(beton), 1, pipelines=pipelines)
        ]
    assert np.abs(centres - beton.read(np.arange(len(beton))).astype(int)).mean() < 2


@given(st.integers(1, 700), st.integers(1, 700), st.integers(8, 64))
def test_the_shorter_side_is_the_size_whatever_the_shape(width, height, size):
    sides = open_photo(to_photo(Image.new("RGB", (width, height)), size, False)).size
    assert min(sides) == size and max(sides) <= 4 * size
    assert (sides[0] - sides[1]) * (width - height) >= 0


def test_crops_are_torchvisions_and_depend_only_on_the_seed_and_the_step(path):
    beton = Beton(path)
    squares = ArrayReader(beton.read(np.arange(10)))
    mixture = Mixture([(beton, np.arange(30)), (squares, np.arange(10))], 96)
    order = SampleOrder(mixture.sizes, None, 20, 3)
    feed = CuttingFeed(mixture, order, CROPS, CPU, 2)
    batches, beyond_the_square = list(feed(0, 3)), 0
    for step, (views, positions) in enumerate(batches):
        images = [beton.photo(p) if p < 30 else squares.images[p - 30] for p in positions.tolist()]
        boxes = feed.boxes(step, np.array([image.shape[:2] for image in images]))
        beyond_the_square += (boxes[..., :2] + boxes[..., 2:] > 110).sum()
        for image, own_boxes, own_views in zip(images, boxes.tolist(), views, strict=True):
            for box, view, size in zip(own_boxes, own_views, (48, 48, 24), strict=True):
                expected = np.asarray(TF.resized_crop(Image.fromarray(image), *box, [size, size]))
                assert np.abs(view[:size, :size].numpy() - expected.astype(int)).max() <= 2
    [(resumed, _)] = CuttingFeed(mixture, order, CROPS, CPU, 1)(2, 3)
    assert beyond_the_square and torch.equal(resumed, batches[2][0])


@pytest.mark.parametrize("size", [32, 128])
def test_cut_views_get_the_colours_that_uncut_ones_get(path, size):
    augment = Augment((1, 1), (1, 1), blur=0.5, solarize=0.3, quarter_turns=True)
    images = Mixture.whole(Beton(path), size).read(np.arange(24))
    views = Views((Crops(1, size, augment),), are_cut=True)
    draws = torch.from_numpy(views.draw(24, size, 0, 0))
    draws[..., :4] = torch.tensor([0, 0, size, size])
    difference = views.make(images[:, None], draws)[0] - Views(views.crops).make(images, draws)[0]
    assert difference.abs().max() < 0.02


def test_groups_are_pooled_without_encoding_again(flowers, path, tmp_path):
    options = {"group_by": r"^\d\d", "test_share": 0.3, "keep_aspect": True, "crop": True}
    pooled = run(tmp_path, "flowers", flowers, size=96, **options)
    betons = [Beton(pooled.folder / f"{split}.beton") for split in ("train", "test")]
    jpegs = {beton.jpeg(row) for beton in betons for row in range(len(beton))}
    assert "joined" in pooled.notes and len(jpegs) == 125 and Beton(path).jpeg(5) in jpegs


@pytest.mark.slow
def test_a_run_resumes_exactly_and_predict_reproduces_its_probe(flowers, store, tmp_path):
    prepare("flowers", store, Observer(), flowers, 64, options=Options(keep_aspect=True))
    sweep = tradeoff.load_sweep(
        {
            "mixtures": {"m": [{"dataset": "flowers", "images": 40}, "digits"]},
            "pretrain": {"recipe": "fast", "steps": 6, "batch_size": 32, "image_size": 48},
            "probe": {"target": "flowers", "label_fractions": ["100%"], "baselines": []},
            "runtime": {"checkpoint_seconds": 1e-6},
        }
    )
    other = Store(shutil.copytree(store.location, tmp_path / "other"))
    whole = run_steps(sweep, store)
    with interrupted_at(4):
        run_steps(sweep, other)
    first, second = (
        next(marker for marker in survey.markers.values() if marker.kind == "pretrain")
        for survey in (whole, run_steps(sweep, other, lambda step: step.kind == "pretrain"))
    )
    assert second.ran["resumed_from"] > 0
    assert first.files["encoder.safetensors"] == second.files["encoder.safetensors"]

    export_choice(whole, tmp_path / "model", Observer(), "m", largest_budget=True)
    labels = predict(tmp_path / "model", flowers / "test", Observer()).table
    [probed] = collect(whole).query("mixture == 'm' and evaluation == 'tuned'").accuracy
    assert (labels.label == labels.path.str.split("/").str[-2]).mean() == pytest.approx(probed)
