"""Runs `prepare`, and reads its betons back through FFCV's own index."""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from ffcv.reader import Reader

from data_prep.decoding.like_stored import read_like_stored
from data_prep.manifest import Manifest
from data_prep.options import Options
from data_prep.prepare import prepare


def read_beton(path):
    metadata = Reader(str(path)).metadata
    size = int(metadata["f0"]["width"][0])
    content = np.fromfile(path, np.uint8)
    images = [content[at : at + 3 * size**2] for at in metadata["f0"]["data_ptr"].tolist()]
    return np.stack(images).reshape(-1, size, size, 3), metadata["f1"]


@dataclass
class Prepared:
    folder: Path
    manifest: Manifest

    def split(self, name):
        return read_beton(self.folder / f"{name}.beton")

    def paths(self, name):
        return json.loads((self.folder / f"{name}-paths.json").read_text())

    def class_of_each(self, name):
        return [self.manifest.classes[label] for label in self.split(name)[1]]

    @property
    def notes(self):
        return " ".join(self.manifest.notes)

    @property
    def summary(self):
        return " ".join(self.manifest.summary)

    def contents(self):
        """Each split's (pixels, class name) pairs, in an order that no layout decides."""
        names = [*self.manifest.classes, None]
        return {
            split: sorted((x.tobytes(), names[y]) for x, y in zip(*self.split(split), strict=True))
            for split in self.manifest.splits
        }

    def assert_holds(self, **splits):
        for name, (images, labels) in splits.items():
            if images.ndim == 3:
                images = np.stack([images] * 3, axis=-1)
            found_images, found_labels = self.split(name)
            assert np.array_equal(found_labels, labels)
            assert np.array_equal(found_images, images)


def run(tmp_path, name, source=None, **options):
    """`options` are `prepare`'s arguments, or fields of `Options`."""
    flags = Options(**{key: options.pop(key) for key in vars(Options()) if key in options})
    out = Path(tempfile.mkdtemp(prefix=".out", dir=tmp_path))
    # Below a file, so that a download that a test did not mean fails before it connects.
    options.setdefault("downloads", Path(__file__) / "downloads")
    return Prepared(out, prepare(name, out, source=source, options=flags, **options))


def decode(path, size, **scale):
    """One file, as `predict` reads it for a model of ordinary images."""
    card = {"stored_size": size, "stretch": False, "scale": scale}
    (batch,) = read_like_stored(Path(path), card)
    assert not batch.unreadable, batch.unreadable
    return batch.pixels[0]


def real_data(name):
    if "TRADEOFF_TEST_DATA" not in os.environ:
        pytest.skip("TRADEOFF_TEST_DATA does not name the folder of real data")
    return Path(os.environ["TRADEOFF_TEST_DATA"]) / name
