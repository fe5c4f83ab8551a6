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
    prepared = run(tmp_path, "own", tmp_path)
    prepared.assert_holds(**DATA)
    assert prepared.manifest.classes == ("z", "y", "x")


@pytest.mark.parametrize("grey", [IMAGES[..., 0], IMAGES[..., :1], IMAGES[:, None, :, :, 0]])
def test_grey_without_labels(tmp_path, grey):
    run_npz(tmp_path, images=grey).assert_holds(train=(IMAGES[..., 0], [-1] * 6))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": IMAGES / 127.5 - 1}, "black and white are unclear"),
        ({"images": IMAGES / 16}, "black and white are unclear"),
        ({"images": np.where(IMAGES > 250, np.nan, 0.5)}, "black and white are unclear"),
        ({"images": IMAGES[:, :3]}, "where their channels are"),
        ({"images": IMAGES.reshape(6, -1)}, "where their channels are"),
        ({"images": IMAGES, "labels": LABELS[:5]}, "6 images, and labels of shape"),
        ({"images": IMAGES, "labels": LABELS - 1}, "the label -1"),
        ({"images": IMAGES, "labels": LABELS / 4}, "the label 0.25"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "`labels` of"),
        ({"pictures": IMAGES}, "has the arrays pictures"),
        (
            {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES, "y_test": LABELS + 1},
            "labels 3",
        ),
        ({"x": np.zeros((25_001, 5, 5), np.uint8), "y": np.arange(25_001)}, "limit is 25,000"),
    ],
)
def test_unclear_arrays_are_refused(tmp_path, arrays, message):
    with pytest.raises(DataError, match=message):
        run_npz(tmp_path, **arrays)
