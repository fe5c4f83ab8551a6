"""An export's `timm/` folder, which timm opens as `local-dir:`."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import torch

from tradeoff.models.backbones.timm import Timm
from tradeoff.models.card import Card
from tradeoff.models.encoder import Encoder


def write_for_timm(card: Card, weights: Path, folder: Path, stretch: bool = False) -> None:
    """Makes `folder`, but only for an encoder of which timm then gives the same features.

    timm cannot build most networks without their last blocks, so a cut one may get no folder.
    """
    if not isinstance(card.backbone, Timm):
        return
    folder.mkdir()
    shutil.copyfile(weights, folder / "model.safetensors")
    config = card.backbone.config(card.image_size, card.mean, card.std, stretch)
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    if not _gives_same_features(folder, Encoder.load(card, weights)):
        shutil.rmtree(folder)


@torch.no_grad()
def _gives_same_features(folder: Path, ours: Encoder) -> bool:
    import timm

    shape = 2, 3, ours.image_size, ours.image_size
    images = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    with suppress(AssertionError, LookupError, RuntimeError, TypeError, ValueError):
        theirs = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        torch.testing.assert_close(theirs(images), ours(images), atol=1e-4, rtol=1e-4)
        return True
    return False
