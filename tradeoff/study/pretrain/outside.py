"""Weights from outside the store: a timm model, or a folder that `tradeoff export` wrote."""

import json
import os
from pathlib import Path
from typing import Any

from data_prep.output.manifest import File
from tradeoff.config.document import Document, Where
from tradeoff.engine.graph import Input
from tradeoff.models.backbones.timm import hub_hint, timm_model
from tradeoff.models.card import CARD, WEIGHTS, Card
from tradeoff.specs import digest_of
from tradeoff.store.store import Store

SOURCES = "Give `timm/NAME`, or a folder that `tradeoff export` wrote"


def folder_of(source: str, document: Document) -> Path:
    """A folder is relative to the sweep file."""
    return document.path.parent / os.path.expanduser(source)  # noqa: PTH111


def folder_is_missing(source: str, document: Document) -> bool:
    return not timm_model(source) and not folder_of(source, document).exists()


def describe(folder: Path) -> dict[str, Any]:
    """All that an outside encoder's key comes from: its card, and the hash of its weights."""
    card, weights = (
        Card.from_json(json.loads((folder / CARD).read_bytes())),
        File.of(folder / WEIGHTS),
    )
    return card.defining() | {"num_bytes": weights.num_bytes, "sha256": weights.sha256}


def pin_weights(source: str, where: Where, document: Document, store: Store) -> Input:
    """A folder that is still there is hashed afresh, so that a change cannot go unnoticed."""
    stored, given = store.outside.current(digest_of(source)), None
    if folder_is_missing(source, document):
        if stored is None:
            problem = f"there is no folder {folder_of(source, document)}"
            raise document.error(where, f"{problem}. {hub_hint(source)}{SOURCES}")
    elif not timm_model(source):
        try:
            given = {"card": describe(folder_of(source, document))}
        except (OSError, ValueError, KeyError, TypeError):
            problem = f"{source} has no readable {WEIGHTS} and {CARD}"
            raise document.error(where, f"{problem}. {SOURCES}") from None
        stored = store.outside.folder(digest_of(source), digest_of(given["card"]))
    if stored is None or store.files.size(f"{stored}/{CARD}") is None:
        return Input(source, None, given)
    card = store.files.read_json(f"{stored}/{CARD}")
    return Input(source, digest_of(card), {"folder": stored, "card": card, "source": source})


def card_of(weights: Input) -> Card | None:
    """None for a timm model that is not in the store yet."""
    return Card.from_json(weights.location["card"]) if weights.location else None
