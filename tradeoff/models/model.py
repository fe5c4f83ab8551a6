"""A model: an encoder, a readout and a linear layer, as an export holds them."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from tradeoff.models.encoder import Encoder
from tradeoff.models.readouts import Reader


class Model(nn.Module):
    """Maps normalised images to logits. Raises RuntimeError if the layer does not fit."""

    def __init__(
        self, encoder: Encoder, readout: Sequence[str], layer: Mapping[str, Tensor]
    ) -> None:
        super().__init__()
        self.card, self.reader = encoder.card, Reader(encoder, readout).eval()
        with torch.no_grad():
            width = self.reader(torch.zeros(1, 3, encoder.image_size, encoder.image_size)).shape[1]
        self.layer = nn.Linear(width, len(layer["bias"]))
        self.layer.load_state_dict(layer)

    def forward(self, images: Tensor) -> Tensor:
        return self.layer(self.reader(images))
