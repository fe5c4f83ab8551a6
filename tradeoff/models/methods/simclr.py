"""SimCLR: Chen, Kornblith, Norouzi and Hinton, "A simple framework for contrastive learning"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from tradeoff.fields import Positive, Width
from tradeoff.models.heads import head_width, mlp
from tradeoff.models.methods.base import MethodSettings, Output, Parts
from tradeoff.specs import later

if TYPE_CHECKING:
    from torch import Tensor, nn


def nt_xent(z: Tensor, temperature: float, decoupled: bool = False) -> Tensor:
    """Each embedding of z [V, B, D] must pick its image's other views out of all the rest.

    The decoupled form (Yeh et al.) leaves those views out of the denominator too.

    The gradient is written out, since autograd's takes twice the operations and one more product.
    """
    import torch

    (num_views, count), flat = z.shape[:2], z.flatten(0, 1).float()
    with torch.no_grad(), torch.autocast(z.device.type, enabled=False):
        lengths = flat.norm(dim=1, keepdim=True).clamp_(min=1e-12)
        rows = flat / lengths
        logits = lengths.addmm(rows, rows.T, beta=0, alpha=1 / temperature)
        own = logits.view(num_views, count, num_views, count).diagonal(dim1=1, dim2=3)
        positives = own.sum() - logits.diagonal().sum()
        (own if decoupled else logits.diagonal()).fill_(-torch.inf)
        loss = logits.logsumexp(dim=1).mean().sub(positives, alpha=1 / len(rows) / (num_views - 1))
        slopes = logits.softmax(dim=1)
        slopes.view(num_views, count, num_views, count).diagonal(dim1=1, dim2=3).sub_(
            1 / (num_views - 1)
        )
        pull = (slopes + slopes.T) @ rows
        # A row's direction cannot move along itself, so its pull on itself drops out here too.
        gradient = pull.addcmul_(rows, (pull * rows).sum(dim=1, keepdim=True), value=-1).div_(
            lengths
        )
    linear = flat.flatten().dot(gradient.flatten())
    return loss.add(linear - linear.detach(), alpha=1 / (len(rows) * temperature))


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
