"""A frozen backbone with the input that it expects, as weights and a card."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from tradeoff.data.settings import MEAN, STD
from tradeoff.data.views import plain_view, resize
from tradeoff.models.backbones import build_resnet
from tradeoff.models.settings import BACKBONES, timm_model


def make_card(backbone: str, image_size: int, num_features: int) -> dict[str, Any]:
    sizes = {"image_size": image_size, "num_features": num_features}
    return {"backbone": backbone, "mean": list(MEAN), "std": list(STD), **sizes}


def save_weights(module: nn.Module, path: Path) -> None:
    state = {name: value.cpu().contiguous().clone() for name, value in module.state_dict().items()}
    path.write_bytes(safetensors.torch.save(state))


def build_named(name: str) -> nn.Module | None:
    """None for a user's own backbone: a name in a file must never decide what code runs."""
    if name in BACKBONES:
        return build_resnet(BACKBONES[name])
    if model := timm_model(name):
        import timm

        return timm.create_model(model, pretrained=False, num_classes=0)
    return None


def load_backbone(
    card: Mapping[str, Any], weights: Path, own: Callable[[], nn.Module] | None = None
) -> nn.Module:
    backbone = own() if own else build_named(card["backbone"])
    if backbone is None:
        raise ValueError(
            f"`{card['backbone']}` is not built in, and a stored name is never imported. "
            "Pass the function that builds it: tradeoff.load_encoder(key, backbone=function)"
        )
    backbone.load_state_dict(safetensors.torch.load_file(weights))
    return backbone.eval()


class Encoder(nn.Module):
    """Maps normalised float images [B, 3, S, S] to features [B, num_features]."""

    def __init__(self, backbone: nn.Module, card: Mapping[str, Any]) -> None:
        super().__init__()
        self.backbone = backbone
        self.image_size: int = card["image_size"]
        self.num_features: int = card["num_features"]
        self.mean, self.std = tuple(card["mean"]), tuple(card["std"])

    def preprocess(self, images: Tensor) -> Tensor:
        """uint8 [B, 3, H, W] or [B, H, W, 3] on the CPU, resized and normalised as for a probe."""
        if images.dtype != torch.uint8 or images.ndim != 4 or 3 not in images.shape[1::2]:
            raise ValueError("give uint8 images as [B, 3, H, W] or [B, H, W, 3]")
        last = images if images.shape[3] == 3 else images.permute(0, 2, 3, 1)
        return plain_view(resize(last, self.image_size), self.mean, self.std)

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(images)
