"""A classifier: one or more encoders, a readout of each, and one linear layer over them all."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from tradeoff.models.card import LAYER, WEIGHTS, Card
from tradeoff.models.encoder import Encoder, save_weights
from tradeoff.models.readouts import OUTPUT, Reader


class Member(NamedTuple):
    encoder: Encoder
    readout: Sequence[str]


def weights_file(index: int) -> str:
    """The file of a classifier's encoder, counted from 0."""
    return f"encoder-{index + 1}.safetensors" if index else WEIGHTS


def answer_scores(logits: Tensor, offset: Tensor) -> Tensor:
    """Returns each class's log-probability, with none above that of the answer.

    The answer is the largest logit, which gives a rare class the same chance as a common one. Its
    probability allows for how rare it is, so a common class may be likelier. That class is then
    lowered to just under the answer, so that the largest score names the answer and its confidence.
    """
    log_p, best = (logits + offset).log_softmax(dim=1), logits.argmax(dim=1, keepdim=True)
    own = log_p.gather(1, best)
    return torch.minimum(log_p, own - 1e-4).scatter(1, best, own)


class Classifier(nn.Module):
    """Maps one batch of normalised images for each encoder to logits.

    The largest logit is the answer. The softmax of the logits plus `offset` gives probabilities
    that hold where the classes are as common as in the training data.
    """

    offset: Tensor

    def __init__(
        self,
        members: Sequence[Member],
        layer: Mapping[str, Tensor],
        offset: Sequence[float] | None = None,
    ) -> None:
        """Raises RuntimeError if the layer does not fit the readouts."""
        super().__init__()
        self.members, self.cards = list(members), [member.encoder.card for member in members]
        self.readers = nn.ModuleList(Reader(*member) for member in members).eval()
        with torch.no_grad():
            blank = (torch.zeros(1, 3, card.image_size, card.image_size) for card in self.cards)
            width = self.features(*blank).shape[1]
        self.layer = nn.Linear(width, len(layer["bias"]))
        self.layer.load_state_dict(layer)
        zeros = [0.0] * len(layer["bias"])
        self.register_buffer("offset", torch.tensor(offset or zeros), persistent=False)

    def features(self, *images: Tensor) -> Tensor:
        return torch.cat([reader(x) for reader, x in zip(self.readers, images, strict=True)], dim=1)

    def forward(self, *images: Tensor) -> Tensor:
        return self.layer(self.features(*images))

    def calibrated(self, factor: float, offset: np.ndarray) -> "Classifier":
        """A copy that shares the encoders, with its logits multiplied by `factor`."""
        layer = {name: factor * value for name, value in self.layer.state_dict().items()}
        return Classifier(self.members, layer, offset.tolist())

    @classmethod
    def load(cls, folder: Path, card: Mapping[str, Any]) -> "Classifier":
        """Opens an export. The cards of the first releases have no readout and no offset."""
        about = card["classifier"]
        first = {**card, "readout": about.get("readout", [OUTPUT])}
        members = [
            Member(Encoder.load(Card.from_json(own), folder / weights_file(n)), own["readout"])
            for n, own in enumerate([first, *about.get("beside", ())])
        ]
        return cls(members, load_file(folder / LAYER), about.get("offset"))

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes the weights. Returns the JSON that `load` needs besides the first card."""
        for index, member in enumerate(self.members):
            save_weights(member.encoder.backbone, folder / weights_file(index))
        save_weights(self.layer, folder / LAYER)
        first, *others = (
            {"readout": list(readout), "stages": encoder.stages}
            for encoder, readout in self.members
        )
        beside = [
            {"key": encoder.key, **encoder.card.to_json(), **encoder.card.backbone.card_fields()}
            | own
            | {"weights": weights_file(index)}
            for index, ((encoder, _), own) in enumerate(
                zip(self.members[1:], others, strict=True), 1
            )
        ]
        described = {"num_features": self.layer.in_features, "offset": self.offset.tolist()}
        return first | described | {"beside": beside}
