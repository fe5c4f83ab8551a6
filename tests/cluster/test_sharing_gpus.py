"""Trials on one logical GPU of a real Ray."""

import pytest

from tests.cluster import sweeps
from tests.cluster.processes import machine
from tests.steps_runner import run_steps
from tradeoff.engine.survey import Survey

pytestmark = pytest.mark.slow

BACKBONES = '''
import pathlib, time
import ray, torch
from torch import nn


def network():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def share():
    return ray.is_initialized() and ray.get_runtime_context().get_assigned_resources().get("GPU")


def meet(name):
    """Returns once both have started, which they can do only on a shared card."""
    pathlib.Path({folder!r}, name + ".here").touch()
    deadline = time.monotonic() + 300
    while len(list(pathlib.Path({folder!r}).glob("*.here"))) < 2:
        assert time.monotonic() < deadline, "it had the card to itself"
        time.sleep(0.1)


def large():
    if share() == 0.5:
        meet("large")
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 9.00 GiB.")
    return network()


def vast():
    if share():
        meet("vast")
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 99.00 GiB.")
    return network()
'''


def test_brief_trainings_share_a_gpu_and_get_more_of_it_if_memory_runs_out(store, tmp_path):
    (tmp_path / "sized.py").write_text(BACKBONES.format(folder=str(tmp_path)))
    pretrain = {"backbone": ["sized:large", "sized:vast"], "steps": 2}
    probe, whole = {"baselines": [], "evaluations": ["knn"]}, {"gpu": 1, "cpu": 2}
    resources = {"features": whole, "probe": whole}  # So that they take over a training's process.
    sweep = sweeps.image_sweep(tmp_path, pretrain=pretrain, probe=probe, resources=resources)
    run_steps(sweep, store, lambda step: step.labels["mixture"] == "untrained")
    with machine(RAY_OVERRIDE_RESOURCES='{"CPU": 2, "GPU": 1}') as host:
        output = host.run_sweep(sweep, store).wait(status=1)
    survey = Survey.take(sweep, store)
    large, vast = sweeps.steps_of(survey, "pretrain")
    for step in (large, vast):
        assert sorted(o["gpus"] for o in sweeps.orders(store) if o["key"] == step.key) == [0.5, 1]
    assert survey.marker(large).ran["gpus"] == 1 and not survey.marker(vast)
    assert "goes on with 1 of a GPU" in output and "Lower `batch_size`" in output
