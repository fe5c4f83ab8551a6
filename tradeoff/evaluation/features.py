"""Running a frozen encoder over images."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from tradeoff.data.views import plain_view

# Small batches stay in a CPU's cache; a GPU wants large ones.
BATCH_PIXELS = {"cpu": 128 * 32 * 32, "cuda": 2048 * 32 * 32}


@torch.no_grad()
@torch.backends.cudnn.flags(enabled=True, allow_tf32=False)  # TF32 has three digits.
def extract(
    encoder: nn.Module,
    chunks: Iterable[Tensor],
    mean: Sequence[float],
    std: Sequence[float],
    device: torch.device,
) -> Tensor:
    """float32 [N, F] on the device, for uint8 chunks [n, S, S, 3], unaugmented."""
    encoder = encoder.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    outputs = [
        encoder(plain_view(images, mean, std))
        for chunk in chunks
        for images in chunk.to(device).split(
            max(1, BATCH_PIXELS[device.type] // chunk.shape[1] ** 2)
        )
    ]
    features = torch.cat(outputs)
    if not features.isfinite().all():
        raise FloatingPointError("the encoder gives features that are NaN or infinite")
    return features
