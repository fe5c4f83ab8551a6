"""The methods and backbones on offer, and their settings. Planning reads this without torch."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tradeoff.fields import BelowOne, Count, NonNegative, Positive, Width


@dataclass(frozen=True)
class MethodSettings:
    """A subclass's fields are the keyword arguments of the class that `module` names.

    A width left at None follows the backbone: four times its features, and at most 2048.
    """

    module: ClassVar[str]
    learning_rate: ClassVar[float] = 0.06
    """The default peak rate at batch 512. It scales with the batch."""
    warmup: ClassVar[float] = 0.0

    @property
    def passes(self) -> int:
        """The cost of one image, in forward passes. A backward pass counts two."""
        return 6

    def changes_for_batch(self, original: int, batch_size: int) -> dict[str, Any]:
        """The options that fine-tuning must change, since its batch is not pre-training's."""
        return {}


def num_groups(wanted: int, batch_size: int) -> int:
    """A batch-norm group holds at least two images."""
    return max(1, min(wanted, batch_size // 2))


@dataclass(frozen=True)
class MoCoSettings(MethodSettings):
    module = "tradeoff.models.methods.moco:MoCo"

    head: Literal["mlp", "none"] = "mlp"
    hidden_width: Width | None = None
    embedding_width: Width = 128
    queue_size: Count = 4096
    temperature: Positive = 0.1
    ema: BelowOne = 0.99
    bn_groups: Count = 8
    symmetric: bool = False
    reduction: Literal["mean", "sum"] = "mean"

    def __post_init__(self) -> None:
        if self.reduction == "sum" and not self.symmetric:
            raise ValueError("`reduction: sum` adds two directions, so set `symmetric: true` too")
        has_widths = self.hidden_width or self.embedding_width != MoCoSettings.embedding_width
        if self.head == "none" and has_widths:
            raise ValueError("`head: none` has no widths. Remove them")

    @property
    def passes(self) -> int:
        return 8 if self.symmetric else 4

    def changes_for_batch(self, original: int, batch_size: int) -> dict[str, Any]:
        """Groups no smaller than they were: batch norm over two or three images costs accuracy."""
        groups = max(1, num_groups(self.bn_groups, original) * batch_size // original)
        return {"bn_groups": groups} if groups < num_groups(self.bn_groups, batch_size) else {}


@dataclass(frozen=True)
class SimSiamSettings(MethodSettings):
    module = "tradeoff.models.methods.simsiam:SimSiam"
    warmup = 10 / 800

    hidden_width: Width | None = None
    embedding_width: Width | None = None
    predictor_width: Width | None = None
    projector_layers: Literal[2, 3] = 2
    constant_predictor_rate: bool = True


@dataclass(frozen=True)
class SimCLRSettings(MethodSettings):
    module = "tradeoff.models.methods.simclr:SimCLR"
    learning_rate = 0.3
    warmup = 10 / 800

    hidden_width: Width | None = None
    embedding_width: Width = 128
    temperature: Positive = 0.5


@dataclass(frozen=True)
class NNCLRSettings(MethodSettings):
    module = "tradeoff.models.methods.nnclr:NNCLR"

    hidden_width: Width | None = None
    embedding_width: Width = 256
    predictor_width: Width | None = None
    queue_size: Count = 4096
    temperature: Positive = 0.1


@dataclass(frozen=True)
class BYOLSettings(MethodSettings):
    module = "tradeoff.models.methods.byol:BYOL"
    warmup = 10 / 800

    hidden_width: Width | None = None
    embedding_width: Width = 256
    ema: BelowOne = 0.99

    @property
    def passes(self) -> int:
        return 8


@dataclass(frozen=True)
class BarlowTwinsSettings(MethodSettings):
    module = "tradeoff.models.methods.barlow_twins:BarlowTwins"
    learning_rate = 0.01
    warmup = 10 / 800

    hidden_width: Width | None = None
    embedding_width: Width | None = None
    redundancy_weight: NonNegative = 0.005


@dataclass(frozen=True)
class VICRegSettings(MethodSettings):
    module = "tradeoff.models.methods.vicreg:VICReg"
    learning_rate = 0.02
    warmup = 10 / 800

    hidden_width: Width | None = None
    embedding_width: Width | None = None
    invariance_weight: NonNegative = 25.0
    variance_weight: NonNegative = 25.0
    covariance_weight: NonNegative = 1.0


@dataclass(frozen=True)
class RotationSettings(MethodSettings):
    module = "tradeoff.models.methods.rotation:Rotation"
    learning_rate = 0.2

    @property
    def passes(self) -> int:
        return 12


METHODS: dict[str, type[MethodSettings]] = {
    "moco_v2": MoCoSettings,
    "simsiam": SimSiamSettings,
    "simclr": SimCLRSettings,
    "nnclr": NNCLRSettings,
    "byol": BYOLSettings,
    "barlow_twins": BarlowTwinsSettings,
    "vicreg": VICRegSettings,
    "rotation": RotationSettings,
}


@dataclass(frozen=True)
class ResNetShape:
    block: Literal["BasicBlock", "Bottleneck"]
    depths: tuple[int, ...]
    widths: tuple[int, ...]
    stem_stride: int
    forward_flops: float
    """For one 32 x 32 image."""


BACKBONES = {
    "resnet_tiny": ResNetShape("BasicBlock", (1, 1, 1, 1), (16, 32, 64, 128), 2, 8.09e6),
    "resnet18": ResNetShape("BasicBlock", (2, 2, 2, 2), (64, 128, 256, 512), 1, 1.11e9),
    "resnet50": ResNetShape("Bottleneck", (3, 4, 6, 3), (64, 128, 256, 512), 1, 2.60e9),
}


def timm_model(name: str) -> str | None:
    """The model in `timm/MODEL`. Not timm's `hf-hub:` or `local-dir:`, which name other places."""
    found = re.fullmatch(r"timm/([\w.-]+)", name)
    return found[1] if found else None


def forward_flops(backbone: str, image_size: int) -> float:
    """A user's own backbone is costed as ResNet-18."""
    return BACKBONES.get(backbone, BACKBONES["resnet18"]).forward_flops * (image_size / 32) ** 2
