import copy

import pytest
import torch
import torchvision
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from tests.training.small import photo_tiles
from tradeoff.data.views import plain_view
from tradeoff.models.backbones import built_in, named
from tradeoff.models.build import build_backbone, cut_network, freeze_all_but
from tradeoff.models.grouped_norm import group_batch_norms
from tradeoff.models.method import Method


@pytest.mark.parametrize(("name", "size"), [("resnet18", 11_168_832), ("resnet50", 23_500_352)])
def test_a_resnet_is_torchvisions_with_a_small_stem(name, size):
    ours, theirs = build_backbone(named(name), 0).eval(), torchvision.models.get_model(name).eval()
    theirs.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    theirs.maxpool = theirs.fc = nn.Identity()
    theirs.load_state_dict(ours.state_dict())
    images = torch.randn(2, 3, 16, 16)
    torch.testing.assert_close(ours(images), theirs(images))
    assert sum(weight.numel() for weight in ours.parameters()) == size


@pytest.mark.parametrize("name", built_in())
def test_the_planned_flops_are_the_counted_ones(name):
    with FlopCounterMode(display=False) as counter:
        build_backbone(named(name), 0).eval()(torch.zeros(1, 3, 32, 32))
    assert counter.get_total_flops() == pytest.approx(named(name).forward_flops(32), rel=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "keep", "layer"),
    [
        ("resnet_tiny", 2, "layer2"),
        ("resnet18", 3, "layer3"),
        ("convnet", 2, "block2"),
        ("timm/resnet18", 3, "layer3"),
        ("timm/convnext_atto", 2, "stages.1"),
        ("timm/vit_tiny_patch16_224", 9, "blocks.8"),
    ],
)
def test_a_cut_network_gives_that_block_of_the_whole_one_pooled(name, keep, layer):
    whole, cut, seen = build_backbone(named(name), 0).eval(), named(name).cut(keep), []
    whole.get_submodule(layer).register_forward_hook(lambda *call: seen.append(call[2]))
    whole(images := torch.randn(1, 3, 32, 32))
    expected = whole.norm(seen[0])[:, 0] if "vit" in name else seen[0].mean((2, 3))
    network = cut_network(whole, cut).eval()
    exported = cut.loader()({"backbone": name, "backbone_options": cut.options} | cut.card_fields())
    exported.load_state_dict(network.state_dict())
    with FlopCounterMode(display=False) as counter:
        torch.testing.assert_close(network(images), expected)
    torch.testing.assert_close(exported.eval()(images), expected)
    assert counter.get_total_flops() == pytest.approx(cut.forward_flops(32), rel=0.01)
    assert named(name).cut(named(name).num_blocks) == named(name)
    if name.startswith("timm/"):
        last = len(network.feature_info) - 1
        found, wanted = (n.forward_intermediates(images, [last])[1] for n in (network, whole))
        torch.testing.assert_close(found, wanted)


def test_the_seed_decides_the_start():
    first, again, other = (
        build_backbone(named("resnet_tiny"), seed).conv1.weight for seed in (0, 0, 1)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize(
    ("path", "count"),
    [("_group_by_group", 12), ("_group_by_group", 10), ("_as_one_expression", 12)],
)
def test_grouped_batch_norm_is_one_batch_norm_a_device(path, count):
    torch.manual_seed(0)
    plain = nn.BatchNorm2d(5)
    nn.init.normal_(plain.weight), nn.init.normal_(plain.bias)
    devices, model = [copy.deepcopy(plain) for _ in range(4)], nn.Sequential(plain)
    group_batch_norms(model, 4)
    x = torch.randn(count, 5, 3, 3) + 3 * torch.randn(count, 5, 1, 1)
    x = x.contiguous(memory_format=torch.channels_last).requires_grad_()
    ours = getattr(model[0], path)(x, 4)
    theirs = torch.cat([norm(part) for norm, part in zip(devices, x.tensor_split(4), strict=True)])
    torch.testing.assert_close(ours, theirs)
    upstream = torch.randn_like(x)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, upstream, True) for y in (ours, theirs)))
    for name in ("weight", "bias"):
        each = [torch.autograd.grad(theirs, getattr(n, name), upstream, True)[0] for n in devices]
        (found,) = torch.autograd.grad(ours, getattr(model[0], name), upstream, True)
        torch.testing.assert_close(found, sum(each))
    for name in ("running_mean", "running_var"):
        mean = torch.stack([getattr(norm, name) for norm in devices]).mean(0)
        torch.testing.assert_close(getattr(model[0], name), mean)


