import pytest
import torch

from tests.training.small import photo_tiles
from tradeoff.data.views import plain_view
from tradeoff.models.backbones import named
from tradeoff.models.build import build_backbone
from tradeoff.models.readouts import read_parts

IMAGES = plain_view(torch.from_numpy(photo_tiles(16, 300)))


@pytest.mark.parametrize("width", [0.25, 2.25])
def test_its_branch_is_the_baseline_and_only_readouts_run_it(width):
    backbone, baseline = named("patchnet", width=width), named("whitened_patches", filters=192)
    network, patches, calls = build_backbone(backbone, 0).eval(), baseline.build(), []
    backbone.fit(network, IMAGES), baseline.fit(patches, IMAGES)
    network.patches.cells.register_forward_hook(lambda *call: calls.append(1))
    network(IMAGES[:4])
    assert not calls and not any(w.requires_grad for w in network.patches.parameters())
    [found] = read_parts(network, IMAGES[:4], ["patches:2x2"], backbone.stages(network))
    torch.testing.assert_close(found, patches(IMAGES[:4]))
