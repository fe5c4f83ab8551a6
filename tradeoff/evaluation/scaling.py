"""Standardising the readouts of one or more encoders, so that each counts as much as it should."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tradeoff.evaluation.features import Features, floored_moments
from tradeoff.evaluation.frozen import Frozen, Readout
from tradeoff.evaluation.ways import SCALED_BY
from tradeoff.seeding import permutation


class Blend(NamedTuple):
    """A readout of each of some encoders, and each one's share of the squared length."""

    readouts: tuple[tuple[str, ...], ...]
    shares: tuple[float, ...]

    @classmethod
    def of(cls, readout: Readout) -> "Blend":
        return cls((tuple(readout),), (1.0,))

    @classmethod
    def equally(cls, blends: Sequence["Blend"]) -> "Blend":
        readouts = tuple(readout for blend in blends for readout in blend.readouts)
        return cls(readouts, (1 / len(readouts),) * len(readouts))

    @property
    def parts(self) -> list[str]:
        return [part for readout in self.readouts for part in readout]

    def plus(self, other: "Blend", share: float) -> "Blend":
        """Adds another encoder, which gets `share`. The encoders stay in their own order."""
        shares = [(1 - share) * own for own in self.shares] + [share * own for own in other.shares]
        pairs = sorted(zip(self.readouts + other.readouts, shares, strict=True))  # By `0/`, `1/`.
        return Blend(tuple(readout for readout, _ in pairs), tuple(own for _, own in pairs))


class Scaling:
    """Standardises each feature, and scales a blend to a mean squared length of 1."""

    def __init__(self, frozen: Frozen) -> None:
        self.features, self.device, rows = frozen.features["train"], frozen.device, frozen.scaled_by
        sample = np.sort(rows[permutation(len(rows), 0, "scaling")[:SCALED_BY]])
        self._means, self._scales = {}, {}
        for part in self.features.parts:
            mean, floored = floored_moments(self.features.read([part], sample).to(self.device))
            self._means[part] = mean
            self._scales[part] = torch.where(floored > 1e-6 * mean.abs(), 1 / floored, 0)

    def width(self, readout: Readout) -> int:
        return sum(self.features.parts[part] for part in readout)

    def columns(self, blend: Blend) -> dict[str, str]:
        """What the results say of a blend: its readouts, and any joined encoders' shares."""
        used = self.features.by_encoder(blend.parts)
        columns = {"readout": " | ".join("+".join(parts) for parts in used.values())}
        if (count := len(self.features.readouts_by_encoder)) > 1:
            shares = dict(zip(used, blend.shares, strict=True))
            columns["shares"] = " | ".join(f"{shares.get(n, 0):.2f}" for n in range(count))
        return columns

    def mean(self, blend: Blend) -> Tensor:
        return torch.cat([self._means[part] for part in blend.parts])

    def scale(self, blend: Blend) -> Tensor:
        each = [
            torch.cat([self._scales[part] for part in readout])
            / (self.width(readout) / share) ** 0.5
            for readout, share in zip(*blend, strict=True)
        ]
        return torch.cat(each)

    def blocks(
        self, blend: Blend, rows: np.ndarray, features: Features | None = None
    ) -> Iterator[Tensor]:
        """Yields the scaled features of training rows, or of rows of other `features`."""
        mean, scale = self.mean(blend), self.scale(blend)
        for block in (features or self.features).blocks(blend.parts, rows):
            yield (block.to(self.device) - mean).mul_(scale)
