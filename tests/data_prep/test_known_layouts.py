import os
import pickle
import shutil
from functools import partial

import numpy as np
import pytest
from torchvision import datasets

from data_prep.catalog import KNOWN
from data_prep.class_names import CLASSES
from data_prep.errors import DataError
from tests.data_prep import layouts
from tests.data_prep.betons import run

LAYOUTS = [
    ("cifar10", layouts.cifar10_pickles),
    ("cifar10", layouts.cifar10_binary),
    ("cifar100", layouts.cifar100_pickles),
    ("cifar100", layouts.cifar100_binary),
    ("cifar100", partial(layouts.class_folders, classes=CLASSES["cifar100"])),
    ("cinic10", partial(layouts.class_folders, classes=CLASSES["cinic10"])),
    ("svhn", layouts.svhn),
    ("gtsrb", layouts.gtsrb_images),
    ("gtsrb", partial(layouts.gtsrb_images, train_folder="Training")),
    ("gtsrb", layouts.gtsrb_pickles),
    ("gtsrb", partial(layouts.class_folders, classes=[str(label) for label in range(43)])),
    ("imagenet32", layouts.imagenet32),
    ("imagenet32", partial(layouts.imagenet32, suffix=".npz")),
    ("mnist", layouts.mnist),
    ("fashion-mnist", partial(layouts.mnist, suffix=".gz")),
    ("emnist-digits", partial(layouts.emnist, kind="digits")),
    ("emnist-letters", partial(layouts.emnist, kind="letters")),
]


@pytest.mark.slow
@pytest.mark.parametrize("packing", [None, "zip"])
@pytest.mark.parametrize(("name", "write"), LAYOUTS)
def test_every_layout_at_depth(tmp_path, name, write, packing):
    source = tmp_path / "raw"
    data = write(source / "some" / "depth")
    if packing:
        shutil.make_archive(tmp_path / "download", packing, source)
        source = tmp_path / "download.zip"
    prepared = run(tmp_path, name, source)
    prepared.assert_holds(**data)
    assert f"the official {name} has" in prepared.notes


def test_class_names_match_the_catalog():
    assert {name: len(set(names)) for name, names in CLASSES.items()} == {
        name: known.num_classes for name, known in KNOWN.items() if name != "imagenet32"
    }
    assert list(CLASSES["fashion-mnist"]) == datasets.FashionMNIST.classes
    assert list(CLASSES["cifar100"]) == sorted(CLASSES["cifar100"])


