"""An export's `model.onnx`, from uint8 images of the stored size to probabilities or a number."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tradeoff.data.views import plain_view
from tradeoff.deploy.heads import Head
from tradeoff.errors import InputError
from tradeoff.models.classifier import Classifier
from tradeoff.models.encoder import prepare_input
from tradeoff.report.review import Review

ONNX = "model.onnx"
CHECKED_ON, TOLERANCE = 8, 0.005
"""Images, and the most that a probability or a standardised number may differ.

ONNX adds floats up in another order.
"""


def require_onnx() -> None:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError('--onnx needs an extra. In the checkout, run `pip install ".[onnx]"`.')


class Resize(nn.Module):
    """Gives exactly what `views.resize` does, for which ONNX has no operator.

    Torch resizes bytes in fixed point, along the width and then the height. It rounds the weights
    w of its filter to as many binary places p as fit 16 bits with a sign, and each pass gives
    floor(sum(x * round(w * 2^p) / 2^p) + 1/2).
    """

    def __init__(self, from_size: int, to_size: int) -> None:
        super().__init__()
        lines = torch.eye(from_size, dtype=torch.float64)[None, None]
        weights = F.interpolate(lines, (from_size, to_size), mode="bilinear", antialias=True)[0, 0]
        places = max(p for p in range(23) if int(weights.max() * 2**p + 0.5) < 2**15)
        rounded = (weights * 2**places + 0.5).floor() / 2**places
        # A sum has 8 bits before the point, and float32 holds 24 bits exactly.
        self.weights = rounded.float() if places <= 16 else rounded

    def forward(self, images: Tensor) -> Tensor:
        """uint8 [B, from_size, from_size, 3] to whole floats [B, to_size, to_size, 3]."""
        x = images.permute(0, 3, 1, 2).to(self.weights.dtype)
        for _ in range(2):
            x = (x @ self.weights + 0.5).floor().transpose(2, 3)
        return x.permute(0, 2, 3, 1).float()


class FromBytes(nn.Module):
    """Maps uint8 [B, stored_size, stored_size, 3] to a model's answers."""

    def __init__(self, classifier: Classifier, head: Head, stored_size: int) -> None:
        super().__init__()
        self.classifier, self.head = classifier, head
        self.resizes = nn.ModuleList(
            nn.Identity()
            if card.image_size == stored_size
            else Resize(stored_size, card.image_size)
            for card in classifier.cards
        )

    def forward(self, images: Tensor) -> Tensor:
        inputs = [
            plain_view(resize(images).float(), card.mean, card.std)
            for resize, card in zip(self.resizes, self.classifier.cards, strict=True)
        ]
        return self.head.onnx(self.classifier(*inputs), self.classifier.offset)


def write_onnx(classifier: Classifier, head: Head, review: Review, folder: Path) -> None:
    """Writes the graph, and checks it against torch on some of the scored images."""
    import onnxruntime

    images = review.images(np.arange(CHECKED_ON) % len(review.predicted))
    network = FromBytes(classifier, head, images.shape[1]).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                *(network, (torch.from_numpy(images[:2]),), folder / ONNX),
                input_names=["images"],
                output_names=[head.onnx_name],
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                external_data=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"ONNX cannot express this network ({error}). Leave out --onnx.") from None
    session = onnxruntime.InferenceSession(folder / ONNX, providers=["CPUExecutionProvider"])
    [found] = session.run(None, {"images": images})
    with torch.no_grad():
        inputs = (prepare_input(torch.from_numpy(images), c.defining()) for c in classifier.cards)
        expected = head.onnx(classifier(*inputs), classifier.offset).numpy()
    if not (off := np.abs(found - expected).max()) < TOLERANCE * review.truth.unit:
        raise InputError(f"In ONNX this model's answers are {off:.2g} off. Leave out --onnx.")
