"""An export's `model.onnx`, from uint8 images of the stored size to class probabilities."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tradeoff.deploy.classifier import Classifier
from tradeoff.errors import InputError
from tradeoff.models.encoder import prepare_input
from tradeoff.models.model import Model

ONNX = "model.onnx"
CHECKED_ON, TOLERANCE = 8, 0.02
"""Images, and the most that a probability may differ: a resized pixel can round the other way."""


def require_onnx() -> None:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError('--onnx needs an extra. In the checkout, run `pip install ".[onnx]"`.')


class FromBytes(nn.Module):
    """ONNX has no resize that equals torch's of bytes, so this takes a product along each side."""

    def __init__(self, model: Model, stored_size: int) -> None:
        super().__init__()
        card, lines = model.card, torch.eye(stored_size)[None, None]
        shape = stored_size, card.image_size
        self.filters = F.interpolate(lines, shape, mode="bilinear", antialias=True)[0, 0]
        self.model, self.resizes = model, card.image_size != stored_size
        self.mean, self.std = (torch.tensor(each).view(3, 1, 1) for each in (card.mean, card.std))

    def forward(self, images: Tensor) -> Tensor:
        x = images.permute(0, 3, 1, 2).float()
        for _ in range(2 * self.resizes):
            x = (x @ self.filters + 0.501).floor().transpose(2, 3)
        return self.model((x / 255 - self.mean) / self.std).softmax(dim=1)


def write_onnx(classifier: Classifier, folder: Path) -> None:
    """Checks the file, on some of the scored images, against what `predict` gives."""
    import onnxruntime

    model, review = classifier.model, classifier.review
    images = review.images(np.arange(CHECKED_ON) % len(review.predicted))
    network = FromBytes(model, classifier.about["stored_size"]).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                *(network, (torch.from_numpy(images[:2]),), folder / ONNX),
                input_names=["images"],
                output_names=["probabilities"],
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                external_data=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"ONNX cannot express this network ({error}). Leave out --onnx.") from None
    session = onnxruntime.InferenceSession(folder / ONNX, providers=["CPUExecutionProvider"])
    [found] = session.run(None, {"images": images})
    with torch.no_grad():
        logits = model(prepare_input(torch.from_numpy(images), model.card.defining()))
    if not (off := np.abs(found - logits.softmax(dim=1).numpy()).max()) < TOLERANCE:
        raise InputError(f"In ONNX this model's probabilities are {off:.2g} off. Leave out --onnx.")