@pytest.mark.parametrize("options", [{}, {"affine": False}])
def test_a_subclass_of_batch_norm_is_grouped_and_keeps_its_own_forward(options):
    class Doubled(nn.BatchNorm2d):
        def forward(self, x):
            return 2 * super().forward(x)

    model, x = nn.Sequential(Doubled(5, **options)), torch.randn(12, 5, 3, 3) + 4
    group_batch_norms(model, 4)
    expected = torch.cat([2 * nn.BatchNorm2d(5)(part) for part in x.chunk(4)])
    torch.testing.assert_close(model(x), expected)
    torch.testing.assert_close(model[0].running_mean, 0.1 * x.mean((0, 2, 3)), atol=0.01, rtol=0)
    assert list(copy.deepcopy(model).state_dict()) == list(
        nn.Sequential(Doubled(5, **options)).state_dict()
    )


@pytest.mark.parametrize(("width", "size"), [(0.25, 8), (1, 28), (2.5, 45)])
def test_a_convnet_of_any_width_and_size_has_its_planned_flops(width, size):
    backbone = named("convnet", width=width)
    with FlopCounterMode(display=False) as counter:
        features = build_backbone(backbone, 0).eval()(torch.zeros(1, 3, size, size))
    assert features.shape == (1, 384 * width)
    assert counter.get_total_flops() == backbone.forward_flops(size)


@pytest.mark.parametrize("grey", [False, True])
def test_the_stem_whitens_patches_and_survives_grey_images(grey):
    tiles = torch.from_numpy(photo_tiles(32, 200))
    images = plain_view(tiles[..., :1].expand(-1, -1, -1, 3) if grey else tiles)
    named("convnet").fit(network := build_backbone(named("convnet"), 0), images)
    filters = network.stem[0].weight
    outputs = (
        torch.nn.functional.conv2d(images, filters[:12], stride=3).movedim(1, -1).flatten(0, 2)
    )
    torch.testing.assert_close(outputs.T @ outputs / len(outputs), torch.eye(12), atol=0.1, rtol=0)
    assert torch.equal(filters[24:], -filters[:24]) and not filters.requires_grad
    assert filters.abs().max() < 32 and network(images).isfinite().all()


@pytest.mark.parametrize(
    ("name", "first_trained"),
    [
        ("resnet_tiny", "layer3.0.conv1.weight"),
        ("timm/resnet18", "layer3.0.conv1.weight"),
        ("timm/vit_tiny_patch16_224", "blocks.10.norm1.weight"),
        ("timm/convnext_atto", "stages.2.downsample.0.weight"),
    ],
)
def test_frozen_blocks_keep_their_statistics_and_cost_no_backward_pass(name, first_trained):
    def backward_flops(method):
        loss = method.train().backbone(torch.randn(2, 3, 32, 32)).sum()
        with FlopCounterMode(display=False) as counter:
            loss.backward()
        return counter.get_total_flops()

    whole, network = (build_backbone(named(name), 0) for _ in range(2))
    freeze_all_but(named(name), network, 2)
    trains = {key: weight.requires_grad for key, weight in network.named_parameters()}
    cut = list(trains).index(first_trained)
    assert list(trains.values()) == [False] * cut + [True] * (len(trains) - cut)
    before = copy.deepcopy(network.state_dict())
    assert backward_flops(Method(network, 1)) < 0.8 * backward_flops(Method(whole, 1))
    moved = [key for key, value in network.state_dict().items() if not value.equal(before[key])]
    assert all(key.startswith(("layer3", "layer4")) for key in moved)
    assert bool(moved) == ("resnet" in name)
