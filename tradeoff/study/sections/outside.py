"""Weights from outside the store: how a sweep names them, and finding them in the store."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from data_prep.manifest import File
from tradeoff.config.document import Document, Where
from tradeoff.config.reading import fields_of, read
from tradeoff.engine.graph import Input
from tradeoff.models.backbones.timm import timm_model
from tradeoff.models.card import CARD, WEIGHTS, Card
from tradeoff.models.weights.foreign import Foreign
from tradeoff.specs import digest_of
from tradeoff.store.store import Store
from tradeoff.store.weights import last_used

SOURCES = (
    "Give `timm/NAME`, a Hugging Face name such as `facebook/dinov2-small`, a snapshot of one, a "
    "checkpoint file, or a folder that `tradeoff export` wrote"
)
ELSEWHERE = (
    "If they are on another machine, first run `tradeoff audit` there, on the same sweep file and "
    "store"
)
WITH_BACKBONE = re.compile(r"(.+) as (timm/[\w.-]+|\w+)")
REPOSITORY = re.compile(r"(hf[-_]hub:)?(\w[\w.-]*/[\w.-]+(?:@[\w.-]+)?)")
FILE_TYPES = ".pth", ".pt", ".ckpt", ".tar", ".bin", ".safetensors"


def read_source(document: Document, raw: Any, where: Where) -> str:
    """The one name of some weights. `{source: A, backbone: B}` is named `A as B`."""
    if not isinstance(raw, dict):
        return read(document, str, raw, where)
    given = fields_of(document, raw, ("source", "backbone"), where)
    source = read(document, str, given.get("source"), (*where, "source"))
    if "backbone" not in given:
        return source
    name = f"{source} as {read(document, str, given['backbone'], (*where, 'backbone'))}"
    if timm_model(source) or not WITH_BACKBONE.fullmatch(name):
        problem = "names the network in a checkpoint, as `timm/NAME` or a built-in backbone"
        raise document.error((*where, "backbone"), problem)
    return name


def locate(source: str, document: Document) -> Foreign:
    """A path is relative to the sweep file, and comes before a Hub model of the same name."""
    here, split = document.path.parent, WITH_BACKBONE.fullmatch(source)
    name, backbone = split.groups() if split and not (here / source).exists() else (source, None)
    path, on_hub = here / os.path.expanduser(name), REPOSITORY.fullmatch(name)  # noqa: PTH111
    if on_hub and (
        on_hub[1] or timm_model(name) or not (path.exists() or name.endswith(FILE_TYPES))
    ):
        return Foreign(on_hub[2], backbone)
    return Foreign(path, backbone)


def is_export(found: Foreign) -> bool:
    return isinstance(found.place, Path) and (found.place / CARD).exists()


def folder_is_missing(source: str, document: Document) -> bool:
    place = locate(source, document).place
    return isinstance(place, Path) and not place.exists()


@contextmanager
def loading(source: str, where: Where, document: Document) -> Iterator[None]:
    """Turns whatever is wrong with the weights into an InputError at their place in the sweep."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, TypeError, ImportError) as error:
        raise document.error(where, f"cannot load {source}: {error}") from None


def describe(folder: Path) -> dict[str, Any]:
    """All that an outside encoder's key comes from: its card, and the hash of its weights."""
    card, weights = (
        Card.from_json(json.loads((folder / CARD).read_bytes())),
        File.of(folder / WEIGHTS),
    )
    return card.defining() | {"num_bytes": weights.num_bytes, "sha256": weights.sha256}


def version_of(found: Foreign) -> str:
    """Names local weights by their content, so that a change cannot go unnoticed."""
    if not is_export(found):
        return digest_of([File.of(path).sha256 for path in found.files()])
    try:
        return digest_of(describe(Path(found.place)))
    except (OSError, ValueError, KeyError, TypeError):
        raise ValueError(f"it has no readable {WEIGHTS} and {CARD}. {SOURCES}") from None


def pin_weights(source: str, where: Where, document: Document, store: Store) -> Input:
    """The copy in the store. If there is none yet, the Input is `absent` but has a card."""
    stored, found = store.outside.current(digest_of(source)), locate(source, document)
    missing, is_local = folder_is_missing(source, document), isinstance(found.place, Path)
    if missing and not (stored := last_used(store, source, document.digest, document.name)):
        problem = f"there is no folder or file {found.place}"
        raise document.error(where, f"{problem}. {_public_name(source)}{SOURCES}. {ELSEWHERE}")
    with loading(source, where, document):
        if is_local and not missing:
            stored = store.outside.folder(digest_of(source), version_of(found))
        if stored is None or store.files.size(f"{stored}/{CARD}") is None:
            if timm_model(source):
                return Input.absent(source)
            card = describe(Path(found.place)) if is_export(found) else found.card.defining()
            return Input.absent(source, {"card": card})
    card = store.files.read_json(f"{stored}/{CARD}")
    return Input(source, digest_of(card), {"folder": stored, "card": card, "source": source})


def _public_name(name: str) -> str:
    """A sentence with the name to write for a bare one of timm's or of torch.hub's."""
    if dino := re.fullmatch(r"dinov2_vit([sblg])14(_reg)?", name):
        size = {"s": "small", "b": "base", "l": "large", "g": "giant"}[dino[1]]
        return (
            f"For that model, write `facebook/dinov2{'-with-registers' * bool(dino[2])}-{size}`. "
        )
    if re.fullmatch(r"\w[\w.-]*", name) and find_spec("timm"):
        import timm

        if known := [m for m in timm.list_pretrained() if name in (m, m.partition(".")[0])]:
            return f"For timm's model, write `timm/{known[0]}`. "
    return ""


def card_of(weights: Input) -> Card | None:
    """Returns the weights' card, or None for a timm model that is not in the store yet."""
    return Card.from_json(weights.location["card"]) if weights.location else None
