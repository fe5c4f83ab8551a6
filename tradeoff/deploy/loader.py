"""The text of an export's `load_encoder.py`. It holds the very functions that are used here."""

import inspect
from collections.abc import Callable
from typing import Any

from data_prep.images.geometry import kept_box
from tradeoff.data.views import MEAN, STD, plain_view, resize
from tradeoff.models.encoder import prepare_input
from tradeoff.models.readouts import read_parts

PREPROCESSING = prepare_input, kept_box, resize, plain_view
"""`prepare_input` and all that it calls."""

OPENING = '''"""Loads the model in this folder. It takes `preprocess(images)`."""

from __future__ import annotations

import hashlib
import json
import runpy
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load
from torch import Tensor, nn

FOLDER = Path(__file__).parent
CARD = json.loads((FOLDER / "encoder.json").read_text(encoding="utf-8"))
MEAN, STD = {defaults}  # Only defaults of `plain_view`. CARD has those of this model.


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
read_images = runpy.run_path(str(FOLDER / "read_images.py"))["read_images"]


def preprocess(images, value_range=None):
    """Takes a list of image files, or a batch of images as a tensor or an array."""
    return prepare_input(torch.from_numpy(read_images(images, value_range)), CARD)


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
    functions += [network, *PREPROCESSING]
    if with_classifier:
        functions += [read_parts]
    text = OPENING.format(network=network.__name__, defaults=(MEAN, STD))
    text += WITH_CLASSIFIER if with_classifier else ENCODER_ALONE
    return "\n\n".join([text, *map(inspect.getsource, functions)])
