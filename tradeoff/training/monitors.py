"""Loss and embedding spread, summed on the device and read back only now and then."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from tradeoff.models.heads import unit

COLLAPSED_BELOW = 0.1
# Lower, since features are non-negative. An untrained ResNet's spread is above it.
FEATURES_COLLAPSED_BELOW = 0.03


def spread(embeddings: Tensor) -> Tensor:
    """Returns the root of the total variance of the L2-normalised rows of [B, D].

    It is 0 if all point one way, and 1 if they cover the sphere.
    """
    return unit(embeddings).var(dim=0, correction=0).sum().sqrt()


def collapsed(embedding_spread: float, feature_spread: float) -> bool:
    """Says whether the embeddings or the features hardly vary between images.

    The embeddings alone cannot tell, since a batch norm scales any noise up to a full sphere.
    """
    return embedding_spread < COLLAPSED_BELOW or feature_spread < FEATURES_COLLAPSED_BELOW


class BeforeLastNorm(nn.Module):
    """Runs a network, and returns the input of its last layer if that layer is a batch norm.

    That is where a collapse can be seen. Any other network's output is returned as it is.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        last_call: list[Tensor] = []

        def remember(norm: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            last_call[:] = inputs[0], output

        with ExitStack() as hooks:
            for layer in self.network.modules():
                if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                    hooks.enter_context(layer.register_forward_hook(remember))
            features = self.network(images)
        if last_call and torch.equal(last_call[1].flatten(1), features):
            return last_call[0].flatten(1)
        return features


class Monitors(nn.Module):
    sums: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(3))

    def add(self, loss: Tensor, embeddings: Tensor) -> None:
        self.sums.add_(torch.stack([loss.float(), spread(embeddings), torch.ones_like(loss)]))

    def take(self) -> dict[str, float]:
        """Returns the means since the last call. It waits for the device."""
        loss, spread, count = self.sums.tolist()
        self.sums.zero_()
        return {"loss": loss / count, "spread": spread / count}
