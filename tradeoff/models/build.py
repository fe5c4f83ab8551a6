"""From specs and a seed to a model at the start of its training."""

from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Protocol

import torch
from torch import nn

from tradeoff.data.mixture import Mixture
from tradeoff.data.order import SampleOrder
from tradeoff.data.views import plain_view
from tradeoff.models.backbones import Backbone
from tradeoff.models.method import BuiltIn, Method
from tradeoff.models.methods import METHODS, MethodSpec
from tradeoff.seeding import mix

FIT_PIXELS = 2048 * 32 * 32


class Run(Protocol):
    """What a method needs to know of its recipe."""

    @property
    def seed(self) -> int: ...
    @property
    def image_size(self) -> int: ...
    @property
    def views(self) -> int | None: ...


@contextmanager
def seeded(seed: int, purpose: str) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(mix(seed, purpose))
        yield


def build_backbone(backbone: Backbone, seed: int) -> nn.Module:
    """A seed gives every method the same start."""
    with seeded(seed, "backbone"):
        return backbone.build()


def cut_network(network: nn.Module, backbone: Backbone) -> nn.Module:
    """A backbone that has `keep_blocks`, with the weights of the longer network."""
    shorter, weights = backbone.build(), network.state_dict()
    shorter.load_state_dict({name: weights[name] for name in shorter.state_dict()})
    return shorter


def fit_backbone(
    backbone: Backbone,
    network: nn.Module,
    mixture: Mixture,
    weights: tuple[float, ...] | None,
    seed: int,
) -> None:
    """Shows a backbone that is fitted to data a sample of the mixture, drawn as training draws."""
    if backbone.fits_data:
        count = min(len(mixture), max(256, FIT_PIXELS // mixture.image_size**2))
        [sample] = SampleOrder(mixture.sizes, weights, count, mix(seed, "fit")).batches(0, 1)
        backbone.fit(network, plain_view(mixture.read(sample), *backbone.normalisation))


def freeze_all_but(backbone: Backbone, network: nn.Module, num_blocks: int) -> None:
    """Leaves the last blocks to train. Autograd then stops at the first of them.

    The frozen layers also keep their batch-norm statistics: new ones under old weights do harm.
    """
    trained = [prefix for block in backbone.blocks()[-num_blocks:] for prefix in block]
    for name, weight in network.named_parameters():
        if not any(name == prefix or name.startswith(f"{prefix}.") for prefix in trained):
            weight.requires_grad_(False)
    for module in network.modules():
        weights = list(module.parameters())
        if weights and not any(weight.requires_grad for weight in weights):
            module.stays_in_eval = True  # type: ignore[assignment]


def build_method(spec: MethodSpec, network: nn.Module, run: Run, num_images: int = 0) -> Method:
    with seeded(run.seed, "heads"):
        sizes = network, count_features(network, run.image_size)
        if spec.name in METHODS:
            method: Method = BuiltIn(*sizes, spec.settings, num_images)
        else:
            method = resolve_name(spec.name)(*sizes, **spec.options)
    method.num_views = run.views or method.num_views
    return method


@torch.no_grad()
def count_features(network: nn.Module, image_size: int) -> int:
    features = network.eval()(torch.zeros(2, 3, image_size, image_size))
    network.train()
    if features.ndim != 2:
        raise ValueError(f"a backbone must return [images, features], not {list(features.shape)}")
    return int(features.shape[1])
