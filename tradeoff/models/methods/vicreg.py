"""VICReg: Bardes, Ponce and LeCun, "Variance-invariance-covariance regularization"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tradeoff.fields import NonNegative, Width
from tradeoff.models.heads import head_width, mean_over_pairs, mlp, product
from tradeoff.models.methods.base import MethodSettings, Output, Parts

if TYPE_CHECKING:
    from torch import Tensor, nn


def vicreg_terms(z1: Tensor, z2: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the invariance, variance and covariance terms for embeddings z1 and z2 [B, D].

    With C the [D, D] covariance of one view's embeddings over the batch:

        invariance = mean of (z1 - z2)^2
        variance   = mean over i of max(0, 1 - sqrt(C_ii + 0.0001)), averaged over the two views
        covariance = sum over i != j of C_ij^2 / D, added up over the two views
    """
    import torch.nn.functional as F

    z1, z2 = z1.float(), z2.float()
    variance = (_variance(z1) + _variance(z2)) / 2
    return F.mse_loss(z1, z2), variance, _covariance(z1) + _covariance(z2)


def _variance(z: Tensor) -> Tensor:
    return (1 - (z.var(dim=0) + 1e-4).sqrt()).relu().mean()


def _covariance(z: Tensor) -> Tensor:
    centred = z - z.mean(dim=0)
    covariance = product(centred.T, centred) / (len(z) - 1)
    return (covariance.square().sum() - covariance.diagonal().square().sum()) / z.shape[1]


@dataclass(frozen=True)
class VICReg(MethodSettings):
    takes_more_views = True
    learning_rate = 0.02
    warmup = 10 / 800

    hidden_width: Width | None = None
    embedding_width: Width | None = None
    invariance_weight: NonNegative = 25.0
    variance_weight: NonNegative = 25.0
    covariance_weight: NonNegative = 1.0

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        usual = head_width(num_features)
        hidden = self.hidden_width or usual
        return {"expander": mlp(num_features, hidden, hidden, self.embedding_width or usual)}

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        features = [net.backbone(view) for view in views]
        z = [net.expander(found) for found in features]
        return Output(mean_over_pairs(self.pair_loss, z), features[0], z[0])

    def pair_loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        import torch

        weights = self.invariance_weight, self.variance_weight, self.covariance_weight
        terms = zip(weights, vicreg_terms(z1, z2), strict=True)
        return torch.stack([weight * term for weight, term in terms]).sum()
