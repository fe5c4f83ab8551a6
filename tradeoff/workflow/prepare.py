"""Preparing data sets into the store."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from data_prep.errors import DataError
from data_prep.known.catalog import EXPECTED, KNOWN, canonical_name
from data_prep.options import Options
from data_prep.temporary import scratch
from tradeoff.config.spelling import NAME, NAME_RULE, suggest
from tradeoff.errors import InputError
from tradeoff.observer import Observer
from tradeoff.store.cache import cache_root
from tradeoff.store.datasets import Dataset
from tradeoff.store.store import Store


def prepare(
    text: str,
    store: Store,
    observer: Observer,
    source: Path | None = None,
    size: int | None = None,
    skip_unreadable: bool = False,
    options: Options | None = None,
) -> Dataset:
    """The store changes only once all is written, so a failure leaves the old version whole."""
    name = canonical_name(text)
    if not NAME.fullmatch(name):
        raise InputError(f"`{text}` will not do for a data set: {NAME_RULE}.")
    if name not in KNOWN and source is None:
        raise InputError(
            f"Unknown data set `{name}`. {suggest(name, KNOWN)}. "
            "For your own images add --from PATH."
        )
    from data_prep.job import listing
    from data_prep.prepare import prepare as write  # Slow to import.

    store.create()
    with scratch_folder() as folder:
        try:
            manifest = write(
                name,
                folder,
                source=source,
                size=size,
                skip_unreadable=skip_unreadable,
                options=options,
                downloads=cache_root() / "downloads",
                progress=lambda what, done, total: observer.count(f"{name}: {what}", done, total),
            )
        except DataError as error:
            raise InputError(str(error)) from None
        dataset = store.datasets.publish(folder, manifest)
    *others, last = (f"{s.num_images:,} {split}" for split, s in manifest.splits.items())
    counts = f"{', '.join(others)} and {last}" if others else last
    observer.say(f"Prepared {name}: {counts} images, {len(manifest.classes)} classes.")
    classes = [f"Classes: {listing(manifest.classes, 10)}."] if manifest.classes else []
    for line in (*classes, *manifest.summary):
        observer.say(f"  {line}")
    for note in manifest.notes:
        observer.warn(f"{name}: {note}")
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
    prepared = {dataset.name: _describe(dataset, store) for dataset in store.datasets.all()}
    absent = [
        {"name": name, "prepared": False, "classes": [], "splits": {}, "get": how_to_get(name)}
        for name in KNOWN
        if name not in prepared
    ]
    return [*prepared.values(), *absent]


def _describe(dataset: Dataset, store: Store) -> dict[str, Any]:
    manifest = dataset.manifest
    return {
        "name": dataset.name,
        "prepared": True,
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
    }
