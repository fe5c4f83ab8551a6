"""A backbone is the network that pre-training leaves behind. Each family is one module here.

Planning imports these modules, so they import torch only inside the functions that need it.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from tradeoff.data.augment import MEAN, STD
from tradeoff.specs import Ref, later, to_json

if TYPE_CHECKING:
    from torch import Tensor, nn

WIDEST_READOUTS = 8192
"""The most features of an image that are kept besides the output."""


class Footprint(NamedTuple):
    weights: float
    activations: float
    """The values that all its layers give for one image."""


@dataclass(frozen=True)
class Backbone:
    """A spec. A subclass's own fields are the settings that a sweep file may give it."""

    names: ClassVar[tuple[str, ...]] = ()
    fits_data: ClassVar[bool] = False
    """Whether `fit` must see some of the mixture before training."""

    name: str
    code: Ref | None = None
    """The source of a user's own backbone."""
    keep_blocks: int | None = later(None)
    """The network ends after this block, in a pooled output. None for all of them."""

    @classmethod
    def accepts(cls, name: str) -> bool:
        return name in cls.names

    @staticmethod
    def class_for(name: str) -> type[Backbone]:
        for family in families():
            if family.accepts(name):
                return family
        raise ValueError(f"`{name}` is no backbone of this version of tradeoff")

    def build(self) -> nn.Module:
        """A network with random weights that maps [B, 3, S, S] to [B, features]."""
        raise NotImplementedError

    def skeleton(self) -> nn.Module:
        """The network on the `meta` device, where it has shapes but takes no memory."""
        return _skeleton(self)

    def num_features(self, image_size: int) -> int:
        import torch

        with torch.device("meta"):
            return self.skeleton()(torch.empty(1, 3, image_size, image_size)).shape[1]

    @property
    def num_blocks(self) -> int:
        """What `keep_blocks` counts: stages, or a transformer's blocks. 0 if it cannot be cut."""
        return 0

    def cut(self, keep_blocks: int | None) -> Backbone:
        return (
            self
            if keep_blocks in (None, self.num_blocks)
            else replace(self, keep_blocks=keep_blocks)
        )

    def forward_flops(self, image_size: int) -> float:
        """For one image, with a multiplication and its addition counted as two."""
        raise NotImplementedError

    def reading_flops(self, image_size: int) -> float:
        """The same with all its readouts."""
        return self.forward_flops(image_size)

    def footprint(self, image_size: int) -> Footprint:
        """For estimates of memory. A backbone that does not say is taken for a ResNet-18."""
        return named("resnet18").footprint(image_size)

    def loader(self) -> Callable[..., nn.Module]:
        """A function from `card_fields` to the network. An export carries a copy of its source."""
        raise NotImplementedError

    def card_fields(self) -> dict[str, Any]:
        """What `loader` needs to find in an export's card."""
        return {}

    def fit(self, network: nn.Module, images: Tensor) -> None:
        """Sets the weights that come from data, given normalised images [n, 3, S, S]."""

    def sized_for(self, samples: int) -> Backbone:
        """With any size that follows the number of images that training will see."""
        return self

    def blocks(self) -> list[list[str]]:
        """What `train_blocks` counts, from input to output: each block's parameters, by prefix."""
        return []

    def stages(self, network: nn.Module) -> dict[str, str | int]:
        """The layers that a readout can take, from input to output, by their names in results.

        Each is the path of a module that gives [B, C, H, W], or its index among timm's
        intermediates. A module that the forward pass does not reach is given the images.
        """
        return {}

    def readouts(self, network: nn.Module) -> list[list[str]]:
        """The parts of each readout that is worth trying. The first is the safe one.

        The last stage is the most bound to what the network was trained on, so most take the two
        before it.
        """
        *earlier, last = list(self.stages(network))[-3:] or [""]
        if not earlier:
            return [["output"]]
        grids = [f"{stage}:2x2" for stage in earlier]
        return [
            *([*earlier, "output"], ["output"], [earlier[-1], "output"], earlier),
            *([*grids, "output"], [f"{earlier[0]}:4x4", grids[-1]], [*grids, f"{last}:2x2"]),
        ]

    def problem(self, image_size: int) -> str | None:
        """Why it cannot be built, or cannot take images of this size."""
        return None

    @property
    def image_size(self) -> int:
        """The default for pre-training."""
        return 32

    @property
    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The mean and the deviation of its input."""
        return MEAN, STD

    @property
    def options(self) -> dict[str, Any]:
        return {name: v for name, v in to_json(self).items() if name not in ("name", "code")}

    @property
    def label(self) -> str:
        """For the `backbone` column: the name, with the settings that are not the defaults."""
        defaults = type(self)(self.name).options
        changed = [f"{name}={v}" for name, v in self.options.items() if v != defaults.get(name)]
        return f"{self.name}({', '.join(changed)})" if changed else self.name


@cache
def _skeleton(backbone: Backbone) -> nn.Module:
    import torch

    try:
        with torch.device("meta"):
            return backbone.build().eval()
    except RuntimeError:  # It reads a tensor while it is built, as RegNet does in timm 1.0.21.
        return backbone.build().to("meta").eval()


@cache
def families() -> list[type[Backbone]]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return Backbone.__subclasses__()


def built_in() -> list[str]:
    return [name for family in families() for name in family.names]


def named(name: str, **options: Any) -> Backbone:
    return Backbone.class_for(name)(name, **options)


def nearest_size(backbone: Backbone, size: int) -> int:
    """The closest image size that it takes, such as a multiple of a transformer's patch."""
    near = sorted(range(max(8, size - 32), size + 33), key=lambda side: (abs(side - size), -side))
    return next((side for side in near if not backbone.problem(side)), backbone.image_size)
