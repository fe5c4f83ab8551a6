import pytest

from tests.steps_runner import run_steps
from tests.sweep_files import write_sweep
from tradeoff.models.backbones.patchnet import PatchNet
from tradeoff.workflow.load import load_sweep


@pytest.mark.parametrize("collapses", [False, True])
def test_a_collapse_behind_the_last_batch_norm_of_strong_is_flagged(
    store, tmp_path, monkeypatch, collapses
):
    def nearly_constant(backbone):
        network = build(backbone)
        norm = network.trunk.block3[-2].requires_grad_(False)
        norm.weight.fill_(0.01), norm.bias.fill_(2)
        return network

    build = PatchNet.build
    if collapses:
        monkeypatch.setattr(PatchNet, "build", nearly_constant)
    strong = "pretrain={recipe: strong, steps: 80, batch_size: 16, image_size: 16}"
    sweep = load_sweep(write_sweep(tmp_path), [strong])
    (marker,) = run_steps(sweep, store, lambda step: step.kind == "pretrain").markers.values()
    assert store.markers.history(marker)[-1]["spread"] > 0.5
    assert marker.info["columns"]["collapsed"] == collapses
