"""Counting each task's test images inside each mixture."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from data_prep.known.catalog import prepare_command
from data_prep.splits.copies import Copies, find_copies
from tradeoff.data.beton import Joined, open_beton
from tradeoff.data.order import source_rows
from tradeoff.engine.graph import Audit
from tradeoff.engine.sweep import Pins
from tradeoff.observer import Observer
from tradeoff.store.audits import Leak
from tradeoff.store.cache import Cache

CHUNK = 8192
POOL = "train", "unlabeled"


def count_leaks(audit: Audit, pins: Pins, cache: Cache, observer: Observer) -> list[Leak]:
    def splits(name: str, *which: str) -> Joined:
        dataset, remedy = pins.datasets[name], f"Run `{prepare_command(name)}` again."
        files = [found.beton for split in which if (found := dataset.manifest.splits.get(split))]
        return Joined([open_beton(cache.fetch(dataset.folder, file, remedy)) for file in files])

    # For each data set and mixture, the images that any seed draws.
    used: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    dropped: set[tuple[str, str, str]] = set()
    for mixture, drawn in audit.mixtures.items():
        for source, seed in drawn:
            labels = splits(source.dataset, *POOL).labels
            mask = used[source.dataset].setdefault(mixture, np.zeros(len(labels), bool))
            rows = source_rows(labels, source.classes, source.images, source.fraction, seed)
            # Picks are not known yet, so all their pool counts, but for the copies that they drop.
            mask[slice(None) if source.nearest else rows] = True
            if source.nearest:
                dropped |= {(mixture, source.dataset, t) for t in (audit.tasks[0], source.nearest)}

    leaks = {}
    for number, task in enumerate(audit.tasks):
        observer.count("Looking for test images in the mixtures", number, len(audit.tasks))
        test = splits(task, "test")
        images = test.read(np.arange(len(test)))
        found = defaultdict(list)
        for name, masks in used.items():
            rows = np.flatnonzero(np.logical_or.reduce(list(masks.values())))
            copies = _search(images, splits(name, *POOL), rows)
            for mixture, mask in masks.items():
                inside = mask[rows[copies.source_index]] & ((mixture, name, task) not in dropped)
                found[mixture].append((copies.test_index[inside], copies.exact[inside]))
        for mixture, pairs in found.items():
            leaks[mixture, task] = Leak(mixture, task, *_count(pairs), len(test))
    observer.count("Looking for test images in the mixtures", 1, 1)
    return [leaks[mixture, task] for mixture in audit.mixtures for task in audit.tasks]


def _search(images: np.ndarray, source: Joined, rows: np.ndarray) -> Copies:
    length = max(1, CHUNK * 32**2 // source.image_size**2)
    return find_copies(
        images, (source.read(rows[n : n + length]) for n in range(0, len(rows), length))
    )


def _count(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[int, int]:
    """Test images with an exact copy, and those with only a near one."""
    indices, exact = (np.concatenate(arrays) for arrays in zip(*pairs, strict=True))
    overlap = len(np.unique(indices[exact]))
    return overlap, len(np.unique(indices)) - overlap
