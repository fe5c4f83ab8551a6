"""Loss and embedding spread, summed on the device and read back only now and then."""

import torch
from torch import Tensor, nn

from tradeoff.models.heads import unit

COLLAPSED_BELOW = 0.1
# Lower, since features are non-negative. An untrained ResNet's spread is above it.
FEATURES_COLLAPSED_BELOW = 0.03


def spread(embeddings: Tensor) -> Tensor:
    """How far the directions of [B, D] lie from their mean: 0 for a point, 1 for a sphere."""
    return unit(embeddings).var(dim=0, correction=0).sum().sqrt()


def collapsed(embedding_spread: float, feature_spread: float) -> bool:
    """A head's batch norm blows any noise up to a full sphere, so the features are asked too."""
    return embedding_spread < COLLAPSED_BELOW or feature_spread < FEATURES_COLLAPSED_BELOW


class Monitors(nn.Module):
    sums: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(3))

    def add(self, loss: Tensor, embeddings: Tensor) -> None:
        self.sums.add_(torch.stack([loss.float(), spread(embeddings), torch.ones_like(loss)]))

    def take(self) -> dict[str, float]:
        """The means since the last call. Waits for the device."""
        loss, spread, count = self.sums.tolist()
        self.sums.zero_()
        return {"loss": loss / count, "spread": spread / count}
