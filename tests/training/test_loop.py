import gc
import warnings
import weakref
from contextlib import nullcontext

import pytest
import torch
from torch import nn

from tests.training.small import (
    CPU,
    RECIPE,
    KeptCheckpoints,
    photo_tiles,
    recipe,
    small_backbone,
    small_feed,
    small_method,
    small_trainer,
    step_inputs,
)
from tradeoff.data.augment import MEAN, STD
from tradeoff.errors import DivergedError, StoreError
from tradeoff.evaluation.extraction import extract
from tradeoff.training.accelerate import FIRST_COMPILE_FLOPS, FastStep, worth_compiling
from tradeoff.training.hardware import Hardware
from tradeoff.training.monitors import spread
from tradeoff.training.pacing import Throttle
from tradeoff.training.step import TrainStep


def test_the_step_is_torchs_sgd_with_a_constant_rate_for_the_predictor():
    step, twin = TrainStep(small_method("simsiam"), RECIPE, CPU), small_method("simsiam")
    rest = [*twin.backbone.parameters(), *twin.projector.parameters()]
    groups = [{"params": rest}, {"params": twin.predictor.parameters()}]
    sgd, plain = torch.optim.SGD(groups, 0.01, 0.9, weight_decay=5e-4), TrainStep(twin, RECIPE, CPU)
    for number in range(4):
        *batch, schedule = step_inputs(2, number)
        step(*batch, schedule)
        sgd.param_groups[0]["lr"] = schedule[0].item()
        sgd.zero_grad()
        plain.loss(*batch).loss.backward()
        sgd.step()
    torch.testing.assert_close(step.method.state_dict(), twin.state_dict())


def test_the_rate_warms_up_and_then_follows_torchs_cosine():
    sgd = torch.optim.SGD([nn.Parameter(torch.zeros(1))], 0.01)
    cosine, expected = torch.optim.lr_scheduler.CosineAnnealingLR(sgd, 36), []
    for _ in range(36):
        expected.append(cosine.get_last_lr()[0])
        sgd.step(), cosine.step()
    rates = [RECIPE.rate(step, 40) for step in range(40)]
    assert rates == pytest.approx([0.0025, 0.005, 0.0075, 0.01, *expected])


def test_fp16_skips_an_overflow_and_otherwise_steps_as_fp32_does():
    half = TrainStep(small_method("simclr"), RECIPE, Hardware(CPU.device, "fp16"))
    full = TrainStep(small_method("simclr"), RECIPE, CPU)
    start = half.method.backbone[0].weight.clone()
    half.scaler.scale.fill_(2.0**40)
    half(*step_inputs(2))
    assert half.scaler.scale == 2.0**39 and torch.equal(half.method.backbone[0].weight, start)
    half.scaler.scale.fill_(256), half.scaler.good_steps.fill_(1999)
    half(*step_inputs(2)), full(*step_inputs(2))
    moves = [step.method.backbone[0].weight - start for step in (half, full)]
    assert half.scaler.scale == 512 and (moves[0] - moves[1]).norm() < 0.1 * moves[1].norm()


def test_a_nan_stops_training_and_is_never_saved():
    trainer = small_trainer(small_method("vicreg"), recipe(learning_rate=1e12), 4000)
    kept = KeptCheckpoints()
    with pytest.raises(DivergedError, match="learning_rate"):
        trainer.run(small_feed(), checkpoints=kept, checkpoint_seconds=0)
    assert trainer.progress.step <= 100 and all(step <= 2 for step in kept.saved)


def test_a_save_that_the_store_refuses_is_a_warning_and_later_ones_go_on():
    class Flaky(KeptCheckpoints):
        def save(self, step, data):
            if step == 1:
                raise StoreError("no space")
            super().save(step, data)

    trainer, kept = small_trainer(small_method("simsiam"), RECIPE, 40), Flaky()
    assert trainer.run(small_feed(), checkpoints=kept, checkpoint_seconds=0).step == 40
    assert kept.saved and trainer.warnings == ["1 of its checkpoints could not be saved. no space"]


def test_a_store_that_takes_no_checkpoint_at_all_ends_the_training_with_the_cause():
    class Full(KeptCheckpoints):
        def save(self, step, data):
            raise StoreError("no space")

    trainer = small_trainer(small_method("simsiam"), RECIPE, 4000)
    with pytest.raises(StoreError, match=r"5 checkpoints in a row failed\. no space"):
        trainer.run(small_feed(), checkpoints=Full(), checkpoint_seconds=0)


