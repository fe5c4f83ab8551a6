"""NNCLR: Dwibedi et al., "With a little help from my friends"."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tradeoff.models.heads import Queue, head_width, mlp, product, unit
from tradeoff.models.method import Method, Output


def neighbour_loss(z: Tensor, p: Tensor, support: Tensor, temperature: float) -> Tensor:
    """The neighbour of z [B, D] in the support set [K, D] must pick its image's p [B, D]."""
    neighbours = support.index_select(0, product(unit(z.detach()), support.T).argmax(dim=1))
    logits = product(neighbours / temperature, unit(p).T)
    return F.cross_entropy(logits, torch.arange(len(z), device=z.device))


class NNCLR(Method):
    def __init__(
        self,
        backbone: nn.Module,
        num_features: int,
        *,
        hidden_width: int | None,
        embedding_width: int,
        predictor_width: int | None,
        queue_size: int,
        temperature: float,
    ) -> None:
        super().__init__(backbone, num_features)
        hidden_width = hidden_width or head_width(num_features)
        predictor_width = predictor_width or 2 * head_width(num_features)
        self.projector = mlp(num_features, hidden_width, embedding_width, last_norm=True)
        self.predictor = mlp(embedding_width, predictor_width, embedding_width)
        self.support = Queue(queue_size, embedding_width)
        self.temperature = temperature

    def loss(self, views: list[Tensor]) -> Output:
        features = [self.backbone(view) for view in views]
        z1, z2 = self.projector(features[0]), self.projector(features[1])
        first = neighbour_loss(z1, self.predictor(z2), self.support.keys, self.temperature)
        second = neighbour_loss(z2, self.predictor(z1), self.support.keys, self.temperature)
        return Output((first + second) / 2, features[0], z1, unit(z1.detach()))

    def after_step(self, keys: Tensor | None, progress: Tensor) -> None:
        assert keys is not None
        self.support.push(keys)
