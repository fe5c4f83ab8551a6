"""Finding an encoder by its key, and writing it out for use without this package."""

import json
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from safetensors.numpy import load_file, save

from data_prep.manifest import File
from tradeoff.errors import DamagedError, InputError
from tradeoff.models.backbones.timm import Timm
from tradeoff.models.card import CARD, WEIGHTS, Card
from tradeoff.store.cache import Cache
from tradeoff.store.markers import Marker, choose
from tradeoff.store.overwriting import names_in, not_ours, writing_folder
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
    from tradeoff.deploy.loader import loader_text

    marker = find_encoder(store, prefix)
    earlier = _replaceable(out, bool(add_classifier), force)
    _refuse_others(out, () if force else MAIN_FILES, earlier)
    card = Card.from_json(marker.info["card"])
    described = {"key": marker.key, **card.to_json(), **card.backbone.card_fields()}
    described |= {"collapsed": marker.info["columns"]["collapsed"], "settings": marker.settings}
    with writing_folder(out, earlier) as folder, Cache(store.files) as cache:
        shutil.copyfile(fetch_weights(store, marker, cache), folder / WEIGHTS)
        (folder / LOADER).write_text(loader_text(card.backbone.loader(), bool(add_classifier)))
        if add_classifier:
            add_classifier(folder, described)
        if isinstance(card.backbone, Timm):
            _write_for_timm(store, marker, cache, folder)
        described["files"] = {name: File.of(folder / name).sha256 for name in names_in(folder)}
        (folder / CARD).write_text(json.dumps(described, indent=2) + "\n")
        _refuse_others(out, () if force else names_in(folder), earlier)
    return marker


def _replaceable(out: Path, with_classifier: bool, force: bool) -> list[str]:
    """The files of an earlier export there, but for text that has been edited since."""
    card: Any = {}
    with suppress(OSError, ValueError):
        card = json.loads((out / CARD).read_bytes())
    if not isinstance(card, dict) or not {"key", "backbone"} <= card.keys():
        return []
    if "classifier" in card and not with_classifier and not force:
        raise InputError(
            f"{out} holds a model with a classifier, which an encoder alone would replace. Give "
            "another folder, or --force."
        )
    if "files" not in card:  # The first releases listed none.
        return list(MAIN_FILES)
    there = [name for name in names_in(out) if name in card["files"]]
    texts = (name for name in there if name.endswith((".md", ".py", ".csv")))
    edited = [name for name in texts if File.of(out / name).sha256 != card["files"][name]]
    return [CARD, *(name for name in there if name not in edited)]


def _refuse_others(out: Path, names: Iterable[str], earlier: list[str]) -> None:
    for name in names:
        if name not in earlier and (out / name).exists():
            raise not_ours(out / name)


def _write_for_timm(store: Store, marker: Marker, cache: Cache, folder: Path) -> None:
    """timm builds whole networks, so the blocks that `keep_blocks` cut come from the `init`."""
    card, weights = Card.from_json(marker.info["card"]), load_file(folder / WEIGHTS)
    if card.backbone.keep_blocks:
        if not (init := _current(store, marker.settings.get("init") or marker.key)):
            return
        weights = load_file(fetch_weights(store, init, cache)) | weights
    (folder / "timm").mkdir()
    (folder / "timm/model.safetensors").write_bytes(save(weights))
    config = cast(Timm, card.backbone).config(card.image_size)
    (folder / "timm/config.json").write_text(json.dumps(config, indent=2) + "\n")
