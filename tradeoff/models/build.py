"""From a name and a seed to a freshly initialised model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

import torch
from torch import nn

from tradeoff.models.backbones import build_resnet, count_features
from tradeoff.models.method import Method
from tradeoff.models.settings import BACKBONES, METHODS
from tradeoff.seeding import mix


@contextmanager
def seeded(seed: int, purpose: str) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(mix(seed, purpose))
        yield


def build_backbone(name: str, seed: int) -> nn.Module:
    """`name` is built in, or a `module:function`. A seed gives every method the same start."""
    with seeded(seed, "backbone"):
        return build_resnet(BACKBONES[name]) if name in BACKBONES else resolve_name(name)()


def build_method(
    name: str, options: Mapping[str, Any], backbone: nn.Module, image_size: int, seed: int
) -> Method:
    """`name` is built in, or a `module:Class`."""
    method = resolve_name(METHODS[name].module if name in METHODS else name)
    with seeded(seed, "heads"):
        return method(backbone, count_features(backbone, image_size), **options)
