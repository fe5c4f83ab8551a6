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
    """Returns the NT-Xent loss of embeddings z [V, B, D]: V views of each of B images.

    Let u_i = z_i / |z_i| be the N = V * B normalised rows, t the temperature, s_ij = u_i . u_j / t,
    and P(i) the other V - 1 views of row i's image. Then

        loss = mean over i of (logsumexp over j != i of s_ij  -  mean over j in P(i) of s_ij)

    The decoupled loss (Yeh et al.) also leaves P(i) out of the logsumexp.

    The gradient is written out, since autograd's takes twice the operations and one more product.
    With the softmax taken over the same j as the logsumexp:

        G_ij     = softmax_j(s_ij) - [j in P(i)] / (V - 1)
        dL/du    = (G + G^T) u / (N t)
        dL/dz_i  = (dL/du_i - (dL/du_i . u_i) u_i) / |z_i|
    """
    import torch

    (num_views, count), flat = z.shape[:2], z.flatten(0, 1).float()

    def same_image(matrix: Tensor) -> Tensor:
        """Returns a view [V, V, B] of the entries of [N, N] whose row and column are one image."""
        return matrix.view(num_views, count, num_views, count).diagonal(dim1=1, dim2=3)

    with torch.no_grad(), torch.autocast(z.device.type, enabled=False):
        lengths = flat.norm(dim=1, keepdim=True).clamp_(min=1e-12)
        rows = flat / lengths
        logits = lengths.addmm(rows, rows.T, beta=0, alpha=1 / temperature)
        own = same_image(logits)
        positives = own.sum() - logits.diagonal().sum()
        (own if decoupled else logits.diagonal()).fill_(-torch.inf)
        loss = logits.logsumexp(dim=1).mean().sub(positives, alpha=1 / len(rows) / (num_views - 1))
        by_logits = logits.softmax(dim=1)
        # This also changes G_ii. That moves dL/du_i along u_i, which the projection undoes.
        same_image(by_logits).sub_(1 / (num_views - 1))
        by_rows = (by_logits + by_logits.T) @ rows
        radial = (by_rows * rows).sum(dim=1, keepdim=True)
        gradient = by_rows.addcmul_(rows, radial, value=-1).div_(lengths)
    # The term that is added is zero, and its gradient with respect to z is `gradient` / (N t).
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
