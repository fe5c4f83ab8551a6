"""DIET: Balestriero, "Unsupervised learning on a DIET". Each image is a class of its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tradeoff.fields import BelowOne
from tradeoff.models.methods.base import MethodSettings, Output, Parts

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True)
class DIET(MethodSettings):
    passes = 3
    learning_rate = 0.3
    warmup = 0.1
    num_views = 1
    needs_num_images = True

    label_smoothing: BelowOne = 0.3

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        from torch import nn

        classifier = nn.Linear(num_features, num_images, bias=False)
        # At zero it sends the backbone no gradient, so the head learns before the features move.
        nn.init.zeros_(classifier.weight)
        return {"classifier": classifier}

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        import torch.nn.functional as F

        assert positions is not None
        features = net.backbone(views[0])
        logits = net.classifier(features).float()
        loss = F.cross_entropy(logits, positions, label_smoothing=self.label_smoothing)
        return Output(loss, features, features.float() - features.float().mean(dim=0))
