"""What is said of a data set's new version: what it holds, and what it replaces and outdates."""

import shlex

from data_prep.label_kinds import CLASSES
from data_prep.manifest import Manifest
from tradeoff.observer import Observer
from tradeoff.store.datasets import Dataset

CLASSES_SHOWN = 12


def announce(verb: str, dataset: Dataset, before: Dataset | None, observer: Observer) -> None:
    name, manifest = dataset.name, dataset.manifest
    observer.say(f"{verb} {name}: {contents(manifest)}.")
    for line in (*_class_counts(manifest), *manifest.summary):
        observer.say(f"  {line}")
    for note in manifest.notes:
        observer.warn(f"{name}: {note}")
    if not before or before.folder == dataset.folder:
        return
    replaces = f"This replaces version {before.version} of {name} ({contents(before.manifest)})"
    way_back = f"`{shlex.join(['tradeoff', 'restore', name, before.version])}` brings it back"
    earliest = {(x.same_images_as or x).folder for x in (before, dataset)}
    counts = [sum(x.manifest.splits["train"].class_counts) for x in (before, dataset)]
    if len(earliest) == 1 and counts[0] > counts[1]:
        observer.warn(f"{name} had {counts[0]:,} training labels, and now has only {counts[1]:,}.")
    if before.manifest.digest == manifest.digest:
        observer.say(f"{replaces}. The images and labels are the same, so all results still hold.")
    elif len(earliest) == 1:
        observer.say(
            f"{replaces}. The images to pre-train on are the same, so only probes and fine-tuning "
            f"have to run again. {way_back}."
        )
    else:
        observer.warn(
            f"{replaces}. Whatever was pre-trained or probed on the old version is now out of "
            "date, and `tradeoff run` will do that work again. Nothing is deleted, and "
            f"{way_back}, with its results."
        )


def contents(manifest: Manifest) -> str:
    *others, last = (f"{split.num_images:,} {name}" for name, split in manifest.splits.items())
    counts = f"{', '.join(others)} and {last}" if others else last
    labels = f"{len(manifest.classes)} {manifest.label_kind}".replace("1 number", "a number")
    return f"{counts} images, {labels}"


def _class_counts(manifest: Manifest) -> list[str]:
    """A line for each labelled split. Of many classes, it has the largest and the smallest."""
    lines = []
    for name, split in manifest.splits.items() if manifest.label_kind == CLASSES else ():
        pairs = list(zip(manifest.classes, split.class_counts, strict=False))
        if is_long := len(pairs) > CLASSES_SHOWN:
            pairs.sort(key=lambda pair: -pair[1])
        texts = [f"{label} ({count:,})" for label, count in pairs]
        if is_long:
            half = CLASSES_SHOWN // 2
            texts[half:-half] = [f"{len(texts) - CLASSES_SHOWN:,} more"]
        lines += [f"Classes in {name}: {', '.join(texts)}."] if texts else []
    return lines
