"""What every method inherits by being listed, and fine-tuning with them."""

from copy import deepcopy
from itertools import product

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from tests.training.small import (
    CPU,
    RECIPE,
    KeptCheckpoints,
    small_feed,
    small_method,
    small_trainer,
    step_inputs,
)
from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.finetune import FineTune
from tradeoff.models.build import seeded
from tradeoff.models.methods import METHODS
from tradeoff.training.hardware import Hardware
from tradeoff.training.step import TrainStep

every_method = pytest.mark.parametrize("name", [*METHODS, "symmetric", "finetune", "regularised"])


def build(name):
    if name in METHODS:
        return small_method(name)
    moco = small_method("moco_v2", symmetric=True, bn_groups=2)
    with seeded(0, "test"):
        tuned = FineTune(moco, torch.arange(64) % 3, 3, Classes.loss, 0.1 * (name == "regularised"))
    return moco if name == "symmetric" else tuned


@every_method
@pytest.mark.slow
def test_it_compiles_whole_and_once_and_gives_the_eager_result(name):
    eager, compiled = (TrainStep(build(name), RECIPE, CPU) for _ in range(2))
    counter = CompileCounterWithBackend("aot_eager")
    compiled.set_compiled(True, counter)
    for number in range(3):
        for step in (eager, compiled):
            step(*step_inputs(step.method.num_views, number))
    assert counter.frame_count == 2  # The loss with its backward pass, and the update.
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), atol=2e-4, rtol=2e-3)


@pytest.mark.slow
@every_method
def test_it_resumes_bit_for_bit(name):
    whole, kept = small_trainer(build(name), RECIPE, 10), KeptCheckpoints()
    start = whole.state.method.backbone[0].weight.clone()
    whole.run(small_feed(), checkpoints=kept, checkpoint_seconds=0)
    resumed, reported = small_trainer(build(name), RECIPE, 10), []
    resumed.run(small_feed(), reported.append, KeptCheckpoints(kept.saved[max(kept.saved)]))
    assert resumed.resumed.step == max(kept.saved) > 0
    torch.testing.assert_close(resumed.state.state_dict(), whole.state.state_dict(), atol=0, rtol=0)
    assert [r["loss"] for r in reported] == [r["loss"] for r in whole.progress.history]
    assert not torch.equal(start, whole.state.method.backbone[0].weight)


@every_method
def test_bf16_gives_nearly_the_fp32_loss(name):
    steps = [TrainStep(build(name), RECIPE, Hardware(CPU.device, p)) for p in ("fp32", "bf16")]
    for step, number in product(steps, range(2)):
        step(*step_inputs(step.method.num_views, number))
    full, half = (step.monitors.take()["loss"] for step in steps)
    assert half == pytest.approx(full, rel=0.05, abs=0.02)
    ours, theirs = (torch.cat([w.flatten() for w in s.parameters()]) for s in steps)
    assert not torch.equal(ours, theirs)


@pytest.mark.parametrize(("side", "stride", "kernel"), [(1, 2, 3), (1, 2, 7), (3, 4, 5), (5, 2, 3)])
def test_bf16_gradients_are_right_when_an_input_is_narrower_than_a_stride(side, stride, kernel):
    with seeded(0, "test"):
        plain = torch.nn.Conv2d(64, 64, kernel, stride, kernel // 2, bias=False)
        images = torch.randn(16, 64, side, side)
    mended, hardware = deepcopy(plain), Hardware(CPU.device, "bf16")
    hardware.mend_convolutions(mended)
    plain(images).square().sum().backward()
    with hardware.autocast():
        outputs = mended(images)
    for power in range(12, 20):  # What the gradient would find in memory that is not cleared.
        torch.full((2**power,), torch.nan, dtype=torch.bfloat16)
    outputs.float().square().sum().backward()
    assert (mended.weight.grad - plain.weight.grad).norm() < 0.02 * plain.weight.grad.norm()
