"""SimCLR: Chen, Kornblith, Norouzi and Hinton, "A simple framework for contrastive learning"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from tradeoff.fields import Positive, Width
from tradeoff.models.heads import head_width, mlp, product, unit
from tradeoff.models.methods.base import MethodSettings, Output, Parts
from tradeoff.specs import later

if TYPE_CHECKING:
    from torch import Tensor, nn


def nt_xent(z: Tensor, temperature: float, decoupled: bool = False) -> Tensor:
    """Each embedding of z [V, B, D] must pick its image's other views out of all the rest.

    The decoupled form (Yeh et al.) leaves those views out of the denominator too.
    """
    import torch

    num_views, count = z.shape[:2]
    rows = unit(z.flatten(0, 1))
    index = torch.arange(len(rows), device=z.device)
    owner = index % count if decoupled else index
    logits = product(rows / temperature, rows.T).masked_fill(owner[:, None] == owner, -torch.inf)
    # The sum of an image's views, squared, holds each pair of them twice and each one's own length.
    pairs = rows.view(z.shape).sum(dim=0).square().sum() - rows.square().sum()
    return logits.logsumexp(dim=1).mean() - pairs / (len(rows) * (num_views - 1) * temperature)


@dataclass(frozen=True)
class SimCLR(MethodSettings):
    takes_more_views = True
    learning_rate = 0.3
    warmup = 10 / 800

    hidden_width: Width | None = None
    embedding_width: Width = 128
    temperature: Positive = 0.5
    decoupled: bool = later(False)
    one_pass: bool = later(False)
    head: Literal["mlp", "none"] = later("mlp")

    def __post_init__(self) -> None:
        has_widths = self.hidden_width or self.embedding_width != SimCLR.embedding_width
        if self.head == "none" and has_widths:
            raise ValueError("`head: none` has no widths. Remove them, or set `head: mlp`")

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        from torch import nn

        if self.head == "none":
            return {"projector": nn.BatchNorm1d(num_features, affine=False)}
        hidden = self.hidden_width or head_width(num_features)
        return {"projector": mlp(num_features, hidden, self.embedding_width, last_norm=True)}

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        import torch

        batches, count = [torch.cat(views)] if self.one_pass else views, len(views[0])
        features = [net.backbone(batch) for batch in batches]
        z = torch.cat([net.projector(found) for found in features]).unflatten(0, (-1, count))
        return Output(nt_xent(z, self.temperature, self.decoupled), features[0][:count], z[0])
