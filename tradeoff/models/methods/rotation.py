"""Rotation: Gidaris, Singh and Komodakis, "Predicting image rotations"."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tradeoff.models.method import Method, Output


class Rotation(Method):
    """Shows each image at all four quarter turns in one batch, and asks which is which."""

    num_views = 1

    def __init__(self, backbone: nn.Module, num_features: int) -> None:
        super().__init__(backbone, num_features)
        self.classifier = nn.Linear(num_features, 4)

    def loss(self, views: list[Tensor]) -> Output:
        last, count = views[0].permute(0, 2, 3, 1), len(views[0])
        turned = torch.cat([last.rot90(turns, (1, 2)) for turns in range(4)]).contiguous()
        features = self.backbone(turned.permute(0, 3, 1, 2))
        turns = torch.arange(4 * count, device=last.device) // count
        loss = F.cross_entropy(self.classifier(features).float(), turns)
        return Output(loss, features[:count], features)
