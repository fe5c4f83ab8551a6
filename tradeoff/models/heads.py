"""What several methods share: heads, a momentum copy, and exact products.

Planning imports this module, so it imports torch only inside the functions that need it.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from itertools import combinations, pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor, nn


def head_width(num_features: int) -> int:
    """Returns a head's default width: four times the backbone's, and at most the published 2048."""
    return min(2048, 4 * num_features)


def num_groups(wanted: int, batch_size: int) -> int:
    """Returns how many batch-norm groups a batch is split into. Each holds at least two images."""
    return max(1, min(wanted, batch_size // 2))


def mlp(*widths: int, norm: bool = True, last_norm: bool = False) -> nn.Sequential:
    """Builds linear layers of these widths, with batch norm and ReLU between them."""
    from torch import nn

    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers.append(nn.Linear(inputs, outputs, bias=not norm))
        layers += [nn.BatchNorm1d(outputs)] if norm else []
        layers.append(nn.ReLU(inplace=True))
    layers.append(nn.Linear(widths[-2], widths[-1], bias=not last_norm))
    layers += [nn.BatchNorm1d(widths[-1], affine=False)] if last_norm else []
    return nn.Sequential(*layers)


def unit(embeddings: Tensor) -> Tensor:
    """L2-normalises each row, in float32 whatever the autocast."""
    import torch.nn.functional as F

    return F.normalize(embeddings.float(), dim=1)


def product(left: Tensor, right: Tensor) -> Tensor:
    """Multiplies two matrices in float32, whatever the autocast.

    The three digits of bf16 are too few for similarities that a temperature then divides.
    """
    import torch

    with torch.autocast(left.device.type, enabled=False):
        return left @ right


def mean_over_pairs(loss: Callable[[Tensor, Tensor], Tensor], views: Sequence[Tensor]) -> Tensor:
    """Averages a loss of two views' embeddings over every pair of views."""
    import torch

    return torch.stack([loss(a, b) for a, b in combinations(views, 2)]).mean()


def frozen_copy(*modules: nn.Module) -> nn.Sequential:
    """Returns a copy that takes no gradient, so that autograd records nothing of it."""
    from torch import nn

    return copy.deepcopy(nn.Sequential(*modules)).requires_grad_(False)


def update_ema(copy: nn.Module, modules: list[nn.Module], ema: float | Tensor) -> None:
    """Moves the copy's weights to ema * copy + (1 - ema) * modules, as multi-tensor operations."""
    import torch

    slow: list[Tensor] = list(copy.parameters())
    fast: list[Tensor] = [weight for module in modules for weight in module.parameters()]
    if isinstance(ema, torch.Tensor):
        moves = torch._foreach_sub(fast, slow)
        torch._foreach_mul_(moves, 1 - ema)
        torch._foreach_add_(slow, moves)
    else:
        torch._foreach_lerp_(slow, fast, 1 - ema)


def cosine_ema(ema: float, progress: Tensor) -> Tensor:
    """Returns BYOL's momentum, which rises from `ema` to 1 along a cosine as training goes on."""
    return 1 - (1 - ema) * ((math.pi * progress).cos() + 1) / 2
