"""BYOL: Grill et al., "Bootstrap your own latent"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tradeoff.fields import BelowOne, Width
from tradeoff.models.heads import cosine_ema, frozen_copy, head_width, mlp, unit, update_ema
from tradeoff.models.methods.base import SHORT_RUN, MethodSettings, Output, Parts

if TYPE_CHECKING:
    from torch import Tensor, nn


def regression_loss(q: Tensor, z: Tensor) -> Tensor:
    """Returns the mean squared distance between normalised predictions q and targets z [B, D].

    For unit vectors, |q - z|^2 = 2 - 2 q . z.
    """
    return 2 - 2 * (unit(q) * unit(z)).sum(dim=1).mean()


@dataclass(frozen=True)
class BYOL(MethodSettings):
    passes = 8
    warmup = 10 / 800

    hidden_width: Width | None = None
    embedding_width: Width = 256
    ema: BelowOne = 0.99

    @property
    def slow_start(self) -> tuple[int, str] | None:
        return (SHORT_RUN, "lower `ema`") if self.ema >= 0.99 else None

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        hidden, width = self.hidden_width or head_width(num_features), self.embedding_width
        projector, predictor = mlp(num_features, hidden, width), mlp(width, hidden, width)
        target = frozen_copy(backbone, projector)
        return {"projector": projector, "predictor": predictor, "target": target}

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        features = [net.backbone(view) for view in views]
        z1, z2 = net.projector(features[0]), net.projector(features[1])
        target1, target2 = net.target(views[0]), net.target(views[1])
        first = regression_loss(net.predictor(z1), target2)
        return Output(first + regression_loss(net.predictor(z2), target1), features[0], z1)

    def after_step(self, net: Any, keys: Tensor, progress: Tensor) -> None:
        update_ema(net.target, [net.backbone, net.projector], cosine_ema(self.ema, progress))
