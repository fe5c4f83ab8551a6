"""Running a frozen encoder over images."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from tradeoff.data.feed import gpu_room
from tradeoff.data.views import plain_view
from tradeoff.models.activations import output_sizes

# Small batches stay in a CPU's cache; a GPU wants large ones.
BATCH_PIXELS = {"cpu": 128 * 32 * 32, "cuda": 2048 * 32 * 32}
BLOCK = 4096
CPU_BYTES, BYTES_A_VALUE = 2**25, 4 * 4
"""Of the largest layer's output: float32, and up to four such tensors are alive at once."""


def in_blocks(rows: np.ndarray) -> list[np.ndarray]:
    """Cuts rows into blocks of some thousands. No rows give one empty block."""
    return np.split(rows, range(BLOCK, len(rows), BLOCK))


def extract(
    encoder: nn.Module,
    chunks: Iterable[Tensor],
    mean: Sequence[float],
    std: Sequence[float],
    device: torch.device,
) -> Tensor:
    """float32 [N, F] on the device, for uint8 chunks [n, S, S, 3], unaugmented."""
    features = outputs(encoder, chunks, mean, std, device)
    if not features.isfinite().all():
        raise FloatingPointError("the encoder gives features that are NaN or infinite")
    return features


@torch.no_grad()
@torch.backends.cudnn.flags(enabled=True, allow_tf32=False)  # TF32 has three digits.
def outputs(
    encoder: nn.Module,
    chunks: Iterable[Tensor],
    mean: Sequence[float],
    std: Sequence[float],
    device: torch.device,
) -> Tensor:
    """The same, unchecked. A batch that runs out of memory is halved, which changes no feature."""
    encoder = encoder.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    found, batch = [], 0
    for chunk in chunks:
        rest = chunk.to(device)
        batch = batch or _batch_size(encoder, plain_view(rest[:1], mean, std))
        while len(rest):
            try:
                found.append(encoder(plain_view(rest[:batch], mean, std)))
                rest = rest[batch:]
            except torch.OutOfMemoryError:
                if not (batch := min(batch, len(rest)) // 2):
                    raise
    return torch.cat(found)


def _batch_size(encoder: nn.Module, image: Tensor) -> int:
    """No more than fills half of what this trial has left of a GPU, or suits a CPU's cache."""
    room = gpu_room(image.device) / 2 if image.is_cuda else CPU_BYTES
    fitting = room / BYTES_A_VALUE / max(output_sizes(encoder, image))
    return max(1, int(min(fitting, BATCH_PIXELS[image.device.type] / image.shape[-1] ** 2)))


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
        """[rows, the readout's width], on the CPU."""
        ends = dict(zip(self.parts, accumulate(self.parts.values()), strict=True))
        each = [self.values[rows, ends[part] - self.parts[part] : ends[part]] for part in readout]
        return torch.from_numpy(each[0] if len(each) == 1 else np.concatenate(each, axis=1))

    def blocks(self, readout: Sequence[str], rows: np.ndarray) -> Iterator[Tensor]:
        """The same, some thousands of rows at a time."""
        return (self.read(readout, some) for some in in_blocks(rows))


class JoinedFeatures(Features):
    """Several encoders' features of the same images. The part `1/output` is the second's output."""

    def __init__(self, members: Sequence[Features]) -> None:
        parts = {f"{n}/{p}": w for n, each in enumerate(members) for p, w in each.parts.items()}
        super().__init__(members[0].values[:, :0], parts)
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
