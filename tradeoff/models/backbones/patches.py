"""`patches`: the baseline of random whitened patches, after Coates et al. and Thiry et al."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from tradeoff.fields import Limits
from tradeoff.models.backbones import Backbone

if TYPE_CHECKING:
    from torch import Tensor, nn

PATCH = 6
SAMPLED = 50_000
"""The patches that the whitening is estimated from."""
WHITENING_FLOOR, CONTRAST_FLOOR = 0.1, 0.04
"""Added to the variance of each direction, and of each patch, so that noise is not blown up."""


@dataclass(frozen=True)
class Patches(Backbone):
    """How strongly each quarter of an image resembles each patch of a random dictionary."""

    fits_data = True

    filters: Annotated[int, Limits(ge=1, le=4096)] = 256

    @classmethod
    def accepts(cls, name: str) -> bool:
        return name == "whitened_patches"

    def card_fields(self) -> dict[str, Any]:
        return {"patch": PATCH, "filters": self.filters, "floor": CONTRAST_FLOOR}

    def loader(self) -> Callable[..., nn.Module]:
        return patch_network

    def build(self) -> nn.Module:
        return patch_network(self.card_fields())

    def fit(self, network: nn.Module, images: Tensor) -> None:
        """Draws the dictionary, and folds the whitening into it. It takes no gradient step."""
        import torch

        from tradeoff.seeding import permutation

        every = images.unfold(2, PATCH, 3).unfold(3, PATCH, 3).permute(0, 2, 3, 1, 4, 5)
        rows = every.flatten(3).flatten(0, 2)
        rows = rows[permutation(len(rows), 0, "patches")[:SAMPLED]].double()
        variance, level = torch.var_mean(rows, dim=1, keepdim=True, correction=0)
        rows = (rows - level) / (variance + CONTRAST_FLOOR).sqrt()
        mean = rows.mean(dim=0)
        variances, axes = torch.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
        whitening = axes / (variances + WHITENING_FLOOR).sqrt() @ axes.T
        # Blank patches are all alike, so the dictionary takes those with some contrast first.
        drawn = (variance[:, 0] < CONTRAST_FLOOR / 4).int().argsort(stable=True)
        chosen = rows[drawn[torch.arange(self.filters) % len(rows)]]
        filters = torch.nn.functional.normalize((chosen - mean) @ whitening) @ whitening
        weight = network.get_parameter("cells.match.weight")
        weight.data.copy_((filters - filters.mean(dim=1, keepdim=True)).view(weight.shape))
        network.get_buffer("cells.offset").copy_((filters @ mean)[:, None, None])

    def forward_flops(self, image_size: int) -> float:
        """The work that is no convolution takes twice as long as the convolution."""
        return 3 * 2.0 * (image_size - PATCH + 1) ** 2 * 3 * PATCH**2 * self.filters

    def stages(self, network: nn.Module) -> dict[str, str | int]:
        return {"patches": "cells"}

    def readouts(self, network: nn.Module) -> list[list[str]]:
        return [["output"], ["patches"], ["patches:3x3"]]


def patch_network(card: dict[str, Any]) -> nn.Module:
    import torch
    import torch.nn.functional as F
    from torch import nn

    side = card["patch"]

    class Cells(nn.Module):
        offset: torch.Tensor

        def __init__(self) -> None:
            super().__init__()
            self.match = nn.Conv2d(3, card["filters"], side, bias=False).requires_grad_(False)
            self.register_buffer("offset", torch.zeros(card["filters"], 1, 1))

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            mean, square = (F.avg_pool2d(y.mean(1, True), side, 1) for y in (x, x * x))
            scale = (square - mean * mean + card["floor"]).rsqrt()
            likeness = self.match(x).float().mul_(scale).sub_(self.offset)
            count = min(6, int(likeness.shape[2]))
            above = F.adaptive_avg_pool2d(likeness.clamp(min=0.5), count) - 0.5
            below = -0.5 - F.adaptive_avg_pool2d(likeness.clamp_(max=-0.5), count)
            return torch.cat([above, below], dim=1).clamp(min=1e-4).sqrt()

    network = nn.Sequential()
    network.add_module("cells", Cells())
    return network.extend([nn.AdaptiveAvgPool2d(2), nn.Flatten()])
