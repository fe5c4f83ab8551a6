"""A picture of a data set, in which wrong labels, colours or orientation show at a glance."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from data_prep.job import RawSet, Samples

MAX_ROWS = 50
TILE = 64
PITCH = TILE + 2
NAME_WIDTH = 190
HEADER_HEIGHT = 24
TRAIN_COLUMNS, TEST_COLUMNS = 8, 4


def save_contact_sheet(path: Path, raw: RawSet) -> None:
    """A row for each class, with train and test images side by side."""
    rows = _rows(raw)
    test_left = NAME_WIDTH + TRAIN_COLUMNS * PITCH + 16
    width = test_left + (TEST_COLUMNS * PITCH if raw.test else 0)
    height = HEADER_HEIGHT + (len(rows) + bool(raw.unlabeled)) * PITCH
    sheet = Image.new("RGB", (width, height), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    draw.text((NAME_WIDTH, 4), "train", "black", font)
    if raw.test:
        draw.text((test_left, 4), "test", "black", font)
    for row, (label, train_index) in enumerate(rows):
        top = HEADER_HEIGHT + row * PITCH
        name = raw.classes[label] if raw.classes else "unlabeled"
        draw.text((6, top + TILE // 2 - 8), name[:24], "black", font)
        _paste(sheet, raw.train, train_index, NAME_WIDTH, top)
        if raw.test:
            test_index = _spread(np.flatnonzero(raw.test.labels == label), TEST_COLUMNS)
            _paste(sheet, raw.test, test_index, test_left, top)
    if raw.unlabeled:
        draw.text((6, height - PITCH + TILE // 2 - 8), "unlabeled", "black", font)
        index = _spread(np.arange(len(raw.unlabeled.labels)), TRAIN_COLUMNS)
        _paste(sheet, raw.unlabeled, index, NAME_WIDTH, height - PITCH)
    sheet.save(path, compress_level=1)


def _rows(raw: RawSet) -> list[tuple[int, np.ndarray]]:
    labels = raw.train.labels
    if not raw.classes:
        index = _spread(np.arange(len(labels)), TRAIN_COLUMNS**2)
        return [(-1, index[i : i + TRAIN_COLUMNS]) for i in range(0, len(index), TRAIN_COLUMNS)]
    shown = _spread(np.unique(labels), MAX_ROWS)
    return [(label, _spread(np.flatnonzero(labels == label), TRAIN_COLUMNS)) for label in shown]


def _spread(values: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced values: neighbours in a source are often frames of one scene."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)]


def _paste(sheet: Image.Image, samples: Samples, index: np.ndarray, left: int, top: int) -> None:
    for column, pixels in enumerate(samples.images[index]):
        resample = Image.Resampling.NEAREST if len(pixels) <= TILE else Image.Resampling.BILINEAR
        tile = Image.fromarray(pixels).resize((TILE, TILE), resample)
        sheet.paste(tile, (left + column * PITCH, top))
