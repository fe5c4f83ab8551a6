"""The modules with state of their own that methods are built from."""

import torch
from torch import Tensor, nn

from tradeoff.models.heads import product, unit


class Queue(nn.Module):
    """The newest `size` unit vectors, newest first. It starts random."""

    keys: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("keys", unit(torch.randn(size, width)))

    def push(self, keys: Tensor) -> None:
        self.keys.copy_(torch.cat([keys, self.keys])[: len(self.keys)])


class PrototypeHead(nn.Module):
    """DINO's head: an MLP to a bottleneck, then its cosine with each prototype."""

    def __init__(self, inputs: int, hidden: int, bottleneck: int, prototypes: int) -> None:
        super().__init__()
        layers = nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, hidden), nn.GELU()
        self.mlp = nn.Sequential(nn.BatchNorm1d(inputs), *layers, nn.Linear(hidden, bottleneck))
        self.prototypes = nn.Parameter(torch.randn(prototypes, bottleneck) / bottleneck**0.5)

    def forward(self, features: Tensor) -> Tensor:
        return product(unit(self.mlp(features)), unit(self.prototypes).T)
