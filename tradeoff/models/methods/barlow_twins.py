"""Barlow Twins: Zbontar, Jing, Misra, LeCun and Deny."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tradeoff.fields import NonNegative, Width
from tradeoff.models.heads import head_width, mean_over_pairs, mlp, product
from tradeoff.models.methods.base import SHORT_RUN, MethodSettings, Output, Parts

if TYPE_CHECKING:
    from torch import Tensor, nn


def redundancy_loss(z1: Tensor, z2: Tensor, redundancy_weight: float) -> Tensor:
    """Returns the redundancy-reduction loss of two views' embeddings z1 and z2 [B, D].

    With C their [D, D] cross-correlation over the batch:

        loss = sum over i of (1 - C_ii)^2  +  redundancy_weight * sum over i != j of C_ij^2
    """
    correlation = product(_standardise(z1).T, _standardise(z2)) / len(z1)
    diagonal = correlation.diagonal()
    off_diagonal = correlation.square().sum() - diagonal.square().sum()
    return (1 - diagonal).square().sum() + redundancy_weight * off_diagonal


def _standardise(z: Tensor) -> Tensor:
    import torch

    variance, mean = torch.var_mean(z.float(), dim=0, correction=0)
    return (z - mean) * torch.rsqrt(variance + 1e-5)


@dataclass(frozen=True)
class BarlowTwins(MethodSettings):
    takes_more_views = True
    learning_rate = 0.01
    warmup = 10 / 800

    hidden_width: Width | None = None
    embedding_width: Width | None = None
    redundancy_weight: NonNegative = 0.005

    @property
    def slow_start(self) -> tuple[int, str] | None:
        return None if self.embedding_width else (SHORT_RUN, "set a small `embedding_width`")

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        usual = head_width(num_features)
        hidden = self.hidden_width or usual
        return {"projector": mlp(num_features, hidden, hidden, self.embedding_width or usual)}

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        features = [net.backbone(view) for view in views]
        z = [net.projector(found) for found in features]
        loss = mean_over_pairs(lambda a, b: redundancy_loss(a, b, self.redundancy_weight), z)
        return Output(loss, features[0], z[0])
