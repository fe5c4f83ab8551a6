"""SGD and fp16 loss scaling with all their state in tensors, so that neither syncs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class SGD(nn.Module):
    """torch.optim.SGD with momentum, as multi-tensor operations that the compiler fuses."""

    def __init__(self, weights: Sequence[Tensor], momentum: float, weight_decay: float) -> None:
        super().__init__()
        self.weights, self.momentum, self.weight_decay = list(weights), momentum, weight_decay
        for index, weight in enumerate(weights):
            self.register_buffer(f"velocity{index}", torch.zeros_like(weight))

    def step(self, gradients: Sequence[Tensor], rate: Tensor) -> None:
        if not self.weights:
            return
        velocities = list(self.buffers())
        torch._foreach_mul_(velocities, self.momentum)
        torch._foreach_add_(velocities, list(gradients))
        torch._foreach_add_(velocities, self.weights, alpha=self.weight_decay)
        torch._foreach_sub_(self.weights, torch._foreach_mul(velocities, rate))


class LossScaler(nn.Module):
    """GradScaler's rule: halve the scale at an overflow, double it after 2,000 steps with none."""

    GROWTH_INTERVAL = 2000
    scale: Tensor
    good_steps: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(2.0**16))
        self.register_buffer("good_steps", torch.tensor(0))

    def unscale(self, gradients: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """The true gradients, or zeros after an overflow; and whether they were finite."""
        unscaled = torch._foreach_div(list(gradients), self.scale)
        finite = torch.stack(torch._foreach_norm(unscaled)).isfinite().all()
        good_steps = torch.where(finite, self.good_steps + 1, 0)
        grow = good_steps == self.GROWTH_INTERVAL
        self.scale.mul_(torch.where(finite, torch.where(grow, 2.0, 1.0), 0.5))
        self.good_steps.copy_(torch.where(grow, 0, good_steps))
        return [torch.where(finite, gradient, 0.0) for gradient in unscaled], finite
