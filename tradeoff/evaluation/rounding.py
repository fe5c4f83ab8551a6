"""Features in one byte each, which is how a large split's are stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from tradeoff.evaluation.features import Features, floored_moments

LARGEST_CODE = 127


def rulers_for(sample: Tensor, parts: Mapping[str, int]) -> Tensor:
    """Returns the centre and the spread of each feature, as [2, features]."""
    each = [torch.stack(floored_moments(part)) for part in sample.split(list(parts.values()), 1)]
    centres, spreads = torch.cat(each, dim=1)
    return torch.stack([centres, spreads.where(spreads > 1e-6 * centres.abs(), 1)])


def rounded(values: Tensor, rulers: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Returns int8 codes, and each image's step: value = centre + spread * step * code.

    The step follows the image's most unusual feature, so nothing is clipped. The error is about
    a hundredth of the spread, or some hundredths for sparse features. A second rounding adds none.
    """
    standard = (values - rulers[0]).div_(rulers[1])
    steps = torch.maximum(standard.amax(dim=1), -standard.amin(dim=1)) / LARGEST_CODE
    codes = standard.div_(steps.clamp(min=1e-30)[:, None]).round_().to(torch.int8)
    return codes.numpy(), steps.numpy()


@dataclass(frozen=True)
class RoundedFeatures(Features):
    """Its `values` are the codes that `rounded` gave."""

    steps: np.ndarray = field(kw_only=True)
    rulers: Tensor = field(kw_only=True)

    def cut(self, rows: np.ndarray, columns: slice) -> Tensor:
        standard = super().cut(rows, columns).mul_(torch.from_numpy(self.steps[rows, None]))
        centres, spreads = self.rulers[:, columns]
        return torch.addcmul(centres, standard, spreads, out=standard)
