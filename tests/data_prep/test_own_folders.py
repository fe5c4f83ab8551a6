import io
import os
import shutil
import tarfile
import threading
import zipfile

import joblib
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.datasets import ImageFolder

from data_prep.errors import DataError
from data_prep.splits.draws import stratified_draw
from tests.data_prep import layouts
from tests.data_prep.betons import run

PIXELS = layouts.samples(1, 1)[0][0]


@pytest.mark.parametrize(
    "folders",
    [
        ("train", "test"),
        ("Train", "VAL"),
        ("training_set", "test_set"),
        ("seg_train/x", "seg_test"),
    ],
)
def test_split_folders_among_stray_files(tmp_path, folders):
    root = tmp_path / "raw/pets"
    data = layouts.class_folders(root, ["Dog", "cat"], folders)
    for stray in (".DS_Store", "Thumbs.db", "notes.txt", "._000.png", ".cache/a.png"):
        layouts.write(root / folders[0] / "cat" / stray, "stray")
    layouts.write(tmp_path / "raw/__MACOSX/pets/a.png", "stray")
    layouts.write(root / "sizes.csv", "cats,2")
    prepared = run(tmp_path, "pets", tmp_path / "raw")
    prepared.assert_holds(**data)
    assert (prepared.manifest.classes, prepared.notes) == (("Dog", "cat"), "")


def test_order_is_image_folders_whatever_the_order_of_writing(tmp_path):
    images, _ = layouts.samples(12, 1)
    for i in np.random.default_rng(0).permutation(12):
        layouts.save(tmp_path / "raw/train" / "bAc"[i % 3] / f"{i}.png", images[i])
    expected = tuple(map(np.array, zip(*ImageFolder(tmp_path / "raw/train"), strict=True)))
    run(tmp_path, "own", tmp_path / "raw", test_share=0).assert_holds(train=expected)


def test_test_labels_are_the_train_classes(tmp_path):
    layouts.class_folders(tmp_path, ["ant", "bee", "cow"], ["train"])
    layouts.save(tmp_path / "test/Cow/1.png", PIXELS)
    assert run(tmp_path, "own", tmp_path).class_of_each("test") == ["cow"]
    layouts.save(tmp_path / "test/dog/1.png", PIXELS)
    with pytest.raises(DataError, match=r"test/dog/1\.png"):
        run(tmp_path, "own", tmp_path)


def test_train_may_be_a_class_and_a_test_split_is_made(tmp_path):
    layouts.class_folders(tmp_path / "raw", ["bus", "test_tube", "train"], ["."])
    prepared = run(tmp_path, "own", tmp_path / "raw")
    assert prepared.class_of_each("train") == ["bus", "test_tube", "train"]
    assert prepared.class_of_each("test") == ["bus", "test_tube", "train"]
    assert "no test split" in prepared.notes


def test_an_unlabeled_test_folder_gives_way_to_val(tmp_path):
    data = layouts.class_folders(tmp_path, ["a", "b"], ["train", "val"])
    layouts.save(tmp_path / "test/images/1.png", PIXELS)
    prepared = run(tmp_path, "own", tmp_path)
    prepared.assert_holds(**data)
    assert f"Not used: {tmp_path}/test" in prepared.notes


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=8))
def test_the_made_split_is_stratified_and_leaves_every_class_in_train(sizes):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    count = round(len(labels) / 5)
    held = np.bincount(labels[stratified_draw(labels, count)], minlength=len(sizes))
    assert (held < sizes).all()
    assert ((held > 0) == (np.array(sizes) > 1)).all()
    assert np.abs(held - np.array(sizes) * count / len(labels)).max() <= 1


@pytest.mark.parametrize("size", [None, 96])
def test_a_flat_folder_is_unlabeled(tmp_path, size):
    for name in ("a.JPG", "b.webp", os.fsdecode(b"caf\xe9.png")):
        layouts.save(tmp_path / "raw" / name, PIXELS)
    (tmp_path / "raw/loop").symlink_to(tmp_path / "raw")
    prepared = run(tmp_path, "own", tmp_path / "raw", size=size)
    images, labels = prepared.split("train")
    assert (images.shape[1], labels.tolist()) == (size or 32, [-1] * 3)
    assert (prepared.manifest.classes, list(prepared.manifest.splits)) == ((), ["train"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["1.png", "2.png", "old/1.png"], "neither class folders nor one flat folder"),
        (["a/train/1.png", "a/test/1.png", "b/train/1.png"], "folders of its own"),
        (["a/1.png", "b/1.png"], "too few"),
        ([], "Found no images"),
    ],
)
def test_unclear_folders_are_refused(tmp_path, files, message):
    for file in files:
        layouts.save(tmp_path / file, PIXELS)
    with pytest.raises(DataError, match=message):
        run(tmp_path, "own", tmp_path)


