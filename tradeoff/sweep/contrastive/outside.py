"""The `encoders` section: outside encoders, probed beside the pre-trained ones."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from data_prep.catalog import MIN_IMAGE_SIZE
from data_prep.manifest import File
from tradeoff.fields import Limits
from tradeoff.models.settings import timm_model
from tradeoff.store.keys import digest_of
from tradeoff.store.store import Store
from tradeoff.sweep.contrastive.outputs import WEIGHTS
from tradeoff.sweep.document import Document
from tradeoff.sweep.graph import Input
from tradeoff.sweep.reading import hints, read, read_name

CARD = "encoder.json"
CARD_FIELDS = ("backbone", "image_size", "mean", "std", "num_features")
"""What defines an encoder besides its weights."""


@dataclass(frozen=True)
class Outside:
    source: str
    """`timm/NAME`, or a folder that `tradeoff export` wrote, relative to the sweep file."""
    image_size: Annotated[int, Limits(ge=MIN_IMAGE_SIZE, le=1024)] | None = None
    """By default the encoder's own."""

    @property
    def shelf_name(self) -> str:
        return digest_of(self.source)

    def folder(self, document: Document) -> Path:
        return document.path.parent / os.path.expanduser(self.source)  # noqa: PTH111

    def folder_is_missing(self, document: Document) -> bool:
        return not timm_model(self.source) and not self.folder(document).exists()


def read_outside(document: Document, raw: Any) -> dict[str, Outside]:
    if not isinstance(raw, dict | None):
        raise document.error(("encoders",), "must map names to `timm/NAME` or an exported folder")
    if misplaced := hints(Outside).keys() & (raw or {}):
        remedy = "Put it under an encoder's name, as in `stock: {source: timm/NAME}`"
        raise document.error(("encoders", min(misplaced)), f"is an encoder's field. {remedy}")
    return {
        read_name(document, name, ("encoders", name)): read(
            document,
            Outside,
            item if isinstance(item, dict) else {"source": item},
            ("encoders", name),
        )
        for name, item in (raw or {}).items()
    }


def read_card(folder: Path) -> dict[str, Any]:
    """The card of an exported encoder, with its weights' hash: all that its key comes from."""
    card = json.loads((folder / CARD).read_bytes())
    weights = File.of(folder / WEIGHTS)
    sized = {"num_bytes": weights.num_bytes, "sha256": weights.sha256}
    return {name: card[name] for name in CARD_FIELDS} | sized


def pin_outside(outside: Outside, name: str, document: Document, store: Store) -> Input | None:
    """A folder that is still there is hashed afresh, so that a change cannot go unnoticed."""
    folder = store.outside.current(outside.shelf_name)
    if outside.folder_is_missing(document):
        if folder is None:
            problem = f"there is no folder {outside.folder(document)}"
            remedy = "Give `timm/NAME`, or a folder that `tradeoff export` wrote"
            raise document.error(("encoders", name), f"{problem}. {remedy}")
    elif not timm_model(outside.source):
        try:
            digest = digest_of(read_card(outside.folder(document)))
        except (OSError, ValueError, KeyError, TypeError):
            problem = f"{outside.source} has no readable {WEIGHTS} and {CARD}"
            remedy = "Name a folder that `tradeoff export` wrote"
            raise document.error(("encoders", name), f"{problem}. {remedy}") from None
        folder = store.outside.folder(outside.shelf_name, digest)
    if folder is None or store.files.size(f"{folder}/{CARD}") is None:
        return None
    card = store.files.read_json(f"{folder}/{CARD}")
    return Input(outside.source, digest_of(card), {"folder": folder, "card": card})
