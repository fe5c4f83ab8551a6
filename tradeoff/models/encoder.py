"""Loading an encoder and preparing its input: one path for all encoders, and for exports."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from data_prep.images.geometry import kept_box
from tradeoff.data.views import plain_view, resize
from tradeoff.models.card import Card


def prepare_input(images: Tensor, card: dict[str, Any]) -> Tensor:
    """uint8 [B, 3, H, W] or [B, H, W, 3] on the CPU to the encoder's input.

    It takes the largest centred square, as `prepare --crop` does, then resizes and normalises.
    """
    if images.dtype != torch.uint8 or images.ndim != 4 or 3 not in images.shape[1::2]:
        raise ValueError("give uint8 images as [B, 3, H, W] or [B, H, W, 3]")
    images = images if images.shape[3] == 3 else images.permute(0, 2, 3, 1)
    left, top, right, bottom = kept_box(images.shape[2], images.shape[1])
    squares = resize(images[:, top:bottom, left:right].contiguous(), card["image_size"])
    return plain_view(squares, card["mean"], card["std"])


class Encoder(nn.Module):
    """Maps normalised float images [B, 3, S, S] to features [B, num_features]."""

    def __init__(self, backbone: nn.Module, card: Card) -> None:
        super().__init__()
        self.backbone, self.card = backbone, card
        self.image_size, self.num_features = card.image_size, card.num_features
        self.mean, self.std = card.mean, card.std
        self.key: str | None = None
        """Of the step that made it, once a step has opened it."""

    @classmethod
    def load(
        cls, card: Card, weights: Path, build: Callable[[], nn.Module] | None = None
    ) -> "Encoder":
        """On the CPU, in evaluation mode. `build` stands in for a user's own backbone."""
        network = (build or card.backbone.build)()
        network.load_state_dict(safetensors.torch.load_file(weights))
        return cls(network, card).eval()

    @property
    def stages(self) -> dict[str, str | int]:
        return self.card.backbone.stages(self.backbone)

    def preprocess(self, images: Tensor) -> Tensor:
        """uint8 [B, 3, H, W] or [B, H, W, 3] on the CPU, cut and normalised as for a probe."""
        return prepare_input(images, self.card.defining())

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(images)


def save_weights(module: nn.Module, path: Path) -> None:
    state = {name: value.cpu().contiguous().clone() for name, value in module.state_dict().items()}
    path.write_bytes(safetensors.torch.save(state))
