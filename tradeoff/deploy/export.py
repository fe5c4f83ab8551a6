"""Finding an encoder by its key, and writing it out for use without this package."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from data_prep.manifest import File
from tradeoff.deploy.reader import READER, reader_text
from tradeoff.errors import DamagedError, InputError
from tradeoff.models.card import CARD, WEIGHTS, Card
from tradeoff.store.cache import Cache
from tradeoff.store.files import Files
from tradeoff.store.markers import Marker, choose
from tradeoff.store.overwriting import Guard, names_in, writing_folder
from tradeoff.store.store import Store

LOADER, CLASSIFIER = "load_encoder.py", "classifier.safetensors"
MAIN_FILES = CARD, WEIGHTS, CLASSIFIER, LOADER


def find_encoder(store: Store, prefix: str) -> Marker:
    prefix = prefix.strip().lower()
    keys = [key for key in store.markers.keys() if prefix and key.startswith(prefix)]  # noqa: SIM118
    found = [marker for key in keys if (marker := _current(store, key)) and "card" in marker.info]
    if not found:
        if damage := [problem for key in keys for problem in store.markers.attempts(key).damage]:
            raise DamagedError(f"In {store.location}, {damage[0]}. Run the sweep again.")
        raise InputError(
            f"No encoder in {store.location} has a key that starts with `{prefix}`. The `encoder` "
            "column of results.csv holds the keys."
        )
    if len(found) > 1:
        shown = ", ".join(marker.key for marker in found[:5])
        raise InputError(f"`{prefix}` is ambiguous: it starts {shown}. Give more of the key.")
    return found[0]


def _current(store: Store, key: str, needs_files: bool = True) -> Marker | None:
    """The attempt that results are made from. Of its parents, only the markers need be there."""
    found = store.markers.attempts(key)
    candidates = found.whole or ([] if needs_files else found.incomplete)
    parents = {key: _current(store, key, False) for m in candidates[:1] for key in m.parents}
    return choose(candidates, {parent: m.digest for parent, m in parents.items() if m})


def fetch_weights(store: Store, marker: Marker, cache: Cache) -> Path:
    return cache.fetch(marker.folder, marker.files[WEIGHTS], store.markers.remedy(marker.key))


def export(
    store: Store,
    prefix: str,
    out: Path,
    force: bool = False,
    add_classifier: Callable[[Path, dict[str, Any]], None] | None = None,
) -> Marker:
    """`add_classifier` gets the folder that is being filled, and the card to add to."""
    from tradeoff.deploy.for_timm import write_for_timm
    from tradeoff.deploy.loader import loader_text

    marker = find_encoder(store, prefix)
    earlier = _earlier_files(out, may_replace_a_model=force or bool(add_classifier))

    def wrote(name: str, sha256: str) -> bool:
        """Nobody edits the other files by hand. One that differs is damaged, and is replaced."""
        is_editable = name.endswith((".md", ".py", ".csv"))
        return name in earlier and (earlier[name] in (sha256, None) or not is_editable)

    guard = Guard(Files(str(out.absolute())), wrote, force)
    card = Card.from_json(marker.info["card"])
    described = {"key": marker.key, **card.to_json(), **card.backbone.card_fields()}
    described |= {"collapsed": marker.info["columns"]["collapsed"], "settings": marker.settings}
    stale = guard.ours(name for name in names_in(out) if name in earlier)
    with writing_folder(out, stale) as folder, Cache(store.files) as cache:
        guard.check(MAIN_FILES)
        shutil.copyfile(fetch_weights(store, marker, cache), folder / WEIGHTS)
        loader = loader_text(card.backbone.loader(), bool(add_classifier))
        (folder / LOADER).write_text(loader, "utf-8")
        if add_classifier:
            (folder / READER).write_text(reader_text(), "utf-8")
            add_classifier(folder, described)
        stretch = described.get("classifier", {}).get("stretch", False)
        write_for_timm(card, folder / WEIGHTS, folder / "timm", stretch)
        described["files"] = {name: File.of(folder / name).sha256 for name in names_in(folder)}
        (folder / CARD).write_text(json.dumps(described, indent=2) + "\n")
        guard.check(names_in(folder))
    return marker


def _earlier_files(out: Path, may_replace_a_model: bool) -> dict[str, str | None]:
    """The files of an earlier export there, each with its SHA-256 if the card gives it."""
    card: Any = {}
    with suppress(OSError, ValueError):
        card = json.loads((out / CARD).read_bytes())
    if not isinstance(card, dict) or not {"key", "backbone"} <= card.keys():
        return {}
    if "classifier" in card and not may_replace_a_model:
        raise InputError(
            f"{out} holds a model with a classifier, which an encoder alone would replace. Give "
            "another folder, or --force."
        )
    # The first releases listed no files.
    return {CARD: None, **card.get("files", dict.fromkeys(MAIN_FILES))}
