"""No label means the same in every container, and labels that go unmatched stop the command."""

import json
import shutil

import numpy as np
import pytest

from data_prep.errors import DataError
from tests.data_prep import own_layouts as own
from tests.data_prep.betons import run
from tests.data_prep.layouts import write

SET = own.pictures(train=12)
NAMES, NUMBERS = ["ant", "bee", "cow"] * 3, [0, 1, 2] * 3


def table(root, labels):
    own.files(root, SET, "{id}.png")
    lines = (f"{p.id}.png,{label}\n" for p, label in zip(SET, labels, strict=True))
    write(root / "a.csv", "path,label\n" + "".join(lines))


def workbook(root, labels):
    own.files(root, SET, "{id}.png")
    lines = [(p.id, label) for p, label in zip(SET, labels, strict=True)]
    own.workbook(root / "a.xlsx", all=[("image", "label"), *lines])


def records(root, labels):
    own.files(root, SET, "{id}.png")
    write(root / "a.json", json.dumps({f"{p.id}.png": x for p, x in zip(SET, labels, strict=True)}))


def sidecars(root, labels):
    own.files(root, SET, "{id}.png")
    for p, label in zip(SET, labels, strict=True):
        write(root / f"{p.id}.cls", str(label))


def parquet_shards(root, labels):
    """The last shard has nothing but the last label."""
    rows = [{"image": p.png, "label": str(x)} for p, x in zip(SET, labels, strict=True)]
    own.parquet(root / "train-0.parquet", rows[:9])
    own.parquet(root / "train-1.parquet", rows[9:])


def folders(root, labels):
    for p, label in zip(SET, labels, strict=True):
        write(root / (str(label).replace("/", "").strip(".") or "no_label") / f"{p.id}.png", p.png)


def arrays(root, labels):
    np.savez(root / "a.npz", x=[p.pixels for p in SET], y=labels)


CONTAINERS = [table, workbook, records, sidecars, parquet_shards, folders, arrays]


def labels_of(root, **flags):
    contents = run(root, "own", root, size=8, test_share=0, **flags).contents()
    assert all(label is None for _, label in contents.get("unlabeled", ()))
    found = dict(pair for pairs in contents.values() for pair in pairs)
    return [found[p.pixels.tobytes()] for p in SET]


@pytest.mark.slow
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("labels", "blanks"),
    [
        (NUMBERS, [-1, -1, -1]),
        (NUMBERS, [-100, float("nan"), "unknown"]),
        (NAMES, ["", "N/A", "None"]),
        (NAMES, ["Unlabelled", "no label", "?"]),
        (NAMES, ["-1", "NaN", "nan"]),
        (NAMES, ["unsorted", "to_label", "To be sorted"]),
        ([-1, 1, 1] * 3, ["null", "null", ""]),
    ],
)
def test_no_label_in_every_container(tmp_path, container, labels, blanks):
    container(tmp_path, labels + blanks)
    assert labels_of(tmp_path) == [*map(str, labels), None, None, None]


@pytest.mark.slow
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "labels", [[1] * 5 + [-1] * 7, [-2, -1, 0] * 4, ["None", "Mild", "Severe"] * 4, [*"+-1"] * 4]
)
def test_classes_that_look_like_no_label(tmp_path, container, labels):
    container(tmp_path, labels)
    assert labels_of(tmp_path) == list(map(str, labels))


@pytest.mark.parametrize("container", [table, workbook, records, arrays])
def test_whole_numbers_may_be_written_as_floats(tmp_path, container):
    container(
        tmp_path, [0, 1.0, 2, "0.0", "1.000000", "2.000000000000000000e+00"] + [*"01", "2E+00"] * 2
    )
    assert labels_of(tmp_path) == [*"012"] * 4


def test_a_doubtful_label_is_said_and_the_flag_settles_it(tmp_path):
    table(tmp_path, [*NAMES, *["unknown"] * 3])
    assert "--no-label unknown" in run(tmp_path, "own", tmp_path).notes
    assert labels_of(tmp_path, no_label=("unknown",)) == [*NAMES, None, None, None]
    table(tmp_path, [-1, 0, 1] * 4)
    assert "--no-label ''" in run(tmp_path, "own", tmp_path).notes
    assert labels_of(tmp_path, no_label=("",)) == ["-1", "0", "1"] * 4


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint64])
def test_minus_one_in_an_unsigned_array_has_no_label(tmp_path, dtype):
    arrays(tmp_path, np.array([*NUMBERS, -1, -1, -1]).astype(dtype))
    assert labels_of(tmp_path) == [*"012" * 3, None, None, None]
    arrays(tmp_path, np.array([0, 255] * 6, np.uint8))
    assert labels_of(tmp_path) == ["0", "255"] * 6


