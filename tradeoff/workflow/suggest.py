"""Listing the unlabeled images that are most worth labelling."""

import csv
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from data_prep.catalog import canonical_name, prepare_command
from tradeoff.config.document import Document
from tradeoff.engine.execute import run_here
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.evaluation.features import PiecedFeatures
from tradeoff.evaluation.herding import herd
from tradeoff.models.backbones import nearest_size
from tradeoff.observer import Observer
from tradeoff.report.tables import inert_path
from tradeoff.seeding import permutation
from tradeoff.store.betons import read_images
from tradeoff.store.cache import Cache
from tradeoff.store.datasets import Dataset
from tradeoff.store.overwriting import writing_file
from tradeoff.store.store import Store
from tradeoff.study import copies
from tradeoff.study.features.plan import extra_width, fast_features, some_rows
from tradeoff.study.features.run import open_piece
from tradeoff.study.pretrain import plan as encoders
from tradeoff.study.sections.outside import pin_weights
from tradeoff.study.sources import DatasetInfo
from tradeoff.training.hardware import Hardware, idle_cores
from tradeoff.workflow.draft import RESNET
from tradeoff.workflow.inputs import import_weights
from tradeoff.workflow.second_round import picks_of_choice

MOST_PICKS, MOST_CANDIDATES = 5000, 10_000
"""Of a larger set, a seeded sample stands for the rest."""
SHEET_COLUMNS, SHEET_IMAGES, TILE = 10, 500, 96


def suggest(
    name: str,
    count: int,
    by: str | None,
    out: Path,
    store: Store,
    observer: Observer,
    force: bool,
    survey: Survey | None = None,
) -> Path:
    """Writes the CSV, and returns the path of its contact sheet.

    With the `survey` of a sweep, it picks by that sweep's choice, and otherwise `by` an encoder.
    """
    if survey and by:
        raise InputError("Give --by or --sweep, not both.")
    if not (dataset := store.datasets.get(canonical_name(name))):
        raise InputError(
            f"There is no data set `{name}`. Run `{prepare_command(name)} --from PATH`."
        )
    if not 0 < count <= MOST_PICKS:
        raise InputError(f"--count is {count:,}. Give a number from 1 to {MOST_PICKS:,}.")
    split = "unlabeled" if dataset.manifest.classes else "train"
    rows, sheet = _candidates(store, dataset, split), out.with_name(f"{out.stem}-sheet.png")
    if len(rows) < count:
        raise InputError(f"--count is {count:,}, but `{name}` has {len(rows):,} unlabeled images.")
    with writing_file(out, force) as table, writing_file(sheet, force) as picture:
        if survey:
            picked = picks_of_choice(survey, dataset, rows, count, observer)
        else:
            picked = _picks_of_encoder(by, dataset, split, rows, count, store, observer)
        paths = store.datasets.paths(dataset, split)
        with table.open("w", newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = ([inert_path(paths[row]), ""] for row in picked)
            csv.writer(file).writerows([["path", "label"], *lines])
        images = read_images(store, dataset, split, picked[:SHEET_IMAGES])
        _sheet(np.concatenate(list(images))).save(picture)
    return sheet


def _picks_of_encoder(
    by: str | None,
    dataset: Dataset,
    split: str,
    rows: np.ndarray,
    count: int,
    store: Store,
    observer: Observer,
) -> np.ndarray:
    encoder = _encoder(by, DatasetInfo.of_prepared(dataset), store)
    observer.say(f"Reading the images with {encoder.columns['mixture']}.")
    wanted = [store.datasets.rows_in_earliest(dataset, split)[rows]]
    wanted += [store.datasets.rows_in_earliest(dataset, "train")] * (split != "train")
    found = _features(encoder, dataset, np.concatenate(wanted), store, observer)
    return rows[herd(found[: len(rows)], found[len(rows) :], count)]


def _candidates(store: Store, dataset: Dataset, split: str) -> np.ndarray:
    """Rows of the split, without any copy of a test image."""
    splits = dataset.manifest.splits
    if split not in splits:
        return np.zeros(0, int)
    # In an order that labelling keeps, so that a second round reads few new images.
    first = DatasetInfo.of_prepared(dataset).original
    ranks = permutation(first.train_images + first.unlabeled_images, 0, "suggest").argsort()
    rows = ranks[store.datasets.rows_in_earliest(dataset, split)].argsort()
    if "test" in splits and len(rows):
        rows = rows[~np.isin(rows, copies.between(store, dataset, dataset, [split])[0])]
    return np.sort(rows[:MOST_CANDIDATES])


def _encoder(by: str | None, dataset: DatasetInfo, store: Store) -> encoders.EncoderPlan:
    source, document = by or (RESNET if find_spec("timm") else "patches"), Document({})
    if source in encoders.BASELINES:
        return encoders.baseline(source, source, dataset)
    if not (weights := pin_weights(source, ("--by",), document, store)).in_store:
        import_weights(source, ("--by",), document, store)
        weights = pin_weights(source, ("--by",), document, store)
    own = encoders.outside(source, weights, None)
    size = nearest_size(own.backbone, min(own.image_size, max(64, 2 * dataset.image_size)))
    return encoders.outside(source, weights, size)


def _features(
    encoder: encoders.EncoderPlan,
    dataset: Dataset,
    rows: np.ndarray,
    store: Store,
    observer: Observer,
) -> np.ndarray:
    """The safe readout, for rows of the first version with these images, which labels keep."""
    first, found = DatasetInfo.of_prepared(dataset).original, []
    width = extra_width(first.train_images + first.test_images + first.unlabeled_images)
    gpus = int(Hardware.best_available().device.type == "cuda")
    later = rows >= first.train_images

    def report(record: dict[str, Any]) -> None:
        if "done" in record:
            observer.count("Reading the images", record["done"], record["total"])

    for split, own in (("train", rows[~later]), ("unlabeled", rows[later] - first.train_images)):
        count, pieces = getattr(first, f"{split}_images"), []
        if not len(own):
            continue
        with Cache(store.files) as cache:
            for step in fast_features(encoder, first, split, width, some_rows(own, count), True):
                step = replace(step, hints={"reports_progress": True})
                marker = run_here(step, store, idle_cores(), gpus, report)[step.key]
                remedy = store.markers.remedy(marker.key)
                paths = {n: cache.fetch(marker.folder, f, remedy) for n, f in marker.files.items()}
                pieces.append(open_piece(paths, marker.info))
            stored = PiecedFeatures(count, pieces)
            found.append(stored.read(stored.readouts[0], own).numpy())
    return np.concatenate(found)[np.argsort(np.argsort(later, kind="stable"))]


def _sheet(images: np.ndarray) -> Image.Image:
    """Each image under its row's number in a spreadsheet."""
    across, down = TILE + 4, TILE + 18
    size = SHEET_COLUMNS * across, -(-len(images) // SHEET_COLUMNS) * down
    sheet = Image.new("RGB", size, "white")
    for index, image in enumerate(images):
        left, top = index % SHEET_COLUMNS * across + 2, index // SHEET_COLUMNS * down + 16
        sheet.paste(Image.fromarray(image).resize((TILE, TILE)), (left, top))
        ImageDraw.Draw(sheet).text((left, top - 13), f"row {index + 2}", "black")
    return sheet
