import itertools

import numpy as np
import pytest
import torch
import torchvision.transforms.v2.functional as TF
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import ks_2samp
from torchvision.transforms import RandomResizedCrop

from tests.training.small import photo_tiles
from tradeoff.data import augment as columns
from tradeoff.data.augment import EFFECTS, MEAN, STD, Augment, Jitter, draw_views, pack
from tradeoff.data.views import Crops, Views, plain_view, resize

SIZE, USUAL = 32, Augment()
IMAGES = torch.from_numpy(photo_tiles(SIZE, 6))
FLOATS = IMAGES.permute(0, 3, 1, 2) / 255
ADJUST = TF.adjust_brightness, TF.adjust_contrast, TF.adjust_saturation, TF.adjust_hue


def fixed(box=(0, 0, SIZE, SIZE), flip=0, jitter=(1, 1, 1, 0), turns=(0, 1, 2, 3), grey=0, count=6):
    each = [np.array([value] * count) for value in (box, flip, jitter[:3], jitter[3], turns, grey)]
    return torch.from_numpy(pack(*each[:2], Jitter(*each[2:]), np.zeros((count, len(EFFECTS)))))


def augment(images, draws, size=SIZE, asked=USUAL):
    return Views((Crops(1, size, asked),), (0, 0, 0), (1, 1, 1)).make(images, draws[None])[0]


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=3e-5, rtol=0)


@given(st.data())
def test_crop_and_flip_match_torchvision(data):
    height, width = (data.draw(st.integers(1, SIZE)) for _ in range(2))
    top, left = (data.draw(st.integers(0, SIZE - side)) for side in (height, width))
    expected = TF.resized_crop(FLOATS, top, left, height, width, [SIZE, SIZE])
    close(augment(IMAGES, fixed((top, left, height, width))), expected)
    close(augment(IMAGES, fixed((top, left, height, width), flip=1)), TF.horizontal_flip(expected))
    size = data.draw(st.sampled_from([8, 13, 16, 48]))
    other = TF.resized_crop(FLOATS, top, left, height, width, [size, size], antialias=True)
    close(augment(IMAGES, fixed((top, left, height, width)), size), other)


@pytest.mark.parametrize("size", [16, 64, 224])
def test_blur_matches_torchvision(size):
    x, (radius, scale) = TF.resize(FLOATS, [size, size]), columns.blur_shape(size)
    strengths = torch.tensor([0, 0.01, 0.3, 0.5, 0.9, 1])
    sigmas = scale * (0.1 + 1.9 * strengths)
    expected = [TF.gaussian_blur(x[n], 2 * radius + 1, sigmas[n].item()) for n in range(1, 6)]
    close(EFFECTS["blur"](x, strengths.view(-1, 1, 1, 1)), torch.stack([x[0], *expected]))


def test_solarising_flipping_and_turning_match_torchvision():
    strengths = torch.tensor([0, 0.2, 0.3, 0.6, 0.8, 1]).view(-1, 1, 1, 1)
    for name, theirs in ("solarize", TF.solarize(FLOATS, 0.5)), ("vertical_flip", TF.vflip(FLOATS)):
        close(EFFECTS[name](FLOATS, strengths), torch.cat([FLOATS[:1], theirs[1:]]))
    turned = [TF.rotate(x, 90 * n) for x, n in zip(FLOATS, (0, 0, 1, 2, 3, 0), strict=True)]
    close(EFFECTS["quarter_turns"](FLOATS, strengths), torch.stack(turned))


def test_an_effect_happens_as_often_as_asked_and_moves_no_other_draw():
    asked = Augment(blur=0.5, solarize=0.1, vertical_flip=0.3, quarter_turns=True)
    plain, more = (draw_views(a, (1, 20_000), SIZE, 0, 0)[0] for a in (Augment(), asked))
    effects = more[:, columns.BLENDS.stop :]
    assert np.array_equal(plain[:, : columns.BLENDS.stop], more[:, : columns.BLENDS.stop])
    assert (effects > 0).mean(axis=0) == pytest.approx([0.5, 0.1, 0.3, 1], abs=0.015)
    assert np.bincount((4 * effects[:, 3]).astype(int) % 4) == pytest.approx([5000] * 4, rel=0.05)
    draws = torch.from_numpy(more[:6])
    assert not torch.allclose(augment(IMAGES, draws, SIZE, asked), augment(IMAGES, draws))


