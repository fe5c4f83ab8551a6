"""Preparing data sets into the store, labelling them, and going back to an earlier version."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.catalog import EXPECTED, KNOWN, canonical_name, prepare_command
from data_prep.errors import DataError
from data_prep.manifest import File, Manifest
from data_prep.options import Options
from data_prep.temporary import scratch
from tradeoff.config.spelling import NAME, NAME_RULE, suggest
from tradeoff.errors import DamagedError, InputError
from tradeoff.observer import Observer
from tradeoff.store.cache import Cache, cache_root
from tradeoff.store.datasets import Dataset
from tradeoff.store.store import Store
from tradeoff.workflow.dataset_summary import announce, contents


def prepare(
    text: str,
    store: Store,
    observer: Observer,
    source: Path | Mapping[str, np.ndarray] | None = None,
    size: int | None = None,
    skip_unreadable: bool = False,
    options: Options | None = None,
) -> Dataset:
    name = canonical_name(text)
    if not NAME.fullmatch(name):
        raise InputError(f"`{text}` will not do for a data set: {NAME_RULE}.")
    if name not in KNOWN and source is None:
        raise InputError(
            f"Unknown data set `{name}`. {suggest(name, KNOWN)}. "
            "For your own images add --from PATH."
        )
    from data_prep.prepare import prepare as write  # Slow to import.

    reading: dict[str, Any] = {"source": source, "size": size, "skip_unreadable": skip_unreadable}
    fill = partial(write, name, **reading, options=options, downloads=cache_root() / "downloads")
    return _publish("Prepared", name, store.create(), observer, fill)


def from_python(
    images: Any, others: Mapping[str, Any], flags: Mapping[str, Any]
) -> tuple[Path | dict[str, np.ndarray] | None, Options]:
    """The source and the options that the arguments of `tradeoff.prepare` stand for."""
    if unknown := flags.keys() - vars(Options()).keys():
        raise InputError(
            f"`{min(unknown)}` is no option. {suggest(min(unknown), vars(Options()))}."
        )
    given = {name: value for name, value in others.items() if value is not None}
    lists = [name for name in ("labels_from", "exclude", "no_label") if name in flags]
    flags = {**flags, **{name: tuple(map(str, np.ravel(flags[name]))) for name in lists}}
    if isinstance(flags.get("label_column"), list | tuple):
        flags = {**flags, "label_column": ",".join(flags["label_column"])}
    try:
        options = Options(**{"group_by": "groups" if "groups" in given else None, **flags})
    except DataError as error:
        raise InputError(str(error)) from None
    if images is None or isinstance(images, str | os.PathLike):
        if given:
            raise InputError(
                f"`{min(given)}` goes with an array of images. Files bring their own labels and "
                "splits, and `labels_from` chooses among their tables."
            )
        return None if images is None else Path(images), options
    try:
        return {name: np.asarray(x) for name, x in {"images": images, **given}.items()}, options
    except (ValueError, TypeError) as error:
        raise InputError(f"Give arrays on the CPU, with images of one shape: {error}") from None


def label(text: str, store: Store, observer: Observer, table: Path, options: Options) -> Dataset:
    """Publishes a version with the table's labels. It needs no raw files."""
    from data_prep.label import add_labels

    name = _versions(text, store)[0].name
    store.datasets.get(name)  # The current version must be whole, and not only an earlier one.
    fill = partial(add_labels, table.expanduser(), options=options)
    return _publish("Labelled", name, store, observer, fill)


def restore(text: str, version: str | None, store: Store, observer: Observer) -> Dataset:
    """Makes a version the current one again, by default the one before."""
    versions = _versions(text, store)
    found = [x for x in versions if x.version.startswith(version[:8])] if version else versions[1:2]
    if len(found) != 1:
        which = f"no version `{version}`" if version else "no earlier version"
        raise InputError(
            f"{versions[0].name} has {which}. It has {', '.join(x.version for x in versions)}."
        )
    store.datasets.restore(found[0])
    announce("Restored", found[0], versions[0], observer)
    return found[0]


def _versions(text: str, store: Store) -> list[Dataset]:
    name = canonical_name(text)
    if not (NAME.fullmatch(name) and (versions := store.require().datasets.versions(name))):
        names = store.datasets.folders.names()
        raise InputError(f"The store has no data set `{name}`. {suggest(name, names)}.")
    return versions


def _publish(
    verb: str, name: str, store: Store, observer: Observer, fill: Callable[..., Manifest]
) -> Dataset:
    """The store changes only once all is written, so a failure leaves the old version whole."""
    from data_prep.splits.stored import Stored

    def fetch(dataset: Dataset, file: File) -> Path:
        try:
            return cache.fetch(dataset.folder, file, f"Run `{prepare_command(name)}` again.")
        except DamagedError as error:
            raise DataError(str(error)) from None

    versions = store.datasets.versions(name)
    with scratch_folder() as folder, Cache(store.files) as cache:
        try:
            manifest = fill(
                folder,
                earlier=[Stored(x.manifest, partial(fetch, x)) for x in versions],
                progress=lambda what, done, total: observer.count(f"{name}: {what}", done, total),
            )
        except DataError as error:
            raise InputError(str(error)) from None
        dataset = store.datasets.publish(folder, manifest)
    announce(verb, dataset, versions[0] if versions else None, observer)
    return dataset


def scratch_folder() -> AbstractContextManager[Path]:
    """In the cache, since /tmp is often small or in memory."""
    cache_root().mkdir(parents=True, exist_ok=True)
    return scratch(cache_root())


def how_to_get(name: str) -> str:
    if manual := EXPECTED[name].manual:
        return f"{manual}, then run `tradeoff prepare {name} --from PATH`"
    return f"`run` fetches it, or run `tradeoff prepare {name} --from PATH` on your own copy"


def list_datasets(store: Store) -> list[dict[str, Any]]:
    """The prepared data sets, then the known ones that are not."""
    prepared = {dataset.name: describe(dataset, store) for dataset in store.datasets.all()}
    absent = [
        {"name": name, "prepared": False, "classes": [], "splits": {}, "get": how_to_get(name)}
        for name in KNOWN
        if name not in prepared
    ]
    return [*prepared.values(), *absent]


def describe(dataset: Dataset, store: Store) -> dict[str, Any]:
    manifest = dataset.manifest
    return {
        "name": dataset.name,
        "prepared": True,
        "label_kind": manifest.label_kind,
        "classes": list(manifest.classes),
        "splits": {
            name: {
                "images": split.num_images,
                "path": store.files.uri(f"{dataset.folder}/{split.beton.name}"),
            }
            for name, split in manifest.splits.items()
        },
        "image_size": manifest.image_size,
        "digest": manifest.digest,
        "notes": list(manifest.notes),
        "versions": [
            {
                "version": x.version,
                "contents": contents(x.manifest),
                "image_size": x.manifest.image_size,
            }
            for x in store.datasets.versions(dataset.name)
        ],
    }