def test_a_failed_capture_names_the_first_error_and_loses_nothing():
    class Broken:
        warming_up = nullcontext

        def record(self, call):
            try:
                raise RuntimeError("operation not permitted when stream is capturing")
            finally:
                raise RuntimeError("operation failed due to a previous error during capture")

    eager = TrainStep(small_method("moco_v2"), RECIPE, CPU)
    fast = FastStep(TrainStep(small_method("moco_v2"), RECIPE, CPU))
    fast.recorder = Broken()
    with pytest.warns(RuntimeWarning, match="not permitted.*`runtime.capture: false`"):
        for number in range(6):
            fast(*step_inputs(2, number)), eager(*step_inputs(2, number))
    assert len(fast.fallbacks) == 1
    torch.testing.assert_close(fast.step.state_dict(), eager.state_dict(), atol=0, rtol=0)


def test_a_sweep_of_short_runs_compiles_where_one_such_run_would_not():
    one, half = FIRST_COMPILE_FLOPS["cpu"] / 2, Hardware(CPU.device, "bf16")
    assert [worth_compiling(half, one, n * one) for n in (1, 6)] == [False, True]
    assert not worth_compiling(half, one / 100, 1e6 * one)  # Loading the cache would not pay.
    assert not worth_compiling(CPU, 100 * one, 100 * one)


def test_a_users_dropout_resumes_too():
    def trainer():
        method = small_method("simclr", small_backbone(nn.Dropout(0.5)))
        return small_trainer(method, RECIPE, 6)

    whole, resumed, kept = trainer(), trainer(), KeptCheckpoints()
    whole.run(small_feed(), checkpoints=kept, checkpoint_seconds=0)
    resumed.run(small_feed(), checkpoints=KeptCheckpoints(kept.saved[1]))
    torch.testing.assert_close(resumed.state.state_dict(), whole.state.state_dict(), atol=0, rtol=0)


def test_spread_runs_from_a_point_to_a_sphere():
    torch.manual_seed(0)
    assert spread(torch.rand(512, 1) * torch.ones(64)) < 1e-6
    assert spread(torch.randn(512, 64)) == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_when_compiling_fails_it_warns_and_loses_nothing():
    def fails_on_the_update(graph, inputs):
        if "foreach" in graph.code:
            raise RuntimeError("no compiler")
        return graph

    eager = TrainStep(small_method("moco_v2"), RECIPE, CPU)
    fast = FastStep(
        TrainStep(small_method("moco_v2"), RECIPE, CPU), True, backend=fails_on_the_update
    )
    with pytest.warns(RuntimeWarning, match="runs eagerly"):
        for number in range(2):
            fast(*step_inputs(2, number)), eager(*step_inputs(2, number))
    torch.testing.assert_close(fast.step.state_dict(), eager.state_dict(), atol=0, rtol=0)


@pytest.mark.slow
def test_inductor_gives_the_eager_result():
    eager = TrainStep(small_method("moco_v2"), RECIPE, CPU)
    fast = FastStep(TrainStep(small_method("moco_v2"), RECIPE, CPU), True)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Compiling")
        for number in range(3):
            fast(*step_inputs(2, number)), eager(*step_inputs(2, number))
    torch.testing.assert_close(fast.step.state_dict(), eager.state_dict(), atol=2e-4, rtol=2e-3)


def test_a_finished_run_frees_its_weights_without_a_collection():
    gc.disable()
    try:
        trainer = small_trainer(small_method("simclr"), RECIPE, 2)
        trainer.run(small_feed())
        weight = weakref.ref(next(trainer.state.parameters()))
        del trainer
        assert weight() is None
    finally:
        gc.enable()


def test_the_host_runs_only_a_few_steps_ahead_of_the_device(monkeypatch):
    class Event:
        """Of a device that gets on only while it is waited for."""

        def __init__(self, blocking): ...

        def record(self):
            self.step = trainer.progress.step
            leads.append(self.step - finished[-1])

        def synchronize(self):
            finished.append(self.step)

    monkeypatch.setattr(torch.cuda, "Event", Event)
    trainer, finished, leads = small_trainer(small_method("simclr"), RECIPE, 12), [0], []
    trainer.throttle = Throttle()
    trainer.run(small_feed())
    assert leads == [1, 2, 3] + [4] * 9


def test_a_gpu_with_no_kernels_leaves_the_work_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90"])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "a card")
    for capability, device in ((7, 0), "cpu"), ((9, 0), "cuda"):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, c=capability: c)
        assert Hardware.best_available().device.type == device


def test_extraction_that_runs_out_of_memory_goes_on_with_smaller_batches():
    def at_most(limit):
        def check(module, inputs):
            if len(inputs[0]) > limit:
                raise torch.OutOfMemoryError

        network = small_backbone()
        network.register_forward_pre_hook(check)
        return extract(network, torch.from_numpy(photo_tiles()).split(50), MEAN, STD, CPU.device)

    torch.testing.assert_close(at_most(7), at_most(64))
    with pytest.raises(torch.OutOfMemoryError):
        at_most(0)
