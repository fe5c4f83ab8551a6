"""Batch norm over groups of a batch, as if each group were on a device of its own."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tradeoff.models.settings import num_groups


class GroupedBatchNorm2d(nn.BatchNorm2d):
    """Consecutive images form a group. Its weights and evaluation are plain BatchNorm2d's."""

    groups: int
    running_mean: Tensor
    running_var: Tensor
    momentum: float

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        groups = num_groups(self.groups, len(x))
        if torch.compiler.is_compiling() and len(x) % groups == 0:
            return self._as_one_expression(x, groups)
        return self._group_by_group(x, groups)

    def _group_by_group(self, x: Tensor, groups: int) -> Tensor:
        """Fastest when eager, since each group goes through the native kernel."""
        size, larger = divmod(len(x), groups)
        # Not `tensor_split`, whose backward pass adds up a full-size tensor for each group.
        parts = x.split([size + 1] * larger + [size] * (groups - larger))
        means = self.running_mean.repeat(groups, 1)
        variances = self.running_var.repeat(groups, 1)
        outputs = [
            F.batch_norm(
                part, mean, variance, self.weight, self.bias, True, self.momentum, self.eps
            )
            for part, mean, variance in zip(parts, means, variances, strict=True)
        ]
        self.running_mean.copy_(means.mean(0))
        self.running_var.copy_(variances.mean(0))
        return torch.cat(outputs)

    def _as_one_expression(self, x: Tensor, groups: int) -> Tensor:
        """Fastest when compiled, since it fuses with its neighbours."""
        last = x.permute(0, 2, 3, 1)
        grouped = last.reshape(groups, -1, self.num_features).float()
        variance, mean = torch.var_mean(grouped, dim=1, correction=0, keepdim=True)
        unbiased = variance * (grouped.shape[1] / (grouped.shape[1] - 1))
        self.running_mean.lerp_(mean.detach().mean((0, 1)), self.momentum)
        self.running_var.lerp_(unbiased.detach().mean((0, 1)), self.momentum)
        normed = (grouped - mean) * (torch.rsqrt(variance + self.eps) * self.weight) + self.bias
        return normed.to(x.dtype).view(last.shape).permute(0, 3, 1, 2)


def group_batch_norms(module: nn.Module, groups: int) -> None:
    """Replaces each ordinary BatchNorm2d inside `module`, keeping its state."""
    for name, child in module.named_children():
        if type(child) is nn.BatchNorm2d and child.affine and child.track_running_stats:
            grouped = GroupedBatchNorm2d(child.num_features, child.eps, child.momentum or 0.1)
            grouped.groups = groups
            grouped.load_state_dict(child.state_dict())
            setattr(module, name, grouped)
        else:
            group_batch_norms(child, groups)
