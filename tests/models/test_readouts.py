import pytest
import torch
import torch.nn.functional as F

from tests.training.small import photo_tiles
from tradeoff.data.views import plain_view
from tradeoff.models.backbones import named
from tradeoff.models.build import count_features
from tradeoff.models.card import Card
from tradeoff.models.encoder import Encoder
from tradeoff.models.readouts import Reader, plan_readouts

IMAGES = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def encoder_of(name, **options):
    backbone = named(name, **options)
    network = backbone.build()
    card = Card(backbone, 32, count_features(network, 32), *backbone.normalisation)
    return Encoder(network, card).eval()


@pytest.mark.parametrize(
    ("name", "options", "safe"),
    [
        ("convnet", {}, "stage1+stage2+output"),
        ("resnet_tiny", {}, "stage2+stage3+output"),
        ("resnet_tiny", {"keep_blocks": 1}, "output"),
        ("timm/resnet10t", {"keep_blocks": 3}, "stage1+stage2+output"),
        ("timm/convnext_atto", {}, "stage2+stage3+output"),
        ("timm/vit_tiny_patch16_224", {}, "block9+block9:class+output+block12"),
        ("pixels", {}, "output"),
    ],
)
def test_every_backbone_has_its_output_among_readouts_of_a_bounded_width(name, options, safe):
    encoder = encoder_of(name, **options)
    parts, readouts = plan_readouts(encoder, 8192)
    found = Reader(encoder, parts)(IMAGES)
    assert "+".join(readouts[0]) == safe and found.shape == (2, sum(parts.values()))
    torch.testing.assert_close(found[:, : encoder.num_features], encoder(IMAGES))
    narrow, fewer = plan_readouts(encoder, 200)
    assert sum(narrow.values()) <= encoder.num_features + 200 and ["output"] in fewer


def test_parts_are_the_layers_that_they_name():
    resnet, vit = encoder_of("resnet_tiny"), encoder_of("timm/vit_tiny_patch16_224")
    stage = resnet.backbone[:5](IMAGES)
    quarters = stage.unflatten(2, (2, -1)).unflatten(4, (2, -1)).mean((3, 5)).flatten(1)
    expected = torch.cat([stage.mean((2, 3)), quarters], dim=1)
    torch.testing.assert_close(Reader(resnet, ["stage2", "stage2:2x2"])(IMAGES), expected)
    tokens = vit.backbone.blocks[:3](vit.backbone._pos_embed(vit.backbone.patch_embed(IMAGES)))
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)
    torch.testing.assert_close(Reader(vit, ["block3:class", "block3"])(IMAGES), expected)


def test_patches_is_the_slow_sum_over_normalised_patches():
    encoder = encoder_of("whitened_patches")
    images = plain_view(torch.as_tensor(photo_tiles(17, 200)), encoder.mean, encoder.std)
    encoder.card.backbone.fit(encoder.backbone, images)
    rows, cells = F.unfold(images[:2], 6).mT, encoder.backbone.cells
    rows = (rows - rows.mean(2, True)) / (rows.var(2, False, True) + 0.04).sqrt()
    likeness = rows @ cells.match.weight.flatten(1).T - cells.offset.ravel()
    maps = torch.cat([likeness - 0.5, -likeness - 0.5], 2).relu().mT.unflatten(2, (12, 12))
    expected = F.avg_pool2d(F.avg_pool2d(maps, 2).clamp(min=1e-4).sqrt(), 3).flatten(1)
    assert 0.05 < (maps > 0).float().mean() < 0.5
    torch.testing.assert_close(encoder(images[:2]), expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["hiera_tiny_224", "sam2_hiera_tiny", "botnet26t_256"])
def test_models_that_stop_early_or_take_only_one_size_give_every_readout(name):
    backbone = named(f"timm/{name}")
    size = backbone.image_size
    with torch.device("meta"):
        card = Card(backbone, size, backbone.num_features(size), *backbone.normalisation)
        encoder = Encoder(backbone.skeleton(), card)
        parts, readouts = plan_readouts(encoder, 8192)
        for readout in readouts:
            found = Reader(encoder, readout)(torch.zeros(2, 3, size, size))
            assert found.shape == (2, sum(parts[part] for part in readout))
    assert len(readouts) > 1
