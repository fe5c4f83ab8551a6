"""DINO: Caron et al., "Emerging properties in self-supervised vision transformers"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from tradeoff.fields import BelowOne, Fraction, Limits, Positive, Width
from tradeoff.models.heads import cosine_ema, frozen_copy, head_width, update_ema
from tradeoff.models.methods.base import MethodSettings, Output, Parts, SmallCrops

if TYPE_CHECKING:
    from torch import Tensor, nn


def distillation_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Returns the mean cross-entropy between the teacher on one view and the student on another.

    Both are logits after their temperatures: student [V, B, K], and teacher [L, B, K] for the
    first L of those views, which are the large ones. It is the mean over images and l != v of

        -sum over k of softmax(teacher_l)_k * log softmax(student_v)_k
    """
    import torch

    pairs = -torch.einsum("lbk,vbk->lv", teacher.softmax(dim=2), student.log_softmax(dim=2))
    count = (pairs.numel() - len(teacher)) * student.shape[1]
    return (pairs.sum() - pairs.diagonal().sum()) / count


@dataclass(frozen=True)
class DINO(MethodSettings):
    passes = 8
    warmup = 0.1
    takes_more_views = True

    hidden_width: Width | None = None
    embedding_width: Width = 256
    prototypes: Width = 2048
    temperature: Positive = 0.1
    teacher_temperature: Positive = 0.04
    ema: BelowOne = 0.99
    centre_ema: BelowOne = 0.9
    small_views: Annotated[int, Limits(ge=0, le=16)] = 4
    small_size: Annotated[int, Limits(ge=8, le=512)] | None = None
    """By default half the large views' side."""
    small_area: tuple[Fraction, Fraction] = (0.05, 0.4)

    def __post_init__(self) -> None:
        if self.small_area[0] > self.small_area[1]:
            raise ValueError("write `small_area` with the smaller number first")

    def small_crops(self, view_size: int) -> SmallCrops | None:
        size, (low, high) = self.small_size or max(8, view_size // 2), self.small_area
        return SmallCrops(self.small_views, size, (low, high)) if self.small_views else None

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        import torch

        from tradeoff.models.layers import PrototypeHead

        hidden = self.hidden_width or head_width(num_features)
        head = PrototypeHead(num_features, hidden, self.embedding_width, self.prototypes)
        teacher = frozen_copy(backbone, head)
        return {"head": head, "teacher": teacher, "centre": torch.zeros(self.prototypes)}

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        """Distils the teacher's large crops into the student, which sees the small ones too."""
        import torch

        count, large, small = len(views[0]), views[: net.num_views], views[net.num_views :]
        features = torch.cat([net.backbone(torch.cat(group)) for group in (large, small) if group])
        student = net.head(features).unflatten(0, (-1, count))
        teacher = net.teacher(torch.cat(large))
        targets = (teacher - net.centre).unflatten(0, (-1, count)) / self.teacher_temperature
        with torch.autocast(student.device.type, enabled=False):
            loss = distillation_loss(student / self.temperature, targets)
        return Output(loss, features[:count], student[0], teacher.mean(dim=0))

    def after_step(self, net: Any, keys: Tensor, progress: Tensor) -> None:
        update_ema(net.teacher, [net.backbone, net.head], cosine_ema(self.ema, progress))
        net.centre.lerp_(keys, 1 - self.centre_ema)
