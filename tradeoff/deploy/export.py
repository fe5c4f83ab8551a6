"""Finding an encoder by its key, and writing it out for use without this package."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from data_prep.manifest import File
from tradeoff.errors import DamagedError, InputError
from tradeoff.models.card import CARD, LAYER, WEIGHTS, Card
from tradeoff.store.cache import Cache
from tradeoff.store.files import Files
from tradeoff.store.markers import Marker, choose
from tradeoff.store.overwriting import Guard, names_in, writing_folder
from tradeoff.store.store import Store

LOADER = "load_encoder.py"
MAIN_FILES = CARD, WEIGHTS, LAYER, LOADER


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


def export(store: Store, prefix: str, out: Path, force: bool = False) -> Marker:
    """Writes the encoder whose key starts with `prefix`, with no classifier."""
    from tradeoff.deploy.for_timm import write_for_timm
    from tradeoff.deploy.loader import loader_text

    marker = find_encoder(store, prefix)
    card = Card.from_json(marker.info["card"])
    with writing_export(out, force, False) as (folder, described), Cache(store.files) as cache:
        described |= describe_encoder(marker, card)
        shutil.copyfile(fetch_weights(store, marker, cache), folder / WEIGHTS)
        (folder / LOADER).write_text(loader_text([card]), "utf-8")
        write_for_timm(card, folder / WEIGHTS, folder / "timm")
    return marker


def describe_encoder(marker: Marker, card: Card) -> dict[str, Any]:
    """The fields with which an export's card opens."""
    described = {"key": marker.key, **card.to_json(), **card.backbone.card_fields()}
    collapsed = marker.info.get("columns", marker.metrics)["collapsed"]
    return described | {"collapsed": collapsed, "settings": marker.settings}


@contextmanager
def writing_export(
    out: Path, force: bool, with_classifier: bool
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields an empty folder and an empty card to fill, which then replace the export at `out`."""
    earlier = _earlier_files(out, may_replace_a_model=force or with_classifier)

    def wrote(name: str, sha256: str) -> bool:
        """Nobody edits the other files by hand. One that differs is damaged, and is replaced."""
        is_editable = name.endswith((".md", ".py", ".csv"))
        return name in earlier and (earlier[name] in (sha256, None) or not is_editable)

    guard, described = Guard(Files(str(out.absolute())), wrote, force), dict[str, Any]()
    stale = guard.ours(name for name in names_in(out) if name in earlier)
    with writing_folder(out, stale) as folder:
        guard.check(MAIN_FILES)
        yield folder, described
        described["files"] = {name: File.of(folder / name).sha256 for name in names_in(folder)}
        (folder / CARD).write_text(json.dumps(described, indent=2) + "\n")
        guard.check(names_in(folder))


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
