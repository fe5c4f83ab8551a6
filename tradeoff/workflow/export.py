"""Finding an encoder by its key, and writing it out for use without this package."""

import json
import shutil
from pathlib import Path
from typing import Any

from tradeoff.errors import InputError
from tradeoff.models.settings import BACKBONES
from tradeoff.store.cache import Cache
from tradeoff.store.markers import Marker, choose
from tradeoff.store.store import Store
from tradeoff.sweep.contrastive.outside import CARD, WEIGHTS

LOADER = "load_encoder.py"
LOADER_TEXT = '''"""Loads the encoder in this folder. It maps `preprocess(images)` to features."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

FOLDER = Path(__file__).parent
CARD = json.loads((FOLDER / "encoder.json").read_text())


def load_encoder():
{build}
    model.load_state_dict(load_file(FOLDER / "encoder.safetensors"))
    return model.eval()


def preprocess(images):
    """uint8 [B, 3, H, W] on the CPU to the encoder's input."""
    size = CARD["image_size"]
    images = nn.functional.interpolate(images, (size, size), mode="bilinear", antialias=True)
    mean, std = (torch.tensor(CARD[name]).view(3, 1, 1) for name in ("mean", "std"))
    return (images / 255 - mean) / std
'''
BUILD_RESNET = """    from torchvision.models import resnet

    block, stem = getattr(resnet, CARD["block"]), CARD["stem"]
    model = resnet.ResNet(block, CARD["depths"])
    model.inplanes = stem["channels"]
    model.conv1 = nn.Conv2d(3, model.inplanes, 3, stem["stride"], padding=1, bias=False)
    model.bn1 = nn.BatchNorm2d(model.inplanes)
    model.maxpool = model.fc = nn.Identity()
    for stage, (width, depth) in enumerate(zip(CARD["widths"], CARD["depths"]), start=1):
        setattr(model, f"layer{stage}", model._make_layer(block, width, depth, min(stage, 2)))"""
BUILD_TIMM = """    import timm

    model = timm.create_model(CARD["backbone"].removeprefix("timm/"), num_classes=0)"""
BUILD_OWN = """    # `model` is your own backbone, freshly built. CARD["backbone"] names it."""


def find_encoder(store: Store, prefix: str) -> Marker:
    prefix = prefix.strip().lower()
    keys = [key for key in store.markers.keys() if prefix and key.startswith(prefix)]  # noqa: SIM118
    found = [marker for key in keys if (marker := _current(store, key)) and "card" in marker.info]
    if not found:
        raise InputError(
            f"No encoder in {store.location} has a key that starts with `{prefix}`. The `encoder` "
            "column of results.csv holds the keys."
        )
    if len(found) > 1:
        shown = ", ".join(marker.key for marker in found[:5])
        raise InputError(f"`{prefix}` is ambiguous: it starts {shown}. Give more of the key.")
    return found[0]


def _current(store: Store, key: str) -> Marker | None:
    """The attempt that results are made from."""
    candidates = store.markers.of(key)
    parents = {parent: _current(store, parent) for m in candidates[:1] for parent in m.parents}
    return choose(candidates, {parent: m.digest for parent, m in parents.items() if m})


def fetch_weights(store: Store, marker: Marker, cache: Cache) -> Path:
    return cache.fetch(marker.folder, marker.files[WEIGHTS], store.markers.remedy(marker.key))


def export(store: Store, prefix: str, out: Path) -> Marker:
    marker = find_encoder(store, prefix)
    card = _card(marker)
    build = BUILD_TIMM if card["backbone"].startswith("timm/") else BUILD_OWN
    loader = LOADER_TEXT.format(build=BUILD_RESNET if "stem" in card else build)
    if build is BUILD_OWN and "stem" not in card:
        loader = loader.replace("def load_encoder():", "def load_encoder(model):")
    try:
        out.mkdir(parents=True, exist_ok=True)
        with Cache(store.files) as cache:
            shutil.copyfile(fetch_weights(store, marker, cache), out / WEIGHTS)
        (out / CARD).write_text(json.dumps(card, indent=2) + "\n")
        (out / LOADER).write_text(loader)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Give --out a folder.") from None
    return marker


def _card(marker: Marker) -> dict[str, Any]:
    card = {"key": marker.key, **marker.info["card"], "resize": "bilinear, antialiased"}
    if shape := BACKBONES.get(card["backbone"]):
        stem = {"kernel_size": 3, "stride": shape.stem_stride, "channels": shape.widths[0]}
        card["stem"] = stem | {"max_pool": False}
        card |= {"block": shape.block, "depths": shape.depths, "widths": shape.widths}
    return card | {"collapsed": marker.info["columns"]["collapsed"], "settings": marker.settings}
