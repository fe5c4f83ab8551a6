"""The text of an export's `load_encoder.py`. It holds the very functions that are used here."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from data_prep.images.geometry import kept_box
from tradeoff.data.views import MEAN, STD, plain_view, resize
from tradeoff.deploy.heads import Head
from tradeoff.models.card import Card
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


def load_network(card, weights, *model, **named):
    build = {{{builders}}}[card["backbone"]]
    is_yours = ":" in card["backbone"]  # Only a backbone of your own takes arguments.
    network = build(card, *model, **named) if is_yours else build(card)
    network.load_state_dict(load_weights(weights))
    return network.eval()


def load_encoder(*model, **named):
    return load_network(CARD, "encoder.safetensors", *model, **named)
'''
ENCODER_ALONE = """

def preprocess(images):
    return prepare_input(images, CARD)
"""
WITH_CLASSIFIER = '''

ABOUT = CARD["classifier"]
CLASSES = ABOUT["classes"]
read_images = runpy.run_path(str(FOLDER / "read_images.py"))["read_images"]
BESIDE = ABOUT["beside"]  # The cards of any further encoders that the classifier reads.


def preprocess(images, value_range=None):
    """Takes a list of image files, or a batch of images as a tensor or an array.

    For a model of several encoders it returns a list, with the input of each.
    """
    stored = torch.from_numpy(read_images(images, value_range))
    inputs = [prepare_input(stored, card) for card in (CARD, *BESIDE)]
    return inputs if BESIDE else inputs[0]


class Classifier(nn.Module):
    def __init__(self, encoders):
        super().__init__()
        self.encoder, self.beside = encoders[0], nn.ModuleList(encoders[1:])
        self.layer = nn.Linear(ABOUT["num_features"], len(CLASSES))
        self.layer.load_state_dict(load_weights("classifier.safetensors"))
        self.register_buffer("offset", torch.tensor(ABOUT["offset"]), persistent=False)

    def forward(self, inputs):
        each = zip([self.encoder, *self.beside], inputs if BESIDE else [inputs], [ABOUT, *BESIDE])
        parts = [
            part
            for encoder, images, own in each
            for part in read_parts(encoder, images, own["readout"], own["stages"])
        ]
        return {ending}(self.layer(torch.cat(parts, dim=1)), self.offset)


def load_classifier(*model, **named):
    """Maps `preprocess(images)` to a column for each of CLASSES.

    {meaning}
    """
    beside = [load_network(card, card["weights"], *model, **named) for card in BESIDE]
    return Classifier([load_encoder(*model, **named), *beside]).eval()
'''


def loader_text(cards: Sequence[Card], head: Head | None = None) -> str:
    """Writes the loader for encoders with these cards, and for a model with that head.

    It copies the functions that build them and those that these call, but not those of their
    inner classes.
    """
    builders = {card.backbone.name: card.backbone.loader() for card in cards}
    functions: list[Callable[..., Any]] = []
    for builder in builders.values():
        named = inspect.getclosurevars(builder).globals.values()
        functions += [*filter(inspect.isfunction, named), builder]
    functions += PREPROCESSING
    rest = ENCODER_ALONE
    if head:
        functions += [read_parts, ending := type(head).ending]
        rest = WITH_CLASSIFIER.format(ending=ending.__name__, meaning=head.meaning)
    table = ", ".join(f"{name!r}: {builder.__name__}" for name, builder in builders.items())
    text = OPENING.format(builders=table, defaults=(MEAN, STD)) + rest
    return "\n\n".join([text, *map(inspect.getsource, dict.fromkeys(functions))])
