"""`patchnet`: a `convnet` that grows with its training, beside a dictionary of whitened patches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from tradeoff.fields import Limits
from tradeoff.models.backbones import Backbone, Footprint
from tradeoff.models.backbones.convnet import ConvNet, whitening_convnet
from tradeoff.models.backbones.patches import Patches, patch_network

if TYPE_CHECKING:
    from torch import Tensor, nn

DICTIONARY = Patches("whitened_patches", filters=192)
DEEP_FROM_WIDTH = 1.75


@dataclass(frozen=True)
class PatchNet(Backbone):
    """The patches are a branch that only readouts take, so they cost training nothing."""

    names = ("patchnet",)
    fits_data = True

    width: Annotated[float, Limits(ge=0.25, le=16)] | None = None
    """As `convnet`'s. By default it follows the number of images that training sees."""

    def sized_for(self, samples: int) -> Backbone:
        """The cost of an image, and the number of images, each grow as the root of the compute."""
        fitting = min(16, max(1, round(4 * (samples / 10_000) ** 0.25) / 4))
        return replace(self, width=self.width or float(fitting))

    @property
    def _trunk(self) -> ConvNet:
        return ConvNet("convnet", width=self.width or 1.0)

    def card_fields(self) -> dict[str, Any]:
        deep = self._trunk.width >= DEEP_FROM_WIDTH
        return self._trunk.card_fields() | DICTIONARY.card_fields() | {"residual": deep}

    def loader(self) -> Callable[..., nn.Module]:
        return patchnet

    def build(self) -> nn.Module:
        return patchnet(self.card_fields())

    def fit(self, network: nn.Module, images: Tensor) -> None:
        self._trunk.fit(network.get_submodule("trunk"), images)
        DICTIONARY.fit(network.get_submodule("patches"), images)

    def forward_flops(self, image_size: int) -> float:
        card, side = self.card_fields(), (image_size // 2 + 3) // 4
        residual = card["residual"] * 9 * side**2 * card["channels"][1] ** 2
        return self._trunk.forward_flops(image_size) + 2 * residual

    def reading_flops(self, image_size: int) -> float:
        return self.forward_flops(image_size) + DICTIONARY.forward_flops(image_size)

    def footprint(self, image_size: int) -> Footprint:
        weights, activations = self._trunk.footprint(image_size)
        return Footprint(3 * weights, 1.2 * activations)

    def blocks(self) -> list[list[str]]:
        return [[f"trunk.{name}"] for [name] in self._trunk.blocks()]

    def stages(self, network: nn.Module) -> dict[str, str | int]:
        trunk = {name: f"trunk.{path}" for name, path in self._trunk.stages(network).items()}
        return {**trunk, "patches": "patches.cells"}

    def readouts(self, network: nn.Module) -> list[list[str]]:
        learnt = ["stage2:2x2", "stage3"]
        fine = ["patches:3x3"]
        return [[*learnt, "patches:2x2"], learnt, ["stage3"], [*learnt, *fine], fine]


def patchnet(card: dict[str, Any]) -> nn.Module:
    from torch import nn

    _, middle, last = card["channels"]

    class Residual(nn.Sequential):
        def forward(self, x: Tensor) -> Tensor:
            return x + super().forward(x)

    trunk: Any = whitening_convnet(card)
    del trunk.pool
    if card["residual"]:
        conv = nn.Conv2d(middle, middle, 3, padding=1, bias=False)
        trunk.block2.append(Residual(conv, norm := nn.BatchNorm2d(middle), nn.GELU()))
        nn.init.constant_(norm.weight, 0.3)
    patches = patch_network(card)

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.trunk, self.patches = trunk, patches
            self.norm = nn.BatchNorm1d(last, affine=False)  # It gains kNN two or three points.

        def forward(self, x: Tensor) -> Tensor:
            # With the channels last, so that the gradient is too.
            return self.norm(self.trunk(x).permute(0, 2, 3, 1).mean((1, 2)))

    return Network()