@pytest.mark.parametrize("size", [0, 7, 513])
def test_sizes_outside_the_limits_are_refused(tmp_path, size):
    with pytest.raises(DataError, match=r"--size.*8 to 512"):
        run(tmp_path, "digits", size=size)


def test_an_unreadable_image_is_named_or_skipped(tmp_path):
    data = layouts.class_folders(tmp_path / "raw", ["a", "b"])
    whole = (tmp_path / "raw/train/a/000.png").read_bytes()
    layouts.write(tmp_path / "raw/train/a/000-cut.png", whole[:200])
    shutil.make_archive(tmp_path / "pets", "zip", tmp_path / "raw")
    with pytest.raises(DataError, match=r"pets\.zip/train/a/000-cut\.png.*--skip-unreadable"):
        run(tmp_path, "own", tmp_path / "pets.zip")
    prepared = run(tmp_path, "own", tmp_path / "pets.zip", skip_unreadable=True)
    prepared.assert_holds(**data)
    assert "000-cut.png" in prepared.notes


@pytest.mark.slow
@pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core decodes in the calling process")
def test_a_decoding_process_that_dies_is_an_error(tmp_path):
    first = layouts.save(tmp_path / "raw/0.png", np.zeros((400, 400), np.uint8))
    for number in range(1, 20_000):
        os.link(first, tmp_path / f"raw/{number}.png")

    def kill_decoders(what, done, total):
        if done == 128:  # They are idle now, and at work again in a moment.
            workers = [x for x in psutil.Process().children() if "LokyProcess" in str(x.cmdline())]
            threading.Timer(0.3, lambda: [worker.kill() for worker in workers]).start()

    with pytest.raises(DataError, match="decoding process died"):
        run(tmp_path, "own", tmp_path / "raw", size=8, progress=kill_decoders)


def test_an_archive_for_each_split(tmp_path):
    data = layouts.class_folders(tmp_path / "raw", ["a", "b"])
    shutil.make_archive(tmp_path / "zips/train", "zip", tmp_path / "raw", "train")
    shutil.make_archive(tmp_path / "zips/test", "xztar", tmp_path / "raw/test")
    run(tmp_path, "own", tmp_path / "zips").assert_holds(**data)


@pytest.mark.parametrize("kind", ["zip", "tar", "link"])
@pytest.mark.parametrize("absolute", [False, True])
def test_a_member_cannot_leave_its_folder(tmp_path, kind, absolute):
    name = str(tmp_path / "escaped.png") if absolute else "../../../escaped.png"
    path = tmp_path / ("a.zip" if kind == "zip" else "a.tar")
    if kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name, "x")
    else:
        member = tarfile.TarInfo(name)
        if kind == "link":
            member.name, member.type, member.linkname = "a.png", tarfile.SYMTYPE, name
        with tarfile.open(path, "w") as archive:
            archive.addfile(member, io.BytesIO())
    with pytest.raises(DataError, match=r"outside its folder|holds the link"):
        run(tmp_path, "own", path)
    assert not (tmp_path / "escaped.png").exists()


def test_an_archive_that_claims_a_terabyte_is_refused(tmp_path):
    member = tarfile.TarInfo("a.png")
    member.size = 10**12
    layouts.write(tmp_path / "a.tar", member.tobuf() + bytes(1024))
    with pytest.raises(DataError, match="times its size"):
        run(tmp_path, "own", tmp_path / "a.tar")


@pytest.mark.parametrize(("packing", "suffix"), [("zip", "zip"), ("gztar", "tar.gz")])
def test_a_truncated_archive_is_named(tmp_path, packing, suffix):
    layouts.class_folders(tmp_path / "raw", ["a", "b"])
    os.truncate(shutil.make_archive(tmp_path / "pets", packing, tmp_path / "raw"), 9000)
    with pytest.raises(DataError, match=rf"Cannot read .*pets\.{suffix}"):
        run(tmp_path, "own", tmp_path / f"pets.{suffix}")