def test_a_row_of_zeros_has_no_label(tmp_path):
    rows = np.eye(4, 3, dtype=int)[[*NUMBERS, 3, 3, 3]]
    arrays(tmp_path, rows)
    assert labels_of(tmp_path) == [*"012" * 3, None, None, None]
    table(tmp_path, [",".join(map(str, row)) for row in rows])
    write(tmp_path / "a.csv", (tmp_path / "a.csv").read_text().replace("label", "ant,bee,cow"))
    assert labels_of(tmp_path) == [*NAMES, None, None, None]


def test_a_zip_with_no_label_beside_the_splits(tmp_path):
    some = own.pictures()
    own.class_folders(tmp_path / "raw", some)
    own.files(tmp_path / "raw", extra := own.pictures(seed=1, unlabeled=4), "no_label/{id}.png")
    shutil.make_archive(tmp_path / "task", "zip", tmp_path / "raw")
    expected = own.contents(some) | own.contents(extra, label=lambda p: None)
    assert run(tmp_path, "own", tmp_path / "task.zip", size=8).contents() == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "file,label\nother1.png,ant\nother2.png,bee\n"),
        ("labels.csv", "ant\nbee\n"),
        ("labels.xlsx", "damaged"),
        ("annotations.xml", "<annotations/>"),
        ("coco.json", '{"images": [{"file_name": "im000.png"}], "annotations": []}'),
    ],
)
def test_labels_that_match_no_image_stop_the_command(tmp_path, name, text):
    own.files(tmp_path, SET, "{id}.png")
    write(tmp_path / name, text)
    with pytest.raises(DataError, match=f"{name}.*--unlabeled") as refusal:
        run(tmp_path, "own", tmp_path)
    assert "--labels-from" not in str(refusal.value)
    assert run(tmp_path, "own", tmp_path, unlabeled=True).manifest.splits["train"].num_images == 12


@pytest.mark.parametrize("name", ["p{}", "00{}"])
def test_folders_that_a_table_labels_are_not_taken_for_classes(tmp_path, name):
    patients = [name.format(number // 3 + 1) for number in range(12)]
    folders(tmp_path, patients)
    rows = [f"{patient},{kind}\n" for patient, kind in zip(patients[::3], "abba", strict=True)]
    write(tmp_path / "clinic.csv", "patient,diagnosis\n" + "".join(rows))
    with pytest.raises(DataError, match=r"clinic.csv has a row for each folder.*`diagnosis`"):
        run(tmp_path, "own", tmp_path)
    assert labels_of(tmp_path, labels_from=("top-folder",)) == patients
    rows = [f"{patient},{kind}\n" for patient, kind in zip(patients[::3], "abcd", strict=True)]
    write(tmp_path / "clinic.csv", "class,full name\n" + "".join(rows))
    write(tmp_path / "log.csv", "epoch,rate\n" + "".join(f"{n},0.{n % 2}\n" for n in range(20)))
    assert labels_of(tmp_path) == patients


def test_only_a_table_that_would_serve_is_offered(tmp_path):
    own.files(tmp_path, SET, "{label}/{id}.png")
    write(tmp_path / "all_labels.txt", "ant\nbee\n")
    assert "--labels-from" not in run(tmp_path, "own", tmp_path).notes
    lines = (f"{p.id}.png,{name}\n" for p, name in zip(SET, "xy" * 6, strict=True))
    write(tmp_path / "more/kinds.csv", "file,kind\n" + "".join(lines))
    assert "--labels-from more/kinds.csv" in run(tmp_path, "own", tmp_path).notes
    assert labels_of(tmp_path, labels_from=("more/kinds.csv",)) == [*"xy" * 6]


@pytest.mark.parametrize("train", ["train/ant", "train"])
def test_test_classes_that_train_lacks_are_refused_or_joined(tmp_path, train):
    own.files(tmp_path, SET, "test/{label}/{id}.png")
    own.files(tmp_path, own.pictures(["ant"], 1, train=4), train + "/{id}.png")
    with pytest.raises(DataError, match=r"lack the classes .*`bee`.*--test-share 0.2.*--unlabeled"):
        run(tmp_path, "own", tmp_path)
    splits = run(tmp_path, "own", tmp_path, test_share=0.2).manifest.splits
    counts = np.add(splits["train"].class_counts, splits["test"].class_counts)
    assert counts.tolist() == [8 if train == "train/ant" else 4, 4, 4]
    assert run(tmp_path, "own", tmp_path, unlabeled=True).manifest.splits["train"].num_images == 4
