"""Finding an encoder by its key, and writing it out for use without this package."""

import json
import shutil
from pathlib import Path
from typing import Any

from jinja2 import Template

from tradeoff.errors import InputError
from tradeoff.models.settings import BACKBONES, timm_model
from tradeoff.store.cache import Cache
from tradeoff.store.markers import Marker, choose
from tradeoff.store.store import Store
from tradeoff.sweep.contrastive.outputs import WEIGHTS
from tradeoff.sweep.contrastive.outside import CARD

LOADER = "load_encoder.py"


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
    template = Template(Path(__file__).with_name(f"{LOADER}.jinja").read_text(), trim_blocks=True)
    loader = template.render(resnet="stem" in card, timm=timm_model(card["backbone"]))
    try:
        out.mkdir(parents=True, exist_ok=True)
        with Cache(store.files) as cache:
            shutil.copyfile(fetch_weights(store, marker, cache), out / WEIGHTS)
        (out / CARD).write_text(json.dumps(card, indent=2) + "\n")
        (out / LOADER).write_text(loader + "\n")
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
