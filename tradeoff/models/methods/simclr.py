"""SimCLR: Chen, Kornblith, Norouzi and Hinton, "A simple framework for contrastive learning"."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tradeoff.models.heads import head_width, mlp, product, unit
from tradeoff.models.method import Method, Output


def nt_xent(z1: Tensor, z2: Tensor, temperature: float) -> Tensor:
    """Each of the 2B embeddings must pick its other view out of the other 2B - 1."""
    z = unit(torch.cat([z1, z2]))
    index = torch.arange(len(z), device=z.device)
    logits = product(z / temperature, z.T).masked_fill(index[:, None] == index, float("-inf"))
    return F.cross_entropy(logits, (index + len(z1)) % len(z))


class SimCLR(Method):
    def __init__(
        self,
        backbone: nn.Module,
        num_features: int,
        *,
        hidden_width: int | None,
        embedding_width: int,
        temperature: float,
    ) -> None:
        super().__init__(backbone, num_features)
        hidden_width = hidden_width or head_width(num_features)
        self.projector = mlp(num_features, hidden_width, embedding_width, last_norm=True)
        self.temperature = temperature

    def loss(self, views: list[Tensor]) -> Output:
        features = [self.backbone(view) for view in views]
        z1, z2 = self.projector(features[0]), self.projector(features[1])
        return Output(nt_xent(z1, z2, self.temperature), features[0], z1)
