"""Real files, against reads that share no code with the product."""

import csv
import gzip
import io
import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import resize

from data_prep.errors import DataError
from data_prep.known.download import DEBIAN_FASHION_MNIST
from data_prep.manifest import Manifest
from tests.data_prep.betons import real_data, run

FASHION = next(filter(Path.exists, DEBIAN_FASHION_MNIST), None)


def idx_split(folder, prefix):
    images = gzip.decompress((folder / f"{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((folder / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
    return np.frombuffer(images, np.uint8).reshape(-1, 28, 28), np.frombuffer(labels, np.uint8)


def members(archive):
    with tarfile.open(archive) as tar:
        return {info.name: tar.extractfile(info).read() for info in tar if info.isfile()}


@pytest.mark.slow
def test_mnist(tmp_path):
    folder = real_data("mnist")
    prepared = run(tmp_path, "mnist", folder)
    prepared.assert_holds(train=idx_split(folder, "train"), test=idx_split(folder, "t10k"))
    assert prepared.manifest.notes == ()
    with pytest.raises(DataError, match="another set"):
        run(tmp_path, "fashion-mnist", folder)


@pytest.mark.slow
@pytest.mark.skipif(not FASHION, reason="dataset-fashion-mnist is absent")
def test_fashion_mnist_from_debian(tmp_path):
    prepared = run(tmp_path, "fashion-mnist")
    prepared.assert_holds(test=idx_split(FASHION, "t10k"))
    assert prepared.manifest.splits["train"].class_counts == (6000,) * 10
    # Stored results are keyed by this digest: a change orphans them all.
    assert prepared.manifest.digest == "20458c681ba8a423e1d88f3c124bde55"


def test_digits(tmp_path):
    prepared = run(tmp_path, "digits", size=8)
    (train, train_labels), (test, test_labels) = prepared.split("train"), prepared.split("test")
    digits = load_digits()
    pixels = np.rint(digits.data * 255 / 16)
    found = np.concatenate([train, test])[..., 0].reshape(-1, 64)
    found = np.column_stack([found, np.concatenate([train_labels, test_labels])])
    assert sorted(found.tolist()) == sorted(np.column_stack([pixels, digits.target]).tolist())
    assert len(test) == 359
    assert np.abs(np.bincount(test_labels) - np.bincount(digits.target) / 5).max() < 1


def test_the_folder_holds_the_set_and_nothing_else(tmp_path):
    reports = []
    prepared = run(tmp_path, "digits", progress=lambda *report: reports.append(report))
    names = {path.name for path in prepared.folder.iterdir()}
    assert names == {"train.beton", "test.beton", "manifest.json", "contact-sheet.png"}
    saved = Manifest.from_json(json.loads((prepared.folder / "manifest.json").read_text()))
    assert saved == prepared.manifest
    assert (saved.image_size, saved.digest) == (28, "e5e36272fe7fd4ea90f4fbaa81e7f466")
    last = {what: (done, total) for what, done, total in reports}
    assert last["Writing test"] == (359, 359)
    assert all(done == total for done, total in last.values())


@pytest.mark.slow
def test_cifar10_class_folders(tmp_path):
    subprocess.run(["tar", "xf", real_data("cifar10-jpeg.tar.xz"), "-C", tmp_path], check=True)
    prepared = run(tmp_path, "cifar10", tmp_path)
    for split, count in (("train", 50_000), ("test", 10_000)):
        expected = ImageFolder(tmp_path / "cifar10-jpeg" / split)
        images, labels = prepared.split(split)
        assert (len(labels), labels.tolist()) == (count, expected.targets)
        assert list(prepared.manifest.classes) == expected.classes
        assert np.array_equal(images[::23], [expected[i][0] for i in range(0, count, 23)])


@pytest.mark.slow
def test_gtsrb(tmp_path):
    archive = real_data("gtsrb-sample.tar.gz")
    prepared, files = run(tmp_path, "gtsrb", archive), members(archive)

    def load(names):
        return np.stack([resize(Image.open(io.BytesIO(files[n])), [32, 32]) for n in names])

    train = sorted(name for name in files if "Final_Training" in name and name.endswith(".ppm"))
    table = files["gtsrb-sample/GT-final_test.csv"].decode().splitlines()
    rows = list(csv.DictReader(table, delimiter=";"))
    test = [f"gtsrb-sample/GTSRB/Final_Test/Images/{row['Filename']}" for row in rows]
    prepared.assert_holds(
        train=(load(train), [int(name.split("/")[-2]) for name in train]),
        test=(load(test), [int(row["ClassId"]) for row in rows]),
    )
    tracks = [name.rpartition("_")[0] for name in train]
    groups = np.load(prepared.folder / "train-groups.npy")
    assert groups.tolist() == [tracks.index(track) for track in tracks]
    assert "4,168 train and 1,500 test" in prepared.notes
    assert "official gtsrb has 39,209" in prepared.notes


@pytest.mark.slow
def test_eurosat_keeps_its_unlabeled_images(tmp_path):
    splits = run(tmp_path, "eurosat", real_data("eurosat-sample.tar.xz"), size=16).manifest.splits
    counts = {name: (split.num_images, len(split.class_counts)) for name, split in splits.items()}
    assert counts == {"train": (1000, 10), "test": (1500, 10), "unlabeled": (5500, 0)}


@pytest.mark.slow
def test_imagenet32(tmp_path):
    folder = real_data("imagenet32-sample")

    def load(pattern):
        files = [np.load(path) for path in sorted(folder.glob(pattern))]
        rows, labels = (np.concatenate([file[key] for file in files]) for key in ("data", "labels"))
        return np.dstack(np.split(rows, 3, axis=1)).reshape(-1, 32, 32, 3), labels - 1

    prepared = run(tmp_path, "imagenet32", folder)
    prepared.assert_holds(train=load("train_*"), test=load("val_*"))
    assert len(prepared.manifest.classes) == len(set(load("train_*")[1]))
