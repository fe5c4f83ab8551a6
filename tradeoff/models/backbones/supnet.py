"""`supnet`: a small network for supervised training from scratch, after cifar10-airbench."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from tradeoff.fields import Limits
from tradeoff.models.backbones import Backbone, Footprint
from tradeoff.models.backbones.convnet import fit_whitening

if TYPE_CHECKING:
    from torch import Tensor, nn

PATCH, FILTERS = 2, 12
CHANNELS = 32, 96, 128
"""At width 1. A block is a convolution, a max-pool, and a second convolution."""


@dataclass(frozen=True)
class SupNet(Backbone):
    """It is deeper than `convnet`, which pays with labels and does not without them."""

    names = ("supnet",)
    fits_data = True

    width: Annotated[float, Limits(ge=0.25, le=16)] = 1.0
    """Multiplies every layer's channels."""

    def card_fields(self) -> dict[str, Any]:
        channels = [8 * round(self.width * count / 8) for count in CHANNELS]
        return {"stem": {"kernel_size": PATCH, "channels": 2 * FILTERS}, "channels": channels}

    def loader(self) -> Callable[..., nn.Module]:
        return supnet

    def build(self) -> nn.Module:
        return supnet(self.card_fields())

    def fit(self, network: nn.Module, images: Tensor) -> None:
        fit_whitening(network.get_parameter("stem.0.weight"), images)

    def forward_flops(self, image_size: int) -> float:
        side, inputs = image_size - 1, 2 * FILTERS
        flops = 2 * side**2 * PATCH**2 * 3 * inputs
        for channels in self.card_fields()["channels"]:
            flops += 18 * channels * (side**2 * inputs + (side // 2) ** 2 * channels)
            side, inputs = side // 2, channels
        return float(flops)

    def footprint(self, image_size: int) -> Footprint:
        return Footprint(4e5 * self.width**2, (48 + 120 * self.width) * image_size**2)

    def problem(self, image_size: int) -> str | None:
        return "`supnet` needs images of at least 16 pixels" if image_size < 16 else None

    def stages(self, network: nn.Module) -> dict[str, str | int]:
        return {f"stage{n + 1}": f"block{n + 1}" for n in range(len(CHANNELS))}

    def blocks(self) -> list[list[str]]:
        return [[f"block{n + 1}"] for n in range(len(CHANNELS))]


def supnet(card: dict[str, Any]) -> nn.Module:
    from torch import nn

    def layer(inputs: int, outputs: int, *pool: nn.Module) -> list[nn.Module]:
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        nn.init.dirac_(conv.weight.data[:inputs])  # It starts by passing its input on.
        return [conv, *pool, nn.BatchNorm2d(outputs, momentum=0.3), nn.GELU()]

    class Pool(nn.Module):
        def forward(self, x: Tensor) -> Tensor:
            # With the channels last, so that the gradient is too. The factor steadies the logits.
            return 0.25 * x.permute(0, 2, 3, 1).mean((1, 2))

    network, inputs = nn.Sequential(), card["stem"]["channels"]
    stem = nn.Conv2d(3, inputs, card["stem"]["kernel_size"], bias=False)
    network.add_module("stem", nn.Sequential(stem.requires_grad_(False), nn.GELU()))
    for number, channels in enumerate(card["channels"], 1):
        layers = *layer(inputs, channels, nn.MaxPool2d(2)), *layer(channels, channels)
        network.add_module(f"block{number}", nn.Sequential(*layers))
        inputs = channels
    network.add_module("pool", Pool())
    return network
