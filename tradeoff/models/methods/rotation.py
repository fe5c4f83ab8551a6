"""Rotation: Gidaris, Singh and Komodakis, "Predicting image rotations"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tradeoff.models.methods.base import MethodSettings, Output, Parts

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True)
class Rotation(MethodSettings):
    passes = 12
    learning_rate = 0.2
    num_views = 1

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        from torch import nn

        return {"classifier": nn.Linear(num_features, 4)}

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        """Shows each image at all four quarter turns in one batch, and asks which is which."""
        import torch

        last, count = views[0].permute(0, 2, 3, 1), len(views[0])
        turned = torch.cat([last.rot90(turns, (1, 2)) for turns in range(4)]).contiguous()
        features = net.backbone(turned.permute(0, 3, 1, 2))
        turns = torch.arange(4 * count, device=last.device) // count
        loss = torch.nn.functional.cross_entropy(net.classifier(features).float(), turns)
        return Output(loss, features[:count], features)
