import sys
import tracemalloc

import h5py
import numpy as np
import pytest

from data_prep.errors import DataError
from tests.data_prep import layouts
from tests.data_prep.betons import run

DATA = layouts.splits(3)
IMAGES, LABELS = DATA["train"]


def run_npz(tmp_path, **arrays):
    np.savez_compressed(tmp_path / "own.npz", **arrays)
    return run(tmp_path, "own", tmp_path / "own.npz")


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (lambda x: x, lambda y: y),
        (lambda x: x / 255, lambda y: y[:, None].astype(np.float32)),
        (lambda x: (x / 255).astype(np.float16), lambda y: y + 1),
        (lambda x: x.astype(np.float32), lambda y: np.eye(3)[y]),
        (lambda x: x.astype(np.uint16) * 257, lambda y: np.array(["a", "b", "c"])[y]),
        (lambda x: x.transpose(0, 3, 1, 2).astype(int), lambda y: np.array([b"a", b"b", b"c"])[y]),
        (lambda x: np.concatenate([x, np.full_like(x[..., :1], 255)], axis=3), lambda y: y),
    ],
)
def test_every_encoding_gives_the_same_pixels(tmp_path, images, labels):
    arrays = {f"X_{split}": images(x) for split, (x, _) in DATA.items()}
    arrays |= {f"y_{split}": labels(y) for split, (_, y) in DATA.items()}
    run_npz(tmp_path, **arrays).assert_holds(**DATA)


def test_a_file_for_each_split_with_class_names(tmp_path):
    for split, (images, labels) in DATA.items():
        np.savez(tmp_path / f"{split}.npz", images=images, labels=labels, classes=["z", "y", "x"])
    np.savez(tmp_path / "draft.npz", images=~IMAGES)
    prepared = run(tmp_path, "own", tmp_path)
    prepared.assert_holds(**DATA)
    assert "draft.npz" in prepared.notes
    assert prepared.manifest.classes == ("z", "y", "x")


@pytest.mark.parametrize("grey", [IMAGES[..., 0], IMAGES[..., :1], IMAGES[:, None, :, :, 0]])
def test_grey_without_labels(tmp_path, grey):
    run_npz(tmp_path, images=grey).assert_holds(train=(IMAGES[..., 0], [-1] * 6))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": IMAGES / 127.5 - 1}, "black and white are unclear"),
        ({"images": IMAGES / 16}, "black and white are unclear"),
        ({"images": np.where(IMAGES > 250, np.nan, 0.5)}, "not finite.*--range"),
        ({"images": IMAGES[:, :3]}, "where their channels are"),
        ({"images": IMAGES.reshape(6, -1)}, "where their channels are"),
        ({"images": IMAGES, "labels": LABELS[:5]}, "for 6 images"),
        ({"images": IMAGES, "labels": LABELS / 4}, "--label-kind number"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "Python objects"),
        ({"scores": LABELS}, "has the arrays scores"),
        ({"left": IMAGES, "right": IMAGES}, "Cannot tell.*--exclude"),
        ({"images": IMAGES, "kind": LABELS}, "--label-column.*--unlabeled"),
        (
            {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES, "y_test": LABELS + 1},
            "lack the classes `3`",
        ),
        ({"x": np.zeros((25_001, 5, 5), np.uint8), "y": np.arange(25_001)}, "limit is 25,000"),
    ],
)
def test_unclear_arrays_are_refused(tmp_path, arrays, message):
    with pytest.raises(DataError, match=message):
        run_npz(tmp_path, **arrays)


def save(root, name, values):
    """`a.npy`, or `a.h5:key`."""
    file, _, key = name.partition(":")
    (root / file).parent.mkdir(exist_ok=True)
    if not key:
        return np.save(root / file, values)
    with h5py.File(root / file, "a") as opened:
        opened.create_dataset(key, data=values, compression="gzip")


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("X_{}.npy", "y_{}.npy"),
        ("{}/images.npy", "{}/labels.npy"),
        ("scans_{}_images.npy", "scans_{}_labels.npy"),
        ("{}.npy", "{}_labels.npy"),
        ("level_2_split_{}_x.h5:x", "level_2_split_{}_y.h5:y"),
        ("all.hdf5:{}/data", "all.hdf5:{}/label"),
        ("{0}_cats.h5:{0}_set_x", "{0}_cats.h5:{0}_set_y"),
    ],
)
def test_npy_and_hdf5_give_what_an_npz_gives(tmp_path, images, labels):
    for split, (x, y) in DATA.items():
        save(tmp_path, images.format(split), x)
        save(tmp_path, labels.format(split), y.reshape(-1, 1, 1, 1).astype(np.uint8))
    prepared = run(tmp_path, "own", tmp_path)
    prepared.assert_holds(**DATA)
    assert prepared.notes == ""


@pytest.mark.parametrize("source", [".", "X.npy"])
def test_a_pair_of_npy_files_names_its_rows(tmp_path, source):
    save(tmp_path, "X.npy", IMAGES)
    save(tmp_path, "y.npy", LABELS)
    prepared = run(tmp_path, "own", tmp_path / source)
    assert prepared.manifest.digest == run_npz(tmp_path, x=IMAGES, y=LABELS).manifest.digest
    rows = [int(path.removeprefix("X.npy/")) for path in prepared.paths("test")]
    prepared.assert_holds(test=(IMAGES[rows], LABELS[rows]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["x.npy", "x.h5:x"])
def test_an_array_is_never_loaded_whole(tmp_path, name):
    save(tmp_path, name, np.zeros((300, 256, 256), np.float32))
    tracemalloc.start()
    run(tmp_path, "own", tmp_path, size=8)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 300 * 256 * 256 * 4 * 2 / 3


def test_hdf5_names_its_extra(tmp_path, monkeypatch):
    save(tmp_path, "x.h5:x", IMAGES)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(DataError, match=r"x\.h5.*pip install h5py"):
        run(tmp_path, "own", tmp_path)


@pytest.mark.parametrize("convert", [np.uint8, lambda x: x / 255, lambda x: np.uint16(x) * 257])
def test_a_fourth_channel_is_alpha_only_where_it_looks_so(tmp_path, convert):
    infrared = run_npz(tmp_path, x=convert(np.concatenate([IMAGES, IMAGES[..., :1] // 2], 3)))
    infrared.assert_holds(train=(IMAGES, [-1] * 6))
    assert "--bands" in infrared.notes
    alpha = np.where(IMAGES[..., :1] < 60, 0, 255)
    cut_out = run_npz(tmp_path, x=convert(np.concatenate([IMAGES, alpha], 3)))
    cut_out.assert_holds(train=(np.where(alpha, IMAGES, 255), [-1] * 6))


@pytest.mark.parametrize(("side", "stored"), [(28, 32), (64, 64), (50, 50), (300, 224)])
def test_images_keep_their_size_by_default_and_shrinking_is_said(tmp_path, side, stored):
    prepared = run_npz(tmp_path, x=layouts.samples(2, 1, (side, side))[0])
    assert prepared.split("train")[0].shape[1] == stored
    assert f"{stored} x {stored} pixels" in prepared.summary
    assert (f"--size {side}" in prepared.notes) == (stored < side)
