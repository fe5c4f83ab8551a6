"""An encoder is a backbone's weights and a card. The card says how to build and feed it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tradeoff.models.backbones import Backbone, named

WEIGHTS, CARD = "encoder.safetensors", "encoder.json"
LAYER = "classifier.safetensors"
"""The linear layer that an exported classifier has besides."""


@dataclass(frozen=True)
class Card:
    backbone: Backbone
    image_size: int
    num_features: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    origin: str | None = field(default=None, compare=False)
    """Where the weights come from, in words. Cards from before this field have none."""

    def defining(self) -> dict[str, Any]:
        """What its features depend on besides the weights. An outside encoder is keyed by it."""
        found: dict[str, Any] = {"backbone": self.backbone.name}
        found |= {"mean": list(self.mean), "std": list(self.std)}
        found |= {"backbone_options": self.backbone.options} if self.backbone.options else {}
        return found | {"image_size": self.image_size, "num_features": self.num_features}

    def to_json(self) -> dict[str, Any]:
        rule = {"crop": "the largest centred square", "resize": "bilinear, antialiased"}
        return self.defining() | rule | {"origin": self.origin}

    @classmethod
    def from_json(cls, raw: Mapping[str, Any]) -> "Card":
        backbone = named(raw["backbone"], **raw.get("backbone_options", {}))
        sizes, origin = (raw["image_size"], raw["num_features"]), raw.get("origin")
        return cls(backbone, *sizes, tuple(raw["mean"]), tuple(raw["std"]), origin)
