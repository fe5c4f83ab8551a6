import json
import runpy
from types import SimpleNamespace

import pytest
import torch

from tests.training.small import photo_tiles
from tradeoff.data.views import plain_view
from tradeoff.deploy.loader import loader_text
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


@pytest.mark.parametrize("name", ["patchnet", "convnet", "whitened_patches", "resnet_tiny"])
def test_an_export_carries_all_the_code_that_builds_it(tmp_path, name):
    backbone = named(name)
    (tmp_path / "encoder.json").write_text(json.dumps({"backbone": name} | backbone.card_fields()))
    (tmp_path / "load.py").write_text(loader_text([SimpleNamespace(backbone=backbone)]))
    loader = runpy.run_path(str(tmp_path / "load.py"))
    network = loader[backbone.loader().__name__](loader["CARD"])
    network.load_state_dict(backbone.build().state_dict())
    assert network(IMAGES[:2]).ndim == 2
