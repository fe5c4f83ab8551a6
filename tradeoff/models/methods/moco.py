"""MoCo v2: Chen, Fan, Girshick and He, "Improved baselines with momentum contrastive learning"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from tradeoff.fields import BelowOne, Count, Positive, Width
from tradeoff.models.heads import (
    frozen_copy,
    head_width,
    mlp,
    num_groups,
    product,
    unit,
    update_ema,
)
from tradeoff.models.methods.base import SHORT_RUN, MethodSettings, Output, Parts

if TYPE_CHECKING:
    from torch import Tensor, nn


def info_nce(q: Tensor, k: Tensor, queue: Tensor, temperature: float) -> Tensor:
    """Returns the InfoNCE loss of queries q [B, D], their keys k [B, D] and negatives [K, D].

    All are unit vectors. With t the temperature, it is the mean over the batch of

        -log(exp(q . k / t) / (exp(q . k / t) + sum over negatives n of exp(q . n / t)))
    """
    q = q / temperature
    positive = (q * k).sum(dim=1)
    negative = product(q, queue.T).logsumexp(dim=1)
    return (positive.logaddexp(negative) - positive).mean()


@dataclass(frozen=True)
class MoCo(MethodSettings):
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
        has_widths = self.hidden_width or self.embedding_width != MoCo.embedding_width
        if self.head == "none" and has_widths:
            raise ValueError("`head: none` has no widths. Remove them")

    @property
    def passes(self) -> int:  # type: ignore[override]
        return 8 if self.symmetric else 4

    @property
    def slow_start(self) -> tuple[int, str] | None:
        return (SHORT_RUN, "set `head: none`") if self.head == "mlp" else None

    def changes_for_batch(self, original: int, batch_size: int) -> dict[str, Any]:
        """Lowers `bn_groups` so that no group shrinks, since very small groups cost accuracy."""
        groups = max(1, num_groups(self.bn_groups, original) * batch_size // original)
        return {"bn_groups": groups} if groups < num_groups(self.bn_groups, batch_size) else {}

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        from torch import nn

        from tradeoff.models.grouped_norm import group_batch_norms
        from tradeoff.models.layers import Queue

        if self.bn_groups > 1:
            group_batch_norms(backbone, self.bn_groups)
        hidden, has_head = self.hidden_width or head_width(num_features), self.head == "mlp"
        width = self.embedding_width if has_head else num_features
        head = mlp(num_features, hidden, width, norm=False) if has_head else nn.Identity()
        key_encoder = frozen_copy(backbone, head)
        return {"head": head, "key_encoder": key_encoder, "queue": Queue(self.queue_size, width)}

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        import torch

        features = net.backbone(views[0])
        q, k = unit(net.head(features)), self.encode_keys(net, views[1])
        loss = info_nce(q, k, net.queue.keys, self.temperature)
        if not self.symmetric:
            return Output(loss, features, q, k)
        other_q, other_k = unit(net.head(net.backbone(views[1]))), self.encode_keys(net, views[0])
        loss = loss + info_nce(other_q, other_k, net.queue.keys, self.temperature)
        loss = loss if self.reduction == "sum" else loss / 2
        return Output(loss, features, q, torch.cat([other_k, k]))

    def encode_keys(self, net: Any, view: Tensor) -> Tensor:
        """Encodes the keys with shuffling batch norm, so that none shares its query's statistics.

        Queries are grouped in runs, and keys are dealt out like cards. The batch is already in
        random order, so this fixed shuffle needs no draw, and it mixes the groups evenly.
        """
        import torch

        groups = num_groups(self.bn_groups, len(view))
        if groups == 1:
            return unit(net.key_encoder(view))
        index = torch.arange(len(view), device=view.device)
        shuffle = torch.cat([index[group::groups] for group in range(groups)])
        shuffled = view.permute(0, 2, 3, 1).index_select(0, shuffle).permute(0, 3, 1, 2)
        keys = unit(net.key_encoder(shuffled))
        return torch.empty_like(keys).index_copy_(0, shuffle, keys)

    def after_step(self, net: Any, keys: Tensor, progress: Tensor) -> None:
        update_ema(net.key_encoder, [net.backbone, net.head], self.ema)
        net.queue.push(keys)
