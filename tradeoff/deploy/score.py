"""Scoring an export on labelled images. It needs no store, Ray or FFCV."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from data_prep.errors import DataError
from data_prep.images.scratch import chunks
from data_prep.job import RawSet, counted, listing
from data_prep.label_kinds import label_kind
from data_prep.options import Options
from data_prep.own.spellings import class_meant
from data_prep.prepare import Source
from data_prep.scored import reading_scored
from data_prep.splits.copies import fingerprints, merged_groups
from tradeoff.deploy.heads import HEADS, kind_of
from tradeoff.deploy.predict import feature_reader, open_export
from tradeoff.errors import InputError
from tradeoff.evaluation.kinds import TRUTHS, in_words
from tradeoff.evaluation.task import Truth
from tradeoff.observer import Observer
from tradeoff.report.intervals import Estimate, estimate
from tradeoff.report.review import details_in_words
from tradeoff.report.verdict import not_scored

FITTED_ON = "fitted-on.npy"
"""In an export: a hash of each labelled image that its model was fitted on."""
FLAGS = "label_column", "no_label", "labels_from", "group_by", "range", "exclude"
"""The options of `prepare` that apply. The model's card settles the others."""


def image_hashes(batches: Iterable[np.ndarray]) -> np.ndarray:
    return fingerprints(image for batch in batches for image in batch)


def score(
    exported: Path,
    images: Source,
    observer: Observer,
    options: Options,
    skip_unreadable: bool = False,
) -> dict[str, Any]:
    """Returns the model's metric with its interval. No image that it was fitted on counts."""
    model, about = open_export(exported)
    read = feature_reader(model, about.get("precision", "auto"))
    try:
        with reading_scored(images, about, options, skip_unreadable, observer.count) as found:
            raw, notes = found
            labels, hashes = _labels(raw, about), image_hashes(chunks(raw.train.images))
            for note in notes:
                observer.warn(note)
            groups = _groups(raw.train.groups, hashes)
            truth = _without_fitted(
                TRUTHS[kind_of(about)].of(labels, groups), hashes, exported, observer
            )
            outputs: list[torch.Tensor] = []
            for batch in chunks(raw.train.images):
                outputs.append(model.layer(read(torch.tensor(batch))).detach())
                observer.count("Scoring", sum(map(len, outputs)), len(labels))
    except DataError as error:
        raise InputError(str(error)) from None
    if not len(truth.scored):
        raise InputError("All these images have the same label, which gives no score. Add others.")
    predicted = HEADS[truth.kind].predicted(torch.cat(outputs), model.offset)
    absent = np.setdiff1d(np.arange(len(about["classes"])), truth.scored)
    unscored = [about["classes"][index] for index in absent]
    for line in not_scored(unscored, "scored"):
        observer.warn(line)
    metric = about.get("metric", "balanced_accuracy")
    return {
        "metric": metric,
        **estimate(truth, predicted, metric)._asdict(),
        "num_scored": len(truth),
        "num_left_out": len(labels) - len(truth),
        "unscored_classes": unscored,
        **{name: truth.score(predicted, name) for name in truth.metrics},
        **truth.details(predicted),
    }


def sentence(found: Mapping[str, Any]) -> str:
    """Says what `score` returned."""
    stated = Estimate(found["score"], found["low"], found["high"])
    images = counted(found["num_scored"], "image")
    details = details_in_words({"mean_absolute_error": found.get("mean_absolute_error")})
    return " ".join([f"Its {in_words(found['metric'])} is {stated} on {images}.", *details])


def _labels(raw: RawSet, about: Mapping[str, Any]) -> np.ndarray:
    """Each image's label, in the model's own numbering."""
    known = about["classes"]
    if kind := label_kind(kind_of(about), known):
        if unknown := [*kind.covering(raw.classes).names[len(known) :]]:
            raise InputError(
                f"The model does not know the tags {listing(unknown)}. It has {listing(known, 12)}."
            )
        return kind.values(raw.classes)[raw.train.labels]
    present = np.unique(raw.train.labels)
    meant = [class_meant(raw.classes[label], known, "Among the labels") for label in present]
    if unknown := [f"`{name}`" for name in meant if name not in known]:
        raise InputError(
            f"The model does not know the classes {listing(unknown)}. It has "
            f"{listing((f'`{name}`' for name in known), 12)}. Spell them as it does, or leave "
            "those images out with --exclude or --no-label."
        )
    numbers = np.array([known.index(name) for name in meant])
    return numbers[np.searchsorted(present, raw.train.labels)]


def _groups(given: np.ndarray | None, hashes: np.ndarray) -> np.ndarray:
    """An image that is there twice is one group, since it is no new evidence."""
    alone = -1 - np.arange(len(hashes))
    named = alone if given is None else np.where(given < 0, alone, given)
    return merged_groups(named, np.unique(hashes, return_inverse=True)[1])


def _without_fitted(truth: Truth, hashes: np.ndarray, exported: Path, observer: Observer) -> Truth:
    """Leaves out the images that the model was fitted on, and the others of their groups."""
    if not (exported / FITTED_ON).exists():
        observer.warn(
            "This export does not list the images that it was fitted on, so any of them that are "
            "here raise the score. Export it again to have them left out."
        )
        return truth
    fitted = np.isin(hashes, np.load(exported / FITTED_ON, allow_pickle=False))
    out = np.isin(truth.groups, truth.groups[fitted])
    others = f", and {out.sum() - fitted.sum():,} more are of the same groups"
    cause = f"The model was fitted on {fitted.sum():,} of these {counted(len(out), 'image')}"
    cause += others * bool(out.sum() > fitted.sum())
    if out.all():
        raise InputError(f"{cause}, so a score would be too high. Give images that are new to it.")
    if out.any():
        observer.warn(f"{cause}. They do not count in the score.")
    return truth.without(np.flatnonzero(out))