def test_the_digest_ignores_the_layout(tmp_path):
    layouts.cifar10_pickles(tmp_path / "a")
    layouts.cifar10_binary(tmp_path / "b")
    layouts.class_folders(tmp_path / "c", [name.title() for name in CLASSES["cifar10"]])
    assert len({run(tmp_path, "cifar10", tmp_path / f).manifest.digest for f in "abc"}) == 1


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A torchvision root with many sets, and files that belong to none."""
    root = tmp_path_factory.mktemp("data")
    layouts.mnist(root / "MNIST/raw")
    layouts.mnist(root / "MNIST/raw", suffix=".gz")
    layouts.mnist(root / "FashionMNIST/raw", seed=4)
    layouts.mnist(root / "KMNIST/raw", seed=6)
    layouts.emnist(root / "EMNIST/raw", "letters", suffix="")
    layouts.emnist(root / "EMNIST/raw", "digits", suffix="")
    layouts.cifar10_pickles(root)
    layouts.cifar100_pickles(root)
    layouts.svhn(root)
    layouts.gtsrb_images(root / "gtsrb", "Training")
    layouts.class_folders(root / "pets", ["cat", "hamster"])
    layouts.write(root / "cifar-10-python.tar.gz", "never opened")
    return root


def without_checksums(dataset):
    overrides = {"_check_integrity": lambda self: True, "_load_meta": lambda self: None}
    return type("Unchecked", (dataset,), overrides)


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("mnist", datasets.MNIST),
        ("fashion-mnist", datasets.FashionMNIST),
        ("emnist-digits", partial(datasets.EMNIST, split="digits")),
        ("emnist-letters", partial(datasets.EMNIST, split="letters")),
        ("cifar10", without_checksums(datasets.CIFAR10)),
        ("cifar100", without_checksums(datasets.CIFAR100)),
        ("svhn", without_checksums(datasets.SVHN)),
        ("gtsrb", datasets.GTSRB),
    ],
)
def test_a_torchvision_root_reads_as_torchvision_reads_it(tmp_path, root, name, reader):
    images, labels = map(np.array, zip(*reader(root), strict=True))
    if name.startswith("emnist"):  # torchvision leaves both of EMNIST's quirks in.
        images, labels = images.swapaxes(1, 2), labels - (name == "emnist-letters")
    run(tmp_path, name, root).assert_holds(train=(images, labels))


@pytest.mark.parametrize("name", ["mnist", "emnist-letters", "gtsrb"])
def test_files_that_torchvision_has_already_are_used(tmp_path, root, name):
    assert run(tmp_path, name, downloads=root).manifest == run(tmp_path, name, root).manifest


@pytest.mark.parametrize("name", ["mnist", "cinic10", "imagenet32", "pets"])
def test_without_files_the_message_says_what_to_pass(tmp_path, name):
    with pytest.raises(DataError, match="--from PATH"):
        run(tmp_path, name)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("svhn", "test_32x32.mat"),
        ("cifar10", "cifar-10-batches-py/data_batch_3"),
        ("fashion-mnist", "FashionMNIST/raw/t10k-labels-idx1-ubyte"),
    ],
)
def test_one_file_stands_for_its_set(tmp_path, root, name, file):
    assert run(tmp_path, name, root / file).manifest == run(tmp_path, name, root).manifest


@pytest.mark.parametrize("source", ["KMNIST", "FashionMNIST/raw", "pets"])
def test_another_set_is_never_taken(tmp_path, root, source):
    with pytest.raises(DataError, match=r"another set|Found no mnist"):
        run(tmp_path, "mnist", root / source)


def test_cinic10_is_not_cifar10(tmp_path):
    layouts.class_folders(tmp_path / "raw/CINIC-10", CLASSES["cinic10"])
    layouts.class_folders(tmp_path / "raw/CINIC-10", CLASSES["cinic10"], ["valid"])
    with pytest.raises(DataError, match="Found no cifar10"):
        run(tmp_path, "cifar10", tmp_path / "raw")
    prepared = run(tmp_path, "cinic10", tmp_path / "raw")
    assert prepared.manifest.splits["test"].num_images == 10
    assert "CINIC-10/valid" in prepared.notes


def test_two_unnamed_copies_that_differ_are_refused(tmp_path):
    layouts.mnist(tmp_path / "raw/a")
    layouts.mnist(tmp_path / "raw/b", seed=4)
    with pytest.raises(DataError, match=r"Cannot tell.*raw/a.*raw/b"):
        run(tmp_path, "mnist", tmp_path / "raw")


@pytest.mark.parametrize("source", ["zips", "zips/Imagenet32_train.zip", "all.tar.gz"])
def test_a_set_in_several_archives(tmp_path, source):
    data = layouts.imagenet32(tmp_path / "raw")
    for part in ("train", "val"):
        shutil.make_archive(tmp_path / f"zips/Imagenet32_{part}", "zip", tmp_path / "raw" / part)
    shutil.make_archive(tmp_path / "all", "gztar", tmp_path / "zips")
    run(tmp_path, "imagenet32", tmp_path / source).assert_holds(**data)


def test_a_missing_file_is_named(tmp_path):
    layouts.svhn(tmp_path)
    (tmp_path / "test_32x32.mat").unlink()
    with pytest.raises(DataError, match=r"lacks test_32x32\.mat"):
        run(tmp_path, "svhn", tmp_path)


@pytest.mark.parametrize("keep", [0, 0.5])
@pytest.mark.parametrize(("name", "write"), [LAYOUTS[i] for i in (0, 1, 6, 9, 12, 13, 14)])
def test_a_truncated_file_is_named(tmp_path, name, write, keep):
    write(tmp_path)
    file = max((p for p in tmp_path.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    os.truncate(file, int(file.stat().st_size * keep) + 1)
    with pytest.raises(DataError, match=file.name):
        run(tmp_path, name, tmp_path)


def test_labels_outside_the_set_are_refused(tmp_path):
    layouts.gtsrb_pickles(tmp_path, layouts.splits(44))
    with pytest.raises(DataError, match=r"train\.p has the label 43"):
        run(tmp_path, "gtsrb", tmp_path)


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    layouts.gtsrb_pickles(tmp_path)
    layouts.write(tmp_path / "train.p", pickle.dumps(MakesAFolder()))
    with pytest.raises(DataError, match=r"train\.p.*mkdir"):
        run(tmp_path, "gtsrb", tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_balanced_gtsrb(tmp_path):
    flat = np.arange(10, 60, 10, dtype=np.uint8)[:, None, None, None] * np.ones((8, 8, 3), np.uint8)
    flat[:, 3:5, 3:5] += 100
    labels = np.array([1, 0, 1, 2, 1])
    test = layouts.samples(10_050, 3, (8, 8, 3))
    layouts.gtsrb_pickles(tmp_path, {"train": (flat, labels), "test": test})
    prepared = run(tmp_path, "gtsrb-balanced", tmp_path, size=8)
    images, found = prepared.split("train")
    groups = np.load(prepared.folder / "train-groups.npy")
    assert np.bincount(found).tolist() == [2500] * 3
    assert np.array_equal(images[:5], flat)
    assert np.array_equal(found, labels[groups])
    assert np.array_equal(images[:, 0, 0], flat[groups, 0, 0])  # each original's own background
    assert len({image.tobytes() for image in images}) > 7000
    scored = {image.tobytes() for image in prepared.split("test")[0]}
    assert len(scored) == 10_000
    assert scored < {image.tobytes() for image in test[0]}
    assert run(tmp_path, "gtsrb-balanced", tmp_path, size=8).manifest == prepared.manifest
