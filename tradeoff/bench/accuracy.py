"""Time to accuracy: complete runs of three recipes, each scheduled to end at a given time."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import nn
from torch._inductor.utils import fresh_cache

from tradeoff.bench import plain, timing
from tradeoff.bench.images import IMAGE_SIZE, Labelled
from tradeoff.data.augment import MEAN, STD, Augment
from tradeoff.data.feed import Feed
from tradeoff.data.mixture import ArrayReader, Mixture
from tradeoff.data.order import SampleOrder
from tradeoff.evaluation.budget import ALL_LABELS
from tradeoff.evaluation.features import Features, extract
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.probes import Prober
from tradeoff.models.backbones import Backbone, named
from tradeoff.models.build import build_backbone, build_method, fit_backbone
from tradeoff.models.methods import MethodSpec
from tradeoff.seeding import permutation
from tradeoff.training.accelerate import FastStep, worth_compiling
from tradeoff.training.hardware import Hardware
from tradeoff.training.loop import Trainer
from tradeoff.training.named_recipes import RECIPES
from tradeoff.training.optimizers import optimizers
from tradeoff.training.recipe import Recipe
from tradeoff.training.step import TrainStep

Row = dict[str, Any]
Update = Callable[[int, int], object]
"""Makes update `step` of a run of `num_steps`."""

SHARES = {"fast": (1 / 40, 1 / 20, 1 / 10, 1), "released": (1 / 10, 1), "lightly": (1 / 10,)}
"""The lengths of each side's runs, as shares of the longest. On a GPU lightly gets that too."""
REPEATED_UP_TO = 1 / 20
"""Further seeds repeat only the runs that are this short."""
CPU_SCORING_FLOPS_A_MINUTE = 4e11
"""Scoring ResNet-18 on all the images would take a CPU longer than its training."""


@dataclass(frozen=True)
class Side:
    method: MethodSpec
    backbone: Backbone
    recipe: Recipe


def fast_side(on_gpu: bool) -> Side:
    """`recipe: fast`. A GPU gets a wider network and a larger batch, which are not tuned."""
    preset = RECIPES["fast"]
    fields: dict[str, Any] = dict(preset.fields) | ({"batch_size": 512} if on_gpu else {})
    method, backbone, optimizer = (dict(fields.pop(n)) for n in ("method", "backbone", "optimizer"))
    spec, chosen = (
        MethodSpec(method.pop("name"), method),
        optimizers()[optimizer["name"]](**optimizer),
    )
    fields |= preset.defaults(spec.settings, chosen, fields["batch_size"], IMAGE_SIZE)
    fields["augment"] = Augment(**fields["augment"])
    backbone |= {"width": 4.0} if on_gpu else {}
    return Side(spec, named(**backbone), Recipe(**fields, seed=0, optimizer=chosen))


def released_side(on_gpu: bool) -> Side:
    """The best that `recipe: paper`'s parts were tuned to. The GPU's choice is not tuned."""
    method = MethodSpec("simclr", {"temperature": 0.12})
    if on_gpu:
        return Side(method, named("resnet18"), Recipe(512, 32, 0.3, 0.05, 0.9, 5e-4, Augment(), 0))
    recipe = Recipe(128, 24, 0.3, 0.05, 0.9, 5e-4, Augment(jitter=0.6, greyscale=0.3), 0)
    return Side(method, named("resnet_tiny"), recipe)


def lightly_side(on_gpu: bool) -> Side:
    """Its CIFAR-10 benchmark's SimCLR, at the smaller of that benchmark's batches on a CPU."""
    batch_size = 512 if on_gpu else 128
    augment = Augment()  # Unused: lightly makes its own views.
    recipe = Recipe(batch_size, 32, 0.06 * batch_size / 128, 0.0, 0.9, 5e-4, augment, 0)
    return Side(MethodSpec("simclr", {}), named("resnet18"), recipe)


SIDES = {"fast": fast_side, "released": released_side, "lightly": lightly_side}


def measure(
    data: Labelled, minutes: float, seeds: int, hardware: Hardware, say: Callable[[str], None]
) -> Iterator[Row]:
    """One row for each run."""
    on_gpu = hardware.device.type == "cuda"
    for name, shares in SHARES.items():
        if name == "lightly" and not find_spec("lightly"):
            say("No lightly: skipped its curve.")
            continue
        for share in (*shares, *[1] * (on_gpu and 1 not in shares)):
            for seed in range(seeds if share <= REPEATED_UP_TO else 1):
                yield (row := one_run(name, data, 60 * minutes * share, seed, hardware, minutes))
                say("{side}, seed {seed}: kNN {knn:.1%} after {seconds:.0f} s.".format(**row))


