"""BYOL: Grill et al., "Bootstrap your own latent"."""

import math

import torch
from torch import Tensor, nn

from tradeoff.models.heads import follow, frozen_copy, head_width, mlp, unit
from tradeoff.models.method import Method, Output


def regression_loss(q: Tensor, z: Tensor) -> Tensor:
    """The squared distance between the directions of predictions q [B, D] and targets z [B, D]."""
    return 2 - 2 * (unit(q) * unit(z)).sum(dim=1).mean()


class BYOL(Method):
    def __init__(
        self,
        backbone: nn.Module,
        num_features: int,
        *,
        hidden_width: int | None,
        embedding_width: int,
        ema: float,
    ) -> None:
        super().__init__(backbone, num_features)
        hidden_width = hidden_width or head_width(num_features)
        self.projector = mlp(num_features, hidden_width, embedding_width)
        self.predictor = mlp(embedding_width, hidden_width, embedding_width)
        self.target = frozen_copy(backbone, self.projector)
        self.ema = ema

    def loss(self, views: list[Tensor]) -> Output:
        features = [self.backbone(view) for view in views]
        z1, z2 = self.projector(features[0]), self.projector(features[1])
        with torch.no_grad():
            target1, target2 = self.target(views[0]), self.target(views[1])
        first = regression_loss(self.predictor(z1), target2)
        return Output(first + regression_loss(self.predictor(z2), target1), features[0], z1)

    def after_step(self, keys: Tensor | None, progress: Tensor) -> None:
        ema = 1 - (1 - self.ema) * (torch.cos(math.pi * progress) + 1) / 2
        follow(self.target, [self.backbone, self.projector], ema)
