"""An encoder's features of some images, and those of several encoders side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

BLOCK = 4096


def in_blocks(rows: np.ndarray) -> list[np.ndarray]:
    """Cuts rows into blocks of some thousands. No rows give one empty block."""
    return np.split(rows, range(BLOCK, len(rows), BLOCK))


@dataclass(frozen=True)
class Features:
    """An encoder's features of some images."""

    values: np.ndarray
    """[images, features], with the parts side by side. It may be mapped from a file."""
    parts: Mapping[str, int]
    """The width of each, in their order."""
    readouts: Sequence[Sequence[str]] = (("output",),)
    """The parts of each readout that is worth trying, with the safest first."""

    @classmethod
    def of_output(cls, output: Tensor) -> "Features":
        return cls(output.cpu().numpy(), {"output": output.shape[1]})

    @property
    def output(self) -> list[str]:
        """The readout that is the encoder's own output."""
        return ["output"]

    @property
    def readouts_by_encoder(self) -> Sequence[Sequence[Sequence[str]]]:
        return [self.readouts]

    def by_encoder(self, readout: Sequence[str]) -> dict[int, list[str]]:
        """The parts that a readout takes of each encoder, by that encoder's own names."""
        return {0: list(readout)}

    def __len__(self) -> int:
        return len(self.values)

    def read(self, readout: Sequence[str], rows: np.ndarray) -> Tensor:
        """Reads [rows, the readout's width] as float32, on the CPU."""
        ends = dict(zip(self.parts, accumulate(self.parts.values()), strict=True))
        each = [
            self._cut(rows, slice(ends[part] - self.parts[part], ends[part])) for part in readout
        ]
        return (each[0] if len(each) == 1 else torch.cat(each, dim=1)).float()

    def _cut(self, rows: np.ndarray, columns: slice) -> Tensor:
        return torch.from_numpy(self.values[rows, columns])

    def blocks(self, readout: Sequence[str], rows: np.ndarray) -> Iterator[Tensor]:
        """Reads the same, some thousands of rows at a time."""
        return (self.read(readout, some) for some in in_blocks(rows))


class PiecedFeatures(Features):
    """A split's features, of which only some rows exist, or which lie in several arrays.

    An array of int16 holds the bits of bfloat16, for which NumPy has no type.
    """

    def __init__(self, num_images: int, pieces: Sequence[tuple[np.ndarray, Features]]) -> None:
        """Each piece has its rows in the split, with -1 for any other image, and their features."""
        super().__init__(np.empty((num_images, 0)), pieces[0][1].parts, pieces[0][1].readouts)
        self._arrays = [features.values for _, features in pieces]
        self._piece, self._place = np.full(num_images, -1), np.zeros(num_images, int)
        for number, (rows, _) in enumerate(pieces):
            places = np.flatnonzero(rows >= 0)
            self._piece[rows[places]], self._place[rows[places]] = number, places

    def has(self, rows: np.ndarray) -> np.ndarray:
        return self._piece[rows] >= 0

    def _cut(self, rows: np.ndarray, columns: slice) -> Tensor:
        if not self.has(rows).all():
            raise LookupError("these images' features were not extracted")
        pieces, places = self._piece[rows], self._place[rows]
        each = [_unpacked(x[places[pieces == n], columns]) for n, x in enumerate(self._arrays)]
        if len(each) == 1:
            return each[0]
        return torch.cat([x.float() for x in each])[np.argsort(np.argsort(pieces, kind="stable"))]


def packed(values: Tensor, half: bool) -> np.ndarray:
    """Converts float32 features to the array that is stored."""
    return (values.bfloat16().view(torch.int16) if half else values).numpy()


def _unpacked(stored: np.ndarray) -> Tensor:
    found = torch.from_numpy(stored)
    return found.view(torch.bfloat16) if stored.dtype == np.int16 else found


class JoinedFeatures(Features):
    """Several encoders' features of the same images. The part `1/output` is the second's output."""

    def __init__(self, members: Sequence[Features]) -> None:
        parts = {f"{n}/{p}": w for n, each in enumerate(members) for p, w in each.parts.items()}
        super().__init__(np.empty((len(members[0]), 0)), parts)
        self.members = members

    @property
    def output(self) -> list[str]:
        return [f"{n}/output" for n in range(len(self.members))]

    @property
    def readouts_by_encoder(self) -> Sequence[Sequence[Sequence[str]]]:
        return [
            [[f"{n}/{part}" for part in readout] for readout in each.readouts]
            for n, each in enumerate(self.members)
        ]

    def by_encoder(self, readout: Sequence[str]) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for number, part in (name.split("/") for name in readout):
            found.setdefault(int(number), []).append(part)
        return found

    def read(self, readout: Sequence[str], rows: np.ndarray) -> Tensor:
        each = self.by_encoder(readout).items()
        return torch.cat([self.members[n].read(parts, rows) for n, parts in each], dim=1)