@pytest.mark.parametrize("turns", list(itertools.permutations(range(4))))
def test_jitter_matches_torchvision_in_every_order(turns):
    jitter, expected = (1.35, 0.65, 1.4, -0.09), FLOATS
    for operation in np.argsort(turns):
        expected = ADJUST[operation](expected, jitter[operation])
    close(augment(IMAGES, fixed(jitter=jitter, turns=turns)), expected)


@given(st.floats(-0.5, 0.5))
def test_hue_matches_torchvision_on_greys_and_primaries_too(shift):
    levels = torch.tensor([0, 1, 127, 128, 255], dtype=torch.uint8)
    images = torch.cartesian_prod(levels, levels, levels).repeat(9, 1)[:1024].view(1, SIZE, SIZE, 3)
    expected = TF.adjust_hue(images.permute(0, 3, 1, 2) / 255, shift)
    close(augment(images, fixed(jitter=(1, 1, 1, shift), count=1)), expected)


def test_greyscale_and_normalisation_match_torchvision():
    expected = TF.normalize(TF.rgb_to_grayscale(FLOATS, 3), list(MEAN), list(STD))
    [view] = Views((Crops(1, SIZE, Augment()),)).make(IMAGES, fixed(grey=1)[None])
    close(view, expected)
    assert view.is_contiguous(memory_format=torch.channels_last)
    close(plain_view(IMAGES), TF.normalize(FLOATS, list(MEAN), list(STD)))


@pytest.mark.parametrize("size", [12, 28, 64])
def test_resizing_is_pillows_bilinear_filter(size):
    expected = Image.fromarray(IMAGES[0].numpy()).resize((size, size), Image.Resampling.BILINEAR)
    assert np.abs(resize(IMAGES, size)[0].numpy().astype(int) - np.array(expected)).max() <= 1


def test_an_oblong_image_is_resized_too():
    assert resize(IMAGES[:, :16], 16).shape == (6, 16, 16, 3)


def test_each_image_has_its_own_draw_and_the_batch_is_left_alone():
    same = IMAGES[:1].repeat(6, 1, 1, 1)
    draws = torch.from_numpy(draw_views(Augment(), (1, 6), SIZE, 0, 0))[0]
    views = augment(same, draws)
    assert len(views.flatten(1).unique(dim=0)) == 6
    close(views[3:4], augment(same[3:4], draws[3:4]))
    assert torch.equal(same[5], IMAGES[0])


@pytest.mark.parametrize(("area", "aspect"), [((0.2, 1), (3 / 4, 4 / 3)), ((0.9, 1), (2, 3))])
def test_boxes_are_distributed_as_torchvisions(area, aspect):
    torch.manual_seed(0)
    theirs = np.array([RandomResizedCrop.get_params(FLOATS, area, aspect) for _ in range(1500)])
    ours = draw_views(Augment(area, aspect), (1, 5000), SIZE, 0, 0)[0, :, columns.BOX]
    assert (ks_2samp(ours, theirs, method="asymp").statistic < 0.05).all()


def test_operations_happen_as_often_and_as_strongly_as_the_recipe_says():
    draws = draw_views(Augment(), (2, 10_000), SIZE, 0, 0).reshape(20_000, -1)
    hue = draws[:, columns.HUE]
    rates = draws[:, columns.FLIP].mean(), draws[:, columns.GREY].mean(), (hue != 0).mean()
    assert rates == pytest.approx((0.5, 0.2, 0.8), abs=0.015)
    assert (hue.min(), hue.max()) == pytest.approx((-0.1, 0.1), abs=1e-3)
    factors = draws[:, columns.BLENDS][:, ::3]
    assert (factors.min(), factors.max()) == pytest.approx((0.6, 1.4), abs=1e-3)


def test_draws_follow_seed_and_step_without_overlap():
    def draw(seed, step):
        return draw_views(Augment(), (2, 4), SIZE, seed, step)

    assert np.array_equal(draw(3, 5), draw(3, 5))
    assert not np.array_equal(draw(0, 1), draw(1, 0))
    assert not np.array_equal(*draw(0, 0))
