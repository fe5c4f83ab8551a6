"""A frozen backbone with the input that it expects, as weights and a card."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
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
        """uint8 [B, S, S, 3] on the CPU, resized and normalised as the probes do it."""
        return plain_view(resize(images, self.image_size), self.mean, self.std)

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(images)
