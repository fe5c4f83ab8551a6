"""ONNX and timm get the same input, and give the same features, as the encoder itself."""

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import Image

from tests.training.small import photo_tiles
from tradeoff.data.views import resize
from tradeoff.deploy.for_timm import write_for_timm
from tradeoff.deploy.onnx import Resize
from tradeoff.models.backbones import named
from tradeoff.models.card import Card
from tradeoff.models.encoder import Encoder, save_weights


def noise(size):
    generator = torch.Generator().manual_seed(size)
    return torch.randint(256, (2, size, size, 3), generator=generator, dtype=torch.uint8)


def test_the_graphs_resize_equals_torchs_at_any_sizes():
    drawn = np.random.default_rng(0).integers(8, 257, (60, 2)).tolist()
    for stored, size in [(64, 112), (28, 224), (512, 8), (512, 518), *drawn]:
        assert Resize(stored, size)(noise(stored)).equal(resize(noise(stored), size).float())


@pytest.mark.slow
@pytest.mark.parametrize(("stored", "size"), [(64, 112), (224, 24)])
def test_it_still_does_in_onnxruntime(tmp_path, stored, size):
    images, path = noise(stored), tmp_path / "resize.onnx"
    torch.onnx.export(Resize(stored, size).eval(), (images,), path, input_names=["images"])
    [found] = onnxruntime.InferenceSession(path).run(None, {"images": images.numpy()})
    np.testing.assert_array_equal(found, resize(images, size))


@pytest.mark.parametrize(
    ("name", "keep_blocks", "is_written"),
    [
        ("test_resnet", None, True),
        ("test_resnet", 3, False),
        ("test_vit", None, True),
        ("test_vit", 2, True),
    ],
)
def test_timm_gives_our_features_by_its_own_transform_or_gets_no_folder(
    tmp_path, name, keep_blocks, is_written
):
    backbone, weights = named(f"timm/{name}").cut(keep_blocks), tmp_path / "weights"
    card = Card(backbone, 48, backbone.num_features(48), (0.1, 0.2, 0.3), (0.4, 0.3, 0.2))
    save_weights(backbone.build(), weights)
    write_for_timm(card, weights, tmp_path / "timm")
    assert (tmp_path / "timm").exists() == is_written
    if not is_written:
        return
    theirs = timm.create_model(f"local-dir:{tmp_path}/timm", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    images, ours = photo_tiles(64, 3)[:, :48], Encoder.load(card, weights)
    torch.testing.assert_close(
        theirs(torch.stack([transform(Image.fromarray(image)) for image in images])),
        ours(ours.preprocess(torch.tensor(images))),
    )
