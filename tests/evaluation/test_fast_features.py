"""The short cuts in extracting and storing features, against the plain way."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from tests.training.small import photo_tiles
from tradeoff.evaluation.extraction import extract, fast_reader
from tradeoff.evaluation.rounding import RoundedFeatures, rounded, rulers_for
from tradeoff.evaluation.winograd import Winograd
from tradeoff.models.backbones import named
from tradeoff.models.card import Card
from tradeoff.models.encoder import Encoder
from tradeoff.models.readouts import Reader
from tradeoff.training.hardware import Hardware

SIDES, PARTS = st.integers(1, 15), {"output": 30, "stage2": 50}


@settings(max_examples=25)
@given(SIDES, SIDES, st.booleans(), st.integers(0, 99))
def test_winograds_convolution_is_torchs_at_any_size(height, width, has_bias, seed):
    torch.manual_seed(seed)
    layer, x = nn.Conv2d(64, 72, 3, padding=1, bias=has_bias), torch.randn(2, 64, height, width)
    assert Winograd.suits(layer)
    with torch.no_grad():
        torch.testing.assert_close(Winograd(layer)(x), layer(x), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "change",
    [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding": 0}, {"padding_mode": "reflect"}],
)
def test_it_leaves_other_convolutions_alone(change):
    assert not Winograd.suits(nn.Conv2d(64, 64, 3, **{"padding": 1} | change))


def test_a_resnet_in_float32_gives_the_same_features_with_it_and_is_not_changed():
    backbone, cpu = named("resnet18"), torch.device("cpu")
    encoder = Encoder(backbone.build(), Card(backbone, 32, 512, *backbone.normalisation)).eval()
    parts, images = ["stage2", "output"], [torch.from_numpy(photo_tiles(32, 4))]
    readers = fast_reader(encoder, parts, Hardware(cpu, "fp32")), Reader(encoder, parts)
    uses = [any(isinstance(layer, Winograd) for layer in each.modules()) for each in readers]
    fast, plain = (extract(each, images, encoder.mean, encoder.std, cpu) for each in readers)
    assert uses == [True, False] and (fast - plain).norm() < 1e-5 * plain.norm()


def restored(values, rulers):
    codes, steps = rounded(values, rulers)
    stored = RoundedFeatures(codes, PARTS, steps=steps, rulers=rulers)
    return codes, stored.read(list(PARTS), np.arange(len(values)))


@settings(max_examples=20)
@given(st.integers(0, 99), st.sampled_from([1e-4, 1, 1e4]), st.sampled_from([0, 300]))
def test_rounding_errs_by_a_small_share_of_each_features_spread(seed, scale, offset):
    torch.manual_seed(seed)
    spreads = scale * (0.2 + 5 * torch.rand(80))
    values = spreads * (torch.randn(300, 80) + offset * torch.randn(80))
    codes, back = restored(values, rulers := rulers_for(values[:100], PARTS))
    assert codes.dtype == np.int8 and ((back - values) / spreads).square().mean().sqrt() < 0.015
    assert np.mean(restored(back, rulers)[0] == codes) > 0.99


def test_an_image_unlike_the_sample_is_not_clipped_and_a_constant_feature_stays():
    values = torch.randn(100, 80, generator=torch.Generator().manual_seed(0))
    values[:, 30:], values[-1, 3] = 7, 1000
    _, back = restored(values, rulers_for(values[:50], PARTS))
    assert back[-1, 3] == pytest.approx(1000, rel=1e-4) and (back[:, 30:] == 7).all()
    assert (back - values)[:-1].abs().max() < 0.05
