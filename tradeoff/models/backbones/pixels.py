"""`pixels`: the baseline that has no weights at all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tradeoff.models.backbones import Backbone

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Pixels(Backbone):
    """Its output is the image at 16 x 16."""

    @classmethod
    def accepts(cls, name: str) -> bool:
        return name == "pixels"

    def loader(self) -> Callable[..., nn.Module]:
        return pixel_network

    def build(self) -> nn.Module:
        return pixel_network({})

    def forward_flops(self, image_size: int) -> float:
        return 100.0 * image_size**2

    def stages(self, network: nn.Module) -> dict[str, str | int]:
        return {"pixels": "0"}

    def readouts(self, network: nn.Module) -> list[list[str]]:
        return [["output"], ["pixels:8x8"], ["pixels:32x32"]]


def pixel_network(card: dict[str, Any]) -> nn.Module:
    from torch import nn

    return nn.Sequential(nn.Identity(), nn.AdaptiveAvgPool2d(16), nn.Flatten())
