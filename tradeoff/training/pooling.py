"""A 2 x 2 max-pool for a compiled step on a CPU.

The compiler turns the gradient of torch's own into a loop over single values, which takes a fifth
of a small network's step. Written as comparisons, the same gradient is vectorised.
"""

from typing import Any

import torch
from torch import Tensor, nn


class _LargestOfFour(torch.autograd.Function):
    """Maps windows [B, H, 2, W, 2, C] to [B, H, W, C]. As in torch, the first wins a tie."""

    @staticmethod
    def forward(ctx: Any, windows: Tensor) -> Tensor:
        largest = windows[:, :, 0, :, 0]
        winner = torch.zeros_like(largest)
        for place in range(1, 4):
            other = windows[:, :, place // 2, :, place % 2]
            winner, largest = winner.where(largest >= other, place), largest.maximum(other)
        ctx.save_for_backward(winner)
        return largest

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        places = torch.arange(4, dtype=gradient.dtype, device=gradient.device).view(2, 1, 2, 1)
        [winner] = ctx.saved_tensors
        return gradient[:, :, None, :, None].where(winner[:, :, None, :, None] == places, 0)


class ComparingMaxPool(nn.MaxPool2d):
    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        if not torch.compiler.is_compiling() or (self.ceil_mode and (height % 2 or width % 2)):
            return super().forward(x)
        even = x.permute(0, 2, 3, 1)[:, : height // 2 * 2, : width // 2 * 2]
        windows = even.unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
        return _LargestOfFour.apply(windows).permute(0, 3, 1, 2)


def use_comparing_pools(network: nn.Module) -> None:
    """Puts it in the place of each plain 2 x 2 max-pool."""
    for name, layer in list(network.named_modules()):
        if type(layer) is not nn.MaxPool2d or layer.return_indices:
            continue
        if (layer.kernel_size, layer.stride, layer.padding, layer.dilation) == (2, 2, 0, 1):
            network.set_submodule(name, ComparingMaxPool(2, ceil_mode=layer.ceil_mode))
