"""MoCo v2: Chen, Fan, Girshick and He, "Improved baselines with momentum contrastive learning"."""

import torch
from torch import Tensor, nn

from tradeoff.models.grouped_norm import group_batch_norms
from tradeoff.models.heads import Queue, follow, frozen_copy, head_width, mlp, product, unit
from tradeoff.models.method import Method, Output
from tradeoff.models.settings import num_groups


def info_nce(q: Tensor, k: Tensor, queue: Tensor, temperature: float) -> Tensor:
    """Unit queries q [B, D] must pick their keys k [B, D] out of the queue's negatives [K, D]."""
    q = q / temperature
    positive = (q * k).sum(dim=1)
    negative = product(q, queue.T).logsumexp(dim=1)
    return (torch.logaddexp(positive, negative) - positive).mean()


class MoCo(Method):
    def __init__(
        self,
        backbone: nn.Module,
        num_features: int,
        *,
        head: str,
        hidden_width: int | None,
        embedding_width: int,
        queue_size: int,
        temperature: float,
        ema: float,
        bn_groups: int,
        symmetric: bool,
        reduction: str,
    ) -> None:
        super().__init__(backbone, num_features)
        if bn_groups > 1:
            group_batch_norms(backbone, bn_groups)
        self.head: nn.Module = nn.Identity()
        if head == "mlp":
            hidden_width = hidden_width or head_width(num_features)
            self.head = mlp(num_features, hidden_width, embedding_width, norm=False)
        self.key_encoder = frozen_copy(backbone, self.head)
        self.queue = Queue(queue_size, embedding_width if head == "mlp" else num_features)
        self.temperature, self.ema, self.bn_groups = temperature, ema, bn_groups
        self.symmetric, self.reduction = symmetric, reduction

    def loss(self, views: list[Tensor]) -> Output:
        features = self.backbone(views[0])
        q, k = unit(self.head(features)), self.encode_keys(views[1])
        loss = info_nce(q, k, self.queue.keys, self.temperature)
        if not self.symmetric:
            return Output(loss, features, q, k)
        other_q, other_k = unit(self.head(self.backbone(views[1]))), self.encode_keys(views[0])
        loss = loss + info_nce(other_q, other_k, self.queue.keys, self.temperature)
        loss = loss if self.reduction == "sum" else loss / 2
        return Output(loss, features, q, torch.cat([other_k, k]))

    @torch.no_grad()
    def encode_keys(self, view: Tensor) -> Tensor:
        """The batch-norm shuffle: a key must not share its statistics with its query.

        Queries are grouped in runs, and keys are dealt out like cards. The batch is already in
        random order, so this fixed shuffle needs no draw, and it mixes the groups evenly.
        """
        groups = num_groups(self.bn_groups, len(view))
        if groups == 1:
            return unit(self.key_encoder(view))
        index = torch.arange(len(view), device=view.device)
        shuffle = torch.cat([index[group::groups] for group in range(groups)])
        shuffled = view.permute(0, 2, 3, 1).index_select(0, shuffle).permute(0, 3, 1, 2)
        keys = unit(self.key_encoder(shuffled))
        return torch.empty_like(keys).index_copy_(0, shuffle, keys)

    def after_step(self, keys: Tensor | None, progress: Tensor) -> None:
        assert keys is not None
        follow(self.key_encoder, [self.backbone, self.head], self.ema)
        self.queue.push(keys)
