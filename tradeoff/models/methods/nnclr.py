"""NNCLR: Dwibedi et al., "With a little help from my friends"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tradeoff.fields import Count, Positive, Width
from tradeoff.models.heads import head_width, mlp, product, unit
from tradeoff.models.methods.base import MethodSettings, Output, Parts

if TYPE_CHECKING:
    from torch import Tensor, nn


def neighbour_loss(z: Tensor, p: Tensor, support: Tensor, temperature: float) -> Tensor:
    """Returns the InfoNCE loss between the nearest neighbours of z [B, D] and predictions p [B, D].

    With n_i the vector of the support set [K, D] that is nearest to z_i, p normalised, and t the
    temperature, it is the mean over i of -log softmax_j(n_i . p_j / t) at j = i.
    """
    import torch

    neighbours = support.index_select(0, product(unit(z.detach()), support.T).argmax(dim=1))
    logits = product(neighbours / temperature, unit(p).T)
    return torch.nn.functional.cross_entropy(logits, torch.arange(len(z), device=z.device))


@dataclass(frozen=True)
class NNCLR(MethodSettings):
    hidden_width: Width | None = None
    embedding_width: Width = 256
    predictor_width: Width | None = None
    queue_size: Count = 4096
    temperature: Positive = 0.1

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        from tradeoff.models.layers import Queue

        usual, width = head_width(num_features), self.embedding_width
        return {
            "projector": mlp(num_features, self.hidden_width or usual, width, last_norm=True),
            "predictor": mlp(width, self.predictor_width or 2 * usual, width),
            "support": Queue(self.queue_size, width),
        }

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        features = [net.backbone(view) for view in views]
        z1, z2 = net.projector(features[0]), net.projector(features[1])
        first = neighbour_loss(z1, net.predictor(z2), net.support.keys, self.temperature)
        second = neighbour_loss(z2, net.predictor(z1), net.support.keys, self.temperature)
        return Output((first + second) / 2, features[0], z1, unit(z1.detach()))

    def after_step(self, net: Any, keys: Tensor, progress: Tensor) -> None:
        net.support.push(keys)
