"""`convnet`: a frozen patch-whitening stem and a small plain network, after cifar10-airbench."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from tradeoff.fields import Limits
from tradeoff.models.backbones import Backbone, Footprint

if TYPE_CHECKING:
    from torch import Tensor, nn

PATCH, FILTERS = 4, 24
CHANNELS = 64, 128, 384
"""At width 1: two 3 x 3 convolutions, each with a max-pool, and a 1 x 1 for more features."""
WHITENING_FLOOR = 1e-3
"""Added to each variance. Grey images have none in two thirds of the directions."""


@dataclass(frozen=True)
class ConvNet(Backbone):
    names = ("convnet",)
    fits_data = True

    width: Annotated[float, Limits(ge=0.25, le=16)] = 1.0
    """Multiplies every layer's channels."""

    def card_fields(self) -> dict[str, Any]:
        channels = [8 * round(self.width * count / 8) for count in CHANNELS[: self.num_blocks]]
        return {"stem": {"kernel_size": PATCH, "channels": 2 * FILTERS}, "channels": channels}

    def loader(self) -> Callable[..., nn.Module]:
        return whitening_convnet

    def build(self) -> nn.Module:
        return whitening_convnet(self.card_fields())

    def fit(self, network: nn.Module, images: Tensor) -> None:
        fit_whitening(network.get_parameter("stem.0.weight"), images)

    def forward_flops(self, image_size: int) -> float:
        side, inputs = image_size // 2, 2 * FILTERS
        flops = 2 * side**2 * PATCH**2 * 3 * inputs
        for channels, kernel in zip(self.card_fields()["channels"], (3, 3, 1), strict=False):
            flops += 2 * side**2 * kernel**2 * inputs * channels
            side, inputs = (side + 1) // 2, channels
        return float(flops)

    def footprint(self, image_size: int) -> Footprint:
        return Footprint(1.5e5 * self.width**2, (27 + 62 * self.width) * image_size**2)

    @property
    def num_blocks(self) -> int:
        return self.keep_blocks or len(CHANNELS)

    def stages(self, network: nn.Module) -> dict[str, str | int]:
        return {f"stage{stage}": f"block{stage}" for stage in range(1, self.num_blocks + 1)}

    def blocks(self) -> list[list[str]]:
        return [[f"block{number + 1}"] for number in range(self.num_blocks)]


def fit_whitening(stem: Tensor, images: Tensor) -> None:
    """Sets a stem's filters to the patches' leading principal directions, and their negatives.

    Each is scaled to give unit variance.
    """
    import torch

    count, patch = len(stem) // 2, stem.shape[-1]
    patches = images.unfold(2, patch, patch - 1).unfold(3, patch, patch - 1)
    rows = patches.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(0, 2)
    moments = sum((part.T @ part).double() for part in rows.split(2**14)) / len(rows)
    variances, directions = torch.linalg.eigh(moments)
    filters = (directions / (variances.clamp(min=0) + WHITENING_FLOOR).sqrt()).T.flip(0)
    ramp = torch.arange(1.0, len(filters) + 1).double() ** 2
    filters *= (filters @ ramp).sgn()[:, None]  # Or each sign would be the solver's choice.
    stem.data.copy_(torch.cat([filters[:count], -filters[:count]]).view(stem.shape))


def whitening_convnet(card: dict[str, Any]) -> nn.Module:
    from torch import nn

    network, inputs = nn.Sequential(), card["stem"]["channels"]
    stem = nn.Conv2d(3, inputs, card["stem"]["kernel_size"], 2, padding=1, bias=False)
    network.add_module("stem", nn.Sequential(stem.requires_grad_(False), nn.GELU()))
    for number, channels in enumerate(card["channels"], 1):
        if number < 3:
            conv = nn.Conv2d(inputs, channels, 3, padding=1, bias=False)
            nn.init.dirac_(conv.weight.data[:inputs])  # It starts by passing its input on.
            layers = [conv, nn.MaxPool2d(2, ceil_mode=True)]
        else:
            layers = [nn.Conv2d(inputs, channels, 1, bias=False)]
        block = nn.Sequential(*layers, nn.BatchNorm2d(channels), nn.GELU())
        network.add_module(f"block{number}", block)
        inputs = channels
    # In two stages, since the gradient of a one-stage mean is not channels-last and so slower.
    pools = nn.AdaptiveAvgPool2d((1, None)), nn.AdaptiveAvgPool2d(1)
    network.add_module("pool", nn.Sequential(*pools, nn.Flatten()))
    return network