def one_run(
    name: str, data: Labelled, seconds: float, seed: int, hardware: Hardware, minutes: float
) -> Row:
    """The clock covers building the model, fitting its stem, and compiling with an empty cache."""
    side = SIDES[name](hardware.device.type == "cuda")
    batch_size = min(side.recipe.batch_size, len(data.train))
    side = replace(side, recipe=replace(side.recipe, seed=seed, batch_size=batch_size))
    flops = batch_size * side.recipe.flops_an_image(side.backbone, side.method.settings)
    with fresh_cache():
        started = time.perf_counter()
        network = build_backbone(side.backbone, seed)
        if name == "lightly":
            update, fast = _their_update(side, network, data.train, hardware), None
        else:
            update, fast = _our_update(side, network, data.train, hardware, seconds)
        steps = _train_until(started + seconds, update, hardware.device)
        took = time.perf_counter() - started
    row = {"side": name, "seed": seed, "planned_seconds": seconds, "seconds": took}
    row |= {"steps": steps, "flops": steps * flops}
    row |= {"compile_seconds": fast.compile_seconds if fast else 0.0}
    if name == "lightly" and hardware.device.type == "cpu":
        affordable = CPU_SCORING_FLOPS_A_MINUTE * minutes / side.backbone.forward_flops(IMAGE_SIZE)
        data = _sample(data, max(affordable, 600) / (len(data.train) + len(data.test)))
    return row | _scores(network, data, side.recipe.image_size, hardware.device)


def _our_update(
    side: Side, network: nn.Module, images: np.ndarray, hardware: Hardware, seconds: float
) -> tuple[Update, FastStep]:
    recipe = side.recipe
    mixture = Mixture.whole(ArrayReader(images), recipe.image_size)
    fit_backbone(side.backbone, network, mixture, None, recipe.seed)
    step = TrainStep(build_method(side.method, network, recipe), recipe, hardware)
    flops = seconds * timing.USUAL_FLOPS_A_SECOND[hardware.device.type]
    compiled = worth_compiling(hardware, flops, flops)
    trainer = Trainer(FastStep(step, compiled), recipe, 0)
    order = SampleOrder(mixture.sizes, None, recipe.batch_size, recipe.seed)
    batches = Feed(mixture, order, hardware.device)(0, 10**12)

    def update(step: int, num_steps: int) -> None:
        trainer.num_steps = num_steps
        trainer.advance(*next(batches))

    return update, trainer.fast_step


def _their_update(side: Side, network: nn.Module, images: np.ndarray, hardware: Hardware) -> Update:
    from tradeoff.bench.with_lightly import LightlySimCLR, simclr_view

    recipe, on_gpu = side.recipe, hardware.device.type == "cuda"
    torch.manual_seed(recipe.seed)
    views = plain.TwoViews(images, simclr_view(recipe.image_size))
    batches = plain.endless_batches(views, recipe.batch_size, plain.num_cores(), on_gpu)
    loop = plain.PlainLoop(LightlySimCLR(network, 512), batches, recipe, hardware, True)

    def update(step: int, num_steps: int) -> None:
        loop.optimiser.param_groups[0]["lr"] = recipe.rate(step, num_steps)
        loop.train(1)

    return update


def _train_until(deadline: float, update: Update, device: torch.device) -> int:
    """Trains with a schedule that ends at the deadline, and returns its number of updates.

    That number is estimated again and again from the speed so far, until four fifths are done.
    """
    timing.seconds(lambda: update(0, 1000), device)  # It may compile, so it shows no speed.
    began, step, num_steps = time.perf_counter(), 1, 1000 if time.perf_counter() < deadline else 1
    while step < num_steps:
        count = min(num_steps - step, 1 + min(step // 10, 50))
        timing.seconds(lambda: [update(step + n, num_steps) for n in range(count)], device)  # noqa: B023
        step, now = step + count, time.perf_counter()
        if step < 0.8 * num_steps:
            num_steps = step + max(0, round((deadline - now) * (step - 1) / (now - began)))
    return step


def _sample(data: Labelled, share: float) -> Labelled:
    train, test = (
        permutation(len(x), 0, "scored")[: math.ceil(share * len(x))]
        for x in (data.train, data.test)
    )
    return Labelled(
        data.train[train], data.train_labels[train], data.test[test], data.test_labels[test]
    )


def _scores(network: nn.Module, data: Labelled, size: int, device: torch.device) -> Row:
    """Test accuracy with all the labels, by the product's own probes."""
    train, test = (
        extract(network, Mixture.whole(ArrayReader(images), size).chunks(), MEAN, STD, device)
        for images in (data.train, data.test)
    )
    split = LabelSplit.of(data.train_labels, None, 0, 0)
    prober = Prober(Features.of_output(train), Features.of_output(test), split, device)
    return {
        evaluation: float(
            (prober.answer(evaluation, ALL_LABELS, 0).predicted == data.test_labels).mean()
        )
        for evaluation in ("knn", "linear")
    } | {"num_labels": len(train), "num_test": len(test)}
