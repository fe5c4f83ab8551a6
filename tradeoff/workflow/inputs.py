"""Getting a sweep's data sets and outside weights into the store, where every node reads them."""

import json
import shutil
from pathlib import Path
from typing import Any

from data_prep.catalog import EXPECTED
from tradeoff.config.document import Document, Where
from tradeoff.engine.sweep import Pins, Sweep
from tradeoff.errors import InputError
from tradeoff.models.backbones.timm import Timm, timm_model, timm_network
from tradeoff.models.card import CARD, WEIGHTS, Card
from tradeoff.models.weights import hub
from tradeoff.observer import Observer
from tradeoff.specs import digest_of
from tradeoff.store.store import Store
from tradeoff.store.weights import record_use
from tradeoff.study.sections.outside import describe, is_export, loading, locate, version_of
from tradeoff.workflow.prepare import how_to_get, prepare, scratch_folder


class InPassing(Observer):
    """Passes on what is said as details for a log, for work that is not what the user asked for."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer

    def say(self, message: str) -> None:
        self.observer.log(message)

    def warn(self, message: str) -> None:
        self.observer.warn(message)

    def count(self, what: str, done: int, total: int) -> None:
        self.observer.count(what, done, total)


def gather(sweep: Sweep, store: Store, observer: Observer) -> Pins:
    """Puts the sweep's inputs in the store, and returns the versions that it is to use."""
    pins = _fetch_missing(sweep, store, observer)
    for source, weights in pins.weights.items():
        if weights.location and isinstance(locate(source, sweep.document).place, Path):
            record_use(store, source, sweep.document.digest, weights.location["folder"])
    return pins


def _fetch_missing(sweep: Sweep, store: Store, observer: Observer) -> Pins:
    """Prepares what it can, once everything that can be checked without data has been."""
    pins = sweep.pin(store, observer)
    missing = [name for name in sweep.datasets if name not in pins.datasets]
    absent = [source for source, weights in pins.weights.items() if not weights.in_store]
    if not missing and not absent:
        return pins
    sweep.expand(pins)
    if manual := [name for name in missing if EXPECTED[name].manual]:
        steps = "".join(f"\n  {name}: {how_to_get(name)}" for name in manual)
        raise sweep.document.error((), f"needs data that {store.location} lacks:{steps}")
    for source in absent:
        observer.begin(f"Fetching the weights of {source}")
        import_weights(source, sweep.outside_weights[source], sweep.document, store.create())
        observer.log(f"Copied the weights of {source} into the store.")
    for name in missing:
        try:
            observer.begin(f"Preparing {name}")
            prepare(name, store, InPassing(observer))
        except InputError as error:
            raise sweep.document.error((), f"needs `{name}`. {error}") from None
    return sweep.pin(store, observer)


def import_weights(source: str, where: Where, document: Document, store: Store) -> None:
    """Puts the weights in the store, as an encoder's two files."""
    found = locate(source, document)
    with scratch_folder() as folder:
        with loading(source, where, document):
            version = version_of(found) if isinstance(found.place, Path) else None
            if timm_model(source):
                _save(*_from_timm(Timm(source)), folder)
            elif is_export(found):
                _copy(Path(found.place), folder)
            else:
                _save(found.network(), found.card, folder)
        described = describe(folder)
        (folder / CARD).write_text(json.dumps(described))
        paths = [folder / WEIGHTS, folder / CARD]
        store.outside.publish(digest_of(source), version or digest_of(described), paths)


def _from_timm(backbone: Timm) -> tuple[Any, Card]:
    with hub.explained(backbone.name):
        network = timm_network({"backbone": backbone.name}, pretrained=True)
    sizes = backbone.native_size, backbone.num_features(backbone.image_size)
    return network, Card(backbone, *sizes, *backbone.normalisation)


def _save(network: Any, card: Card, folder: Path) -> None:
    from tradeoff.models.encoder import save_weights

    save_weights(network, folder / WEIGHTS)
    (folder / CARD).write_text(json.dumps(card.to_json()))


def _copy(exported: Path, folder: Path) -> None:
    from safetensors import SafetensorError

    from tradeoff.models.encoder import Encoder

    for name in (WEIGHTS, CARD):
        shutil.copyfile(exported / name, folder / name)
    try:
        Encoder.load(Card.from_json(describe(folder)), folder / WEIGHTS)  # Before Ray starts.
    except SafetensorError as error:
        raise ValueError(f"{WEIGHTS} is damaged ({error})") from None
