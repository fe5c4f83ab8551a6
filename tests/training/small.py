"""Small models and batches of real images, for tests of the loop."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from sklearn.datasets import load_sample_image
from torch import nn

from tradeoff.data.augment import Augment, draw_views
from tradeoff.data.feed import Feed
from tradeoff.data.mixture import ArrayReader, Mixture
from tradeoff.data.order import SampleOrder
from tradeoff.models.build import build_method, seeded
from tradeoff.models.methods import METHODS, MethodSpec
from tradeoff.training.accelerate import FastStep
from tradeoff.training.hardware import Hardware
from tradeoff.training.loop import Trainer
from tradeoff.training.recipe import Recipe
from tradeoff.training.step import TrainStep, views_of

SIZE, BATCH = 8, 16
CPU = Hardware(torch.device("cpu"), "fp32")
RECIPE = Recipe(BATCH, SIZE, 0.01, 0.1, 0.9, 5e-4, Augment(), seed=0)


@cache
def photo_tiles(size=SIZE, count=64):
    """Pieces of a real photograph."""
    photo = load_sample_image("china.jpg")[::3, ::3]
    rng = np.random.default_rng(0)
    corners = rng.integers(0, np.array(photo.shape[:2]) - size, (count, 2))
    return np.stack([photo[top : top + size, left : left + size] for top, left in corners])


def small_backbone(*extra):
    with seeded(0, "test"):
        layers = nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU()
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), *extra)


def small_method(name, backbone=None, views=None, **options):
    if hasattr(METHODS[name], "queue_size"):
        options.setdefault("queue_size", 40)
    if name == "dino":
        options = {"prototypes": 32, "embedding_width": 8, "small_views": 0} | options
    spec = MethodSpec(name, options)
    return build_method(spec, backbone or small_backbone(), recipe(views=views), len(photo_tiles()))


def small_trainer(method, recipe, num_steps, hardware=CPU, compiled=False):
    return Trainer(FastStep(TrainStep(method, recipe, hardware), compiled), recipe, num_steps)


def small_views(count):
    images, _, draws, _ = step_inputs(count)
    return views_of(RECIPE, count).make(images, draws)


def small_feed(device=CPU.device, resident=None):
    mixture = Mixture.whole(ArrayReader(photo_tiles()), SIZE)
    return Feed(mixture, SampleOrder(mixture.sizes, None, BATCH, 0), device, resident)


def step_inputs(num_views, step=0, device="cpu"):
    draws = torch.from_numpy(draw_views(Augment(), (num_views, BATCH), SIZE, 0, step))
    images = torch.from_numpy(photo_tiles()[step : step + BATCH])
    schedule = torch.tensor([0.01 / (step + 1), 0.01, step / 10])
    return [tensor.to(device) for tensor in (images, torch.arange(BATCH), draws, schedule)]


def recipe(**changes):
    return replace(RECIPE, **changes)


class KeptCheckpoints:
    """Keeps every save, and resumes from the one that `start` names."""

    def __init__(self, start=None):
        self.saved, self.start = {}, start

    def newest(self):
        return self.start

    def save(self, step, data):
        self.saved[step] = data
