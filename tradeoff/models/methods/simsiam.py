"""SimSiam: Chen and He, "Exploring simple Siamese representation learning"."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from tradeoff.fields import Width
from tradeoff.models.heads import head_width, mlp, unit
from tradeoff.models.methods.base import SHORT_RUN, MethodSettings, Output, Parts

if TYPE_CHECKING:
    from torch import Tensor, nn


def negative_cosine(p: Tensor, z: Tensor) -> Tensor:
    """Returns the mean of -cos(p, stop_gradient(z)), for predictions p and targets z [B, D]."""
    return -(unit(p) * unit(z.detach())).sum(dim=1).mean()


@dataclass(frozen=True)
class SimSiam(MethodSettings):
    takes_more_views = True
    warmup = 10 / 800

    hidden_width: Width | None = None
    embedding_width: Width | None = None
    predictor_width: Width | None = None
    projector_layers: Literal[2, 3] = 2
    constant_predictor_rate: bool = True

    @property
    def slow_start(self) -> tuple[int, str] | None:
        return SHORT_RUN, "try another `learning_rate`"

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        hidden = [self.hidden_width or head_width(num_features)] * (self.projector_layers - 1)
        width = self.embedding_width or head_width(num_features)
        return {
            "projector": mlp(num_features, *hidden, width, last_norm=True),
            "predictor": mlp(width, self.predictor_width or max(1, width // 4), width),
        }

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        import torch

        features = [net.backbone(view) for view in views]
        z = [net.projector(found) for found in features]
        # With more than two views, each predicts the mean of the others, as in FastSiam.
        others = [torch.stack(z[:n] + z[n + 1 :]).mean(dim=0) for n in range(len(z))]
        losses = [negative_cosine(net.predictor(a), b) for a, b in zip(z, others, strict=True)]
        return Output(torch.stack(losses).mean(), features[0], z[0])

    def constant_rate_parameters(self, net: Any) -> Iterable[nn.Parameter]:
        return net.predictor.parameters() if self.constant_predictor_rate else ()
