"""Does the tuned path cost accuracy? It against plain fp32 with torchvision's views, on CIFAR-10.

    python benchmarks/accuracy.py --store STORE

The store must hold `cifar10`. Both sides start from the same weights and get the same schedule.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from torch import nn

from tradeoff.bench import plain
from tradeoff.data.augment import MEAN, STD, Augment
from tradeoff.data.beton import Beton
from tradeoff.data.feed import Feed
from tradeoff.data.mixture import ArrayReader, Mixture
from tradeoff.data.order import SampleOrder
from tradeoff.evaluation.features import extract
from tradeoff.evaluation.labels import LabelPool
from tradeoff.evaluation.probes import Prober
from tradeoff.models.backbones import named
from tradeoff.models.build import build_backbone, build_method
from tradeoff.models.method import Method
from tradeoff.models.settings import MethodSpec
from tradeoff.store.store import Store
from tradeoff.training.accelerate import FastStep
from tradeoff.training.hardware import Hardware, keep_freed_memory
from tradeoff.training.loop import Trainer
from tradeoff.training.recipe import Recipe
from tradeoff.training.step import TrainStep


def tuned(
    method: Method, images: np.ndarray, recipe: Recipe, hardware: Hardware, compiled: bool
) -> None:
    mixture = Mixture.whole(ArrayReader(images), recipe.image_size)
    order = SampleOrder(mixture.sizes, None, recipe.batch_size, recipe.seed)
    trainer = Trainer(
        FastStep(TrainStep(method, recipe, hardware), compiled),
        recipe,
        recipe.num_steps(len(images)),
    )
    trainer.run(Feed(mixture, order, hardware.device))
    if trainer.fast_step.fallbacks:
        raise SystemExit(f"This was not the tuned path. {trainer.fast_step.fallbacks[0]}")


def reference(method: Method, images: np.ndarray, recipe: Recipe, hardware: Hardware) -> None:
    torch.manual_seed(recipe.seed)
    views = plain.TwoViews(images, plain.pil_view(recipe.augment, recipe.image_size))
    workers = plain.num_cores() if hardware.device.type == "cuda" else 0
    batches = plain.endless_batches(views, recipe.batch_size, workers, False)
    fp32, steps = Hardware(hardware.device, "fp32"), recipe.num_steps(len(images))
    loop = plain.PlainLoop(plain.PlainMethod(method), batches, recipe, fp32)
    for step in range(steps):
        loop.optimiser.param_groups[0]["lr"] = recipe.rate(step, steps)
        loop.train(1)


def accuracy(
    backbone: nn.Module, splits: list[tuple[np.ndarray, np.ndarray]], device: torch.device
) -> float:
    """The default probe with the labels of all the training images, in percent."""
    train, test = (extract(backbone, [torch.from_numpy(x)], MEAN, STD, device) for x, _ in splits)
    pool = LabelPool.split(splits[0][1], None, 0, 0)
    predicted, _ = Prober(train, test, pool).predict("linear", pool.rows)
    return 100 * float((predicted == splits[1][1]).mean())


def load(store: Store, split: str, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    dataset = store.datasets.get("cifar10")
    if dataset is None:
        raise SystemExit("Run `tradeoff prepare cifar10` first.")
    beton = Beton(Path(store.files.path(f"{dataset.folder}/{split}.beton")))
    rows = np.random.default_rng(0).permutation(len(beton))[:count]
    return Mixture.whole(beton, size).read(rows).numpy(), beton.labels[rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store")
    parser.add_argument("--backbone", default="resnet_tiny")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    for name, default in (("steps", 600), ("images", 10_000), ("size", 24), ("seeds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    keep_freed_memory()
    hardware = Hardware.detect(torch.cuda.is_available(), given.precision)
    store, moco = Store(given.store), MethodSpec("moco_v2", {"queue_size": 1024})
    splits = [
        load(store, "train", given.images, given.size),
        load(store, "test", 10**6, given.size),
    ]

    fast = partial(tuned, compiled=given.compile)
    ways = {"untrained": None, "reference": reference, "tuned": fast}
    scores: dict[str, list[float]] = {name: [] for name in ways}
    for seed in range(given.seeds):
        recipe = Recipe(64, given.size, 0.02, 0.05, 0.9, 5e-4, Augment(), seed, steps=given.steps)
        for name, train in ways.items():
            backbone = build_backbone(named(given.backbone), seed)
            if train:
                method = build_method(moco, backbone, recipe)
                train(method, splits[0][0], recipe, hardware)
            scores[name].append(accuracy(backbone, splits, hardware.device))
            print(f"seed {seed} {name}: {scores[name][-1]:.2f}", flush=True)
    gaps = np.subtract(scores["tuned"], scores["reference"])
    margin = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps)
    print(f"{hardware.name}, {hardware.precision}, {'compiled' if given.compile else 'eager'}")
    for name, values in scores.items():
        print(f"{name}: {np.mean(values):.2f}, sd {np.std(values, ddof=1):.2f}")
    print(f"tuned - reference: {gaps.mean():+.2f}, sd {gaps.std(ddof=1):.2f}, 95% +-{margin:.2f}")


if __name__ == "__main__":
    main()
