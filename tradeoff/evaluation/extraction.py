"""Running a frozen encoder over images."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from tradeoff.data.feed import gpu_room
from tradeoff.data.views import plain_view
from tradeoff.evaluation.winograd import with_winograd
from tradeoff.models.activations import output_sizes
from tradeoff.models.encoder import Encoder
from tradeoff.models.readouts import Reader
from tradeoff.training.hardware import HALF_TYPES, Hardware

# Small batches stay in a CPU's cache; a GPU wants large ones.
BATCH_PIXELS = {"cpu": 128 * 32 * 32, "cuda": 2048 * 32 * 32}
LARGE_FROM_FLOPS = 2e8
FEWEST_IMAGES = 8
"""With fewer in a batch, a large network spends its time on fetching its weights."""
CPU_BYTES, BYTES_A_VALUE = 2**25, 4 * 4
"""Of the largest layer's output: float32, and up to four such tensors are alive at once."""
_LARGEST_OUTPUTS = WeakKeyDictionary[nn.Module, dict[torch.Size, int]]()
"""Finding a network's largest activation takes a pass, so it is kept for the next few images."""


def extract(
    encoder: nn.Module,
    chunks: Iterable[Tensor],
    mean: Sequence[float],
    std: Sequence[float],
    device: torch.device,
) -> Tensor:
    """Runs the encoder over uint8 chunks [n, S, S, 3], and returns float32 [N, F] on the device."""
    features = outputs(encoder, chunks, mean, std, device)
    if not torch.stack([features.amin(), features.amax()]).isfinite().all():  # They pass NaN on.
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
    """Does the same with no check for NaN. A batch that runs out of memory is halved."""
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
    """Chooses a batch that suits a CPU's cache, or half of what this trial has left of a GPU."""
    room = gpu_room(image.device) / 2 if image.is_cuda else CPU_BYTES
    by_shape = _LARGEST_OUTPUTS.setdefault(encoder, {})
    if image.shape not in by_shape:
        by_shape[image.shape] = max(output_sizes(encoder, image))
    fitting = room / BYTES_A_VALUE / by_shape[image.shape]
    usual = max(FEWEST_IMAGES, BATCH_PIXELS[image.device.type] / image.shape[-1] ** 2)
    return max(1, int(min(fitting if image.is_cuda else max(fitting, FEWEST_IMAGES), usual)))


class HalfPrecision(nn.Module):
    """A copy of a frozen network that multiplies in the hardware's half precision.

    Its norms and sums stay in float32, as under autocast, and its weights are cast only once.
    """

    def __init__(self, network: nn.Module, hardware: Hardware) -> None:
        super().__init__()
        self.network, self.hardware = deepcopy(network), hardware
        # Only with AMX does torch's fused attention multiply in bfloat16 on a CPU.
        unfuses = hardware.device.type == "cpu" and not torch.cpu._is_amx_tile_supported()
        for layer in self.network.modules():
            if unfuses and hasattr(layer, "fused_attn"):  # timm's own switch.
                vars(layer)["fused_attn"] = False
            if type(layer) in (nn.Conv2d, nn.Linear):
                layer.to(HALF_TYPES[hardware.precision])

    def forward(self, images: Tensor) -> Tensor:
        with self.hardware.autocast():
            return self.network(images).float()


def fast_reader(encoder: Encoder, parts: Sequence[str], hardware: Hardware) -> nn.Module:
    """Reads those parts, in bfloat16 where the hardware has it and the network is large.

    fp16 could overflow. A small network spends its time outside its products, and gains nothing.
    """
    reader, card = Reader(encoder, parts), encoder.card
    if card.backbone.forward_flops(card.image_size) < LARGE_FROM_FLOPS:
        return reader
    if hardware.precision == "bf16":
        return HalfPrecision(reader, hardware)
    return with_winograd(reader) if hardware.device.type == "cpu" else reader
