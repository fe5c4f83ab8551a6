"""What the steps that use torch share: the hardware, the model and the training run."""

import os
from collections.abc import Mapping
from statistics import median
from typing import Any

import torch
from pydantic import TypeAdapter

from tradeoff.data.feed import Feed
from tradeoff.data.mixture import Mixture
from tradeoff.data.order import SampleOrder
from tradeoff.models.build import build_backbone, build_method
from tradeoff.models.method import Method
from tradeoff.models.settings import METHODS, MethodSettings, forward_flops
from tradeoff.steps.job import Job
from tradeoff.steps.plugins import importable
from tradeoff.store.cache import cache_root
from tradeoff.training.accelerate import worth_compiling
from tradeoff.training.allocator import keep_freed_memory, release_freed_memory
from tradeoff.training.hardware import Hardware
from tradeoff.training.loop import Progress, Trainer
from tradeoff.training.settings import Recipe


def set_up(job: Job) -> Hardware:
    """Readies this process for the job, and finds its device. Once a step."""
    torch.set_num_threads(job.threads)
    release_freed_memory()  # What an earlier trial in this process left.
    keep_freed_memory()
    return Hardware.detect(job.use_gpu, job.runtime.precision)


def recipe_of(pretrain: Mapping[str, Any]) -> Recipe:
    return TypeAdapter(Recipe).validate_python(pretrain["recipe"])


def method_of(job: Job, pretrain: Mapping[str, Any], **changes: Any) -> Method:
    """The method that a pre-training step's settings describe, at its start."""
    recipe, method = recipe_of(pretrain), pretrain["method"]
    backbone = build_backbone(importable(job, pretrain["backbone"]), recipe.seed)
    name, options = importable(job, method), method["options"] | changes
    return build_method(name, options, backbone, recipe.image_size, recipe.seed)


def passes_of(pretrain: Mapping[str, Any]) -> int:
    known = METHODS.get(pretrain["method"]["name"])
    return (known(**pretrain["method"]["options"]) if known else MethodSettings()).passes


def flops_an_image(pretrain: Mapping[str, Any], passes: int) -> float:
    return passes * forward_flops(pretrain["backbone"]["name"], pretrain["recipe"]["image_size"])


def train(
    job: Job,
    hardware: Hardware,
    method: Method,
    recipe: Recipe,
    mixture: Mixture,
    weights: tuple[float, ...] | None,
    image_flops: float,
    extra_columns: Mapping[str, Any] | None = None,
) -> tuple[Progress, dict[str, Any]]:
    """Trains `method` in place. Returns its progress and how it ran."""
    num_steps, compiled = recipe.num_steps(len(mixture)), job.runtime.compile
    if compiled == "auto":
        compiled = worth_compiling(num_steps * recipe.batch_size * image_flops, hardware.device)
    _share_compile_cache()
    order = SampleOrder(mixture.sizes, weights, recipe.batch_size, recipe.seed)
    trainer = Trainer(method, recipe, num_steps, hardware, compiled)
    progress = trainer.run(
        Feed(mixture, order, hardware.device),
        lambda record: job.report({**record, **(extra_columns or {})}),
        job.checkpoints,
        job.runtime.checkpoint_seconds,
    )
    rate = median(record["images_per_second"] for record in progress.history)
    return progress, {
        "images_per_second": rate,
        "flops_per_second": rate * image_flops,
        "device": " + ".join(progress.devices),
        "precision": " + ".join(progress.precisions),
        "compiled": trainer.fast_step.compiled,
        "cuda_graph": trainer.fast_step.graph is not None,
        "warnings": trainer.fast_step.fallbacks,
        "resumed_from": trainer.resumed.step,
        "earlier_seconds": trainer.resumed.seconds,
    }


def _share_compile_cache() -> None:
    """Inductor's default is a temporary folder that torch may already have put in the variable."""
    if "torchinductor_" in os.environ.get("TORCHINDUCTOR_CACHE_DIR", "torchinductor_"):
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache_root() / "inductor")
