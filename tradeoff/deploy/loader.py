"""The text of an export's `load_encoder.py`. It holds the very functions that are used here."""

import inspect
import io
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from tradeoff.models.encoder import prepare_input
from tradeoff.models.readouts import read_parts

OPENING = '''"""Loads the model in this folder. It takes `preprocess(images)`."""

from __future__ import annotations

import hashlib
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load
from torch import Tensor, nn

FOLDER = Path(__file__).parent
CARD = json.loads((FOLDER / "encoder.json").read_text(encoding="utf-8"))


def load_weights(name):
    data = (FOLDER / name).read_bytes()
    if hashlib.sha256(data).hexdigest() != CARD["files"][name]:
        raise ValueError(name + " is damaged, or belongs to another export")
    return load(data)


def load_encoder(*model, **named):
    network = {network}(CARD, *model, **named)
    network.load_state_dict(load_weights("encoder.safetensors"))
    return network.eval()
'''
ENCODER_ALONE = """

def preprocess(images):
    return prepare_input(images, CARD)
"""
WITH_CLASSIFIER = '''

ABOUT = CARD["classifier"]
CLASSES = ABOUT["classes"]


def preprocess(images):
    """Takes a list of image files, or a batch of images as a tensor or an array."""
    return prepare_input(torch.from_numpy(np.stack([as_stored(x, ABOUT) for x in images])), CARD)


class Classifier(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder, self.layer = encoder, nn.Linear(ABOUT["num_features"], len(CLASSES))
        self.layer.load_state_dict(load_weights("classifier.safetensors"))

    def forward(self, images):
        parts = read_parts(self.encoder, images, ABOUT["readout"], ABOUT["stages"])
        return self.layer(torch.cat(parts, dim=1))


def load_classifier(*model, **named):
    """Maps `preprocess(images)` to a logit for each of CLASSES. Their softmax is calibrated."""
    return Classifier(load_encoder(*model, **named)).eval()
'''


def loader_text(network: Callable[..., Any], with_classifier: bool) -> str:
    """It copies the functions that `network` itself calls, but not those of its inner classes."""
    named = inspect.getclosurevars(network).globals.values()
    functions: list[Callable[..., Any]] = [each for each in named if inspect.isfunction(each)]
    functions += [network, prepare_input]
    if with_classifier:
        functions += [read_parts, as_stored]
    text = OPENING.format(network=network.__name__)
    text += WITH_CLASSIFIER if with_classifier else ENCODER_ALONE
    return "\n\n".join([text, *map(inspect.getsource, functions)])


def as_stored(given: Any, about: dict[str, Any]) -> np.ndarray:
    """A file, or an array [H, W], [H, W, C] or [3, H, W], as the training images were stored."""
    size, bands, bilinear = about["stored_size"], about["bands"], Image.Resampling.BILINEAR
    if isinstance(given, str | os.PathLike):
        with Image.open(
            given, formats=("JPEG", "PNG", "PPM", "BMP", "GIF", "WEBP", "TIFF")
        ) as file:
            file.draft(None, (4 * size, 4 * size))
            image = ImageOps.exif_transpose(file)
        if image.has_transparency_data and not bands:
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        given = image if image.mode[0] in "IF" or bands else image.convert("RGB")
    values = np.atleast_3d(np.asarray(given))
    values = values.transpose(1, 2, 0) if len(values) == 3 and values.shape[2] > 4 else values
    values = values[..., [band - 1 for band in bands]] if bands else values[..., :3]
    kind = (
        "bytes"
        if values.dtype == np.uint8
        else "floats"
        if values.dtype.kind == "f"
        else "integers"
    )
    if kind not in about["black_and_white"]:
        raise ValueError(f"the model was not fitted on {kind}: give uint8 images")
    black, white = about["black_and_white"][kind]
    scaled = (values.astype(np.float32) - np.float32(black)) * np.float32(255 / (white - black))
    pixels = np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] < 3 else pixels).convert("RGB")
    if about["keep_aspect"]:  # Photographs were stored whole, as JPEGs.
        width, height = (round(side * size / min(image.size)) for side in image.size)
        image.resize((width, height), bilinear).save(stored := io.BytesIO(), "JPEG", quality=90)
        image = Image.open(stored)
    if not about["stretch"]:
        left, top = ((side - min(image.size)) // 2 for side in image.size)
        image = image.crop((left, top, left + min(image.size), top + min(image.size)))
    return np.asarray(image.resize((size, size), bilinear))
