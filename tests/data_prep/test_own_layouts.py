"""Every layout gives the same set, and every file is either used or named."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import DataError
from tests.data_prep import own_layouts as own
from tests.data_prep.betons import run
from tests.data_prep.layouts import write

SET = own.pictures()
TRAIN, TEST = SET[:9], SET[9:]
NAMES = ["ant", "Bee", "café", "polar bear", "x-ray", "猫", "y", "7up"]


@pytest.fixture
def read(tmp_path):
    return lambda source=".", **flags: run(tmp_path, "own", tmp_path / source, size=8, **flags)


def unlabeled(some):
    return own.contents(some, label=lambda p: None, split=lambda p: "train")


def pooled(prepared):
    return sorted(pair for pairs in prepared.contents().values() for pair in pairs)


@pytest.mark.slow
@pytest.mark.parametrize("layout", own.LAYOUTS)
@settings(max_examples=3, derandomize=True, deadline=None, database=None)
@given(
    classes=st.lists(st.sampled_from(NAMES), min_size=2, max_size=4, unique=True),
    num_train=st.integers(5, 12),
    num_test=st.integers(4, 7),
    seed=st.integers(0, 99),
)
def test_one_set_in_every_layout(tmp_path_factory, layout, classes, num_train, num_test, seed):
    some = own.pictures(classes, seed, train=num_train, test=num_test)
    folder = tmp_path_factory.mktemp("layout")
    layout(folder / "raw", some)
    prepared = run(folder, "own", folder / "raw", size=8)
    assert prepared.contents() == own.contents(some)
    assert prepared.notes == ""
    assert all(
        f"{topic}: " in prepared.summary for topic in ("Layout", "Labels", "Splits", "Values")
    )


@pytest.mark.slow
@pytest.mark.parametrize("layout", own.LAYOUTS)
def test_unlabeled_keeps_all_but_the_test_images(tmp_path, read, layout):
    layout(tmp_path / "raw", SET)
    prepared = read("raw", unlabeled=True)
    assert prepared.contents() == unlabeled(TRAIN)
    assert "Not used" in prepared.notes


@pytest.mark.parametrize("names", [("a_0", "a_1"), ("0", "1"), ("images_a", "images_b")])
def test_parts_are_never_classes(tmp_path, read, names):
    for start, name in enumerate(names):
        own.tar(tmp_path / f"{name}.tar", {f"{p.id}.png": p.png for p in SET[start::2]})
    assert read().contents() == unlabeled(SET)


@pytest.mark.parametrize("classes", [("cat", "dog"), ("n01440764", "n01443537")])
def test_an_archive_for_each_class_is_said(tmp_path, read, classes):
    some = own.pictures(classes, train=10)
    for name in classes:
        own.tar(tmp_path / f"{name}.tar", {f"{p.id}.png": p.png for p in some if p.label == name})
    prepared = read()
    assert pooled(prepared) == own.contents(some)["train"]
    assert "archives' names were taken as the classes" in prepared.notes


def test_sidecars_without_a_known_key_are_named_and_can_be_chosen(tmp_path, read):
    own.files(tmp_path, SET, "{split}/{id}.png")
    for p in SET:
        write(tmp_path / p.split / f"{p.id}.json", json.dumps({"species": p.label, "age": 1}))
    assert "Their keys are species, age" in read().notes
    assert read(label_column="species").contents() == own.contents(SET)


def test_images_without_a_sidecar_are_unlabeled(tmp_path, read):
    own.files(tmp_path, SET, "{split}/{id}.png")
    for p in SET[2:]:
        write(tmp_path / p.split / f"{p.id}.cls", p.label)
    assert read().contents() == own.contents(SET[2:]) | {"unlabeled": unlabeled(SET[:2])["train"]}


def test_parquet_keeps_its_class_order_and_a_hidden_test_gives_way(tmp_path, read):
    classes = ["cow", "unseen", "ant", "bee"]
    for name, some in (("train", TRAIN), ("validation", TEST), ("test", own.pictures(seed=1))):
        numbers = [-1 if name == "test" else classes.index(p.label) for p in some]
        records = [
            {"image": p.png, "fine": n, "coarse": 0} for p, n in zip(some, numbers, strict=True)
        ]
        own.parquet(tmp_path / name / "0000.parquet", records, coarse=["animal"], fine=classes)
    np.save(tmp_path / "mean.npy", SET[0].pixels)
    own.files(tmp_path, SET[:2], "assets/{id}.png")
    with pytest.raises(DataError, match=r"`fine`, `coarse`.*--label-column"):
        read()
    prepared = read(label_column="fine")
    assert (prepared.contents(), prepared.manifest.classes) == (own.contents(SET), tuple(classes))
    assert f"{tmp_path}/test (15 images)" in prepared.notes
    assert f"{tmp_path}/assets (2 images)" in prepared.notes


def test_damaged_parquet_is_named(tmp_path, read):
    own.parquet(tmp_path / "a.parquet", [{"image": p.png} for p in SET] + [{"image": b"?"}])
    with pytest.raises(DataError, match=r"a\.parquet, row 16.*--skip-unreadable"):
        read("a.parquet")
    assert read("a.parquet", skip_unreadable=True).contents() == unlabeled(SET)
    write(tmp_path / "a.parquet", (tmp_path / "a.parquet").read_bytes()[:900])
    with pytest.raises(DataError, match=r"Cannot read .*a\.parquet"):
        read()


def test_two_versions_in_one_repository_are_refused(tmp_path, read):
    for version in ("cropped", "full"):
        own.hub_parquet(tmp_path / version, SET)
    with pytest.raises(DataError, match=r"Cannot tell.*cropped.*full"):
        read()


def test_nested_folders_are_said_and_chosen(tmp_path, read):
    place = {"ant": "insects/ant", "bee": "insects/flying/bee", "cow": "cow"}
    for p in SET:
        write(tmp_path / p.split / place[p.label] / f"{p.id}.png", p.png)
    assert "--labels-from last-folder" in read().notes
    assert read(labels_from=("last-folder",)).contents() == own.contents(SET)
    top = read(labels_from=("top-folder",))
    assert (top.manifest.classes, top.notes) == (("cow", "insects"), "")


def test_splits_inside_the_classes(tmp_path, read):
    own.files(tmp_path, SET, "{label}/{split}/{id}.png")
    with pytest.raises(DataError, match="--labels-from top-folder"):
        read()
    assert read(labels_from=("top-folder",)).contents() == own.contents(SET)


@pytest.mark.parametrize(
    ("train", "pool"),
    [
        ("train/{label}", "unlabeled"),
        ("labeled/{label}", "Unlabelled_images/2024/{label}"),
        ("train/{label}", "train/unlabeled"),
        ("{label}", "unsup"),
    ],
)
def test_an_unlabeled_folder_is_a_split_of_its_own(tmp_path, read, train, pool):
    extra = own.pictures(seed=1, train=5)
    for some, folder in ((TRAIN, train), (TEST, "test/{label}"), (extra, pool)):
        own.files(tmp_path, some, folder + "/{id}.png")
    prepared = read()
    assert prepared.contents() == own.contents(SET) | {"unlabeled": unlabeled(extra)["train"]}
    assert prepared.manifest.splits["unlabeled"].class_counts == ()
    assert prepared.notes == ""


def test_a_pool_is_kept_whole_or_split_by_the_share(tmp_path, read):
    some = own.pictures(train=30)
    own.files(tmp_path, some, "{label}/{id}.png")
    assert read(test_share=0.4).manifest.splits["test"].class_counts == (4, 4, 4)
    own.files(tmp_path, SET[:1], "loose.png")
    assert read(unlabeled=True).contents() == unlabeled(some + SET[:1])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "file,label\n{0}.png,ant\n{0}.png,bee\n"),
        ("labels.csv", "file,ant,bee\n{0}.png,1,1\n{1}.png,0,1\n"),
        ("metadata.jsonl", '{{"file_name": "{0}.png", "labels": ["ant", "bee"]}}\n'),
    ],
)
def test_several_labels_an_image_make_a_pool_and_no_task(tmp_path, read, name, text):
    own.files(tmp_path, SET, "{id}.png")
    write(tmp_path / name, text.format(SET[0].id, SET[1].id))
    with pytest.raises(DataError, match="--unlabeled"):
        read()
    assert read(unlabeled=True).contents() == unlabeled(SET)


def test_arrays_with_several_labels_or_a_pool(tmp_path, read):
    images = np.stack([p.pixels for p in SET])
    labels = np.array([[p.label == "ant", p.label != "cow"] for p in SET])
    kinds = [p.label for p in SET]
    arrays = {"train_x": images[:7], "train_y": labels[:7], "train_kind": kinds[:7]}
    arrays |= {"test_x": images[9:], "test_y": labels[9:], "test_kind": kinds[9:]}
    np.savez(tmp_path / "a.npz", **arrays, unlabeled_x=images[7:9])
    assert read().manifest.label_kind == "tags"
    assert read(unlabeled=True).contents() == unlabeled(TRAIN)
    prepared = read(label_column="kind")
    pool = {"unlabeled": unlabeled(SET[7:9])["train"]}
    assert prepared.contents() == own.contents(SET[:7] + TEST) | pool
    assert "a.npz/test_y, a.npz/train_y" in prepared.notes


@pytest.mark.parametrize("kind", ["names", "numbers", "sidecars"])
def test_a_label_against_its_folder_stops_until_one_is_chosen(tmp_path, read, kind):
    own.class_folders(tmp_path, SET)
    swap = {"ant": "bee", "bee": "cow", "cow": "ant"}
    moved = [own.Picture(**vars(SET[0]) | {"label": swap[SET[0].label]}), *SET[1:]]
    for p in moved if kind == "sidecars" else ():
        write(next(tmp_path.rglob(f"{p.id}.png")).with_suffix(".cls"), p.label)
    if kind != "sidecars":
        row = "{id}.png,{label}" if kind == "names" else "{id}.png,{number}"
        own.rows(tmp_path / "labels.csv", moved, row, "file,label")
    choice = "sidecars" if kind == "sidecars" else "labels.csv"
    with pytest.raises(DataError, match=rf"im000\.png.*--labels-from {choice}"):
        read()
    assert read(labels_from=("last-folder",)).contents() == own.contents(SET)
    number = {"ant": "0", "bee": "1", "cow": "2"} if kind == "numbers" else {}
    expected = own.contents(moved, label=lambda p: number.get(p.label, p.label))
    assert read(labels_from=(choice,)).contents() == expected


def test_an_image_in_two_splits_stops(tmp_path, read):
    own.lists_of_names(tmp_path, SET)
    own.rows(tmp_path / "train_all.txt", SET, "{id}.png {label}")
    with pytest.raises(DataError, match=r"`test` in .*`train` in .*--labels-from"):
        read()
    prepared = read(labels_from=("train_list.txt", "test_list.txt"))
    assert prepared.contents() == own.contents(SET)
    assert "train_all.txt" in prepared.notes


def test_a_train_list_cannot_take_from_the_test_folder(tmp_path, read):
    own.class_folders(tmp_path, SET)
    own.rows(tmp_path / "train.txt", SET, "{split}/{label}/{id}.png {label}")
    with pytest.raises(DataError, match="lies in a test folder"):
        read()
    assert read(labels_from=("top-folder",)).contents() == own.contents(SET)


def test_whatever_is_not_used_is_named(tmp_path, read):
    own.one_table(tmp_path, SET)
    others = ["images/stray.png", "more/a.png", "labels.xlsx", "old.zip", "scan.nii", "test.txt"]
    for name in [*others, "notes.md"]:
        write(tmp_path / name, SET[0].png if name.endswith("png") else "?")
    prepared = read()
    assert prepared.contents() == own.contents(SET)
    assert [name for name in others if name.removesuffix("/a.png") not in prepared.notes] == []
    assert "notes.md" in prepared.summary


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.csv", "id,name\n0,ant\n1,bee\n"),
        ("md5.txt", "".join(f"{i:x}f0  {i}.png\n" for i in range(15))),
        (
            "metadata.jsonl",
            "".join(f'{{"file_name": "{i}.png", "text": "a"}}\n' for i in range(15)),
        ),
    ],
)
def test_other_tables_are_not_taken_for_labels(tmp_path, read, name, text):
    for number, p in enumerate(SET):
        write(tmp_path / f"{number}.png", p.png)
    write(tmp_path / name, text)
    prepared = read()
    assert prepared.contents() == unlabeled(SET)
    assert name in prepared.notes


def test_ids_that_lost_their_zeros_or_their_image(tmp_path, read):
    for number, p in enumerate(SET):
        write(tmp_path / f"images/{number:04}.png", p.png)
    lines = [f"{number},{p.split},{p.label},1" for number, p in enumerate(SET)]
    write(tmp_path / "a.csv", "\n".join(["id,split,kind,age", "99,train,ant,1", *lines]))
    with pytest.raises(DataError, match="`kind`, `age`"):
        read()
    with pytest.raises(DataError, match="`kin` is not a column"):
        read(label_column="kin")
    with pytest.raises(DataError, match=r"/99.*--skip-unreadable"):
        read(label_column="Kind")
    assert read(label_column="kind", skip_unreadable=True).contents() == own.contents(SET)


def test_batch_folders_are_not_classes_beside_a_table(tmp_path, read):
    for start in range(2):
        own.files(tmp_path, SET[start::2], f"test_project/images_part_{start}/{{id}}.png")
    assert "only parts of one set" in read().notes
    own.rows(tmp_path / "test_project/meta.csv", SET, "{id},{label}", "image_id,dx")
    own.rows(tmp_path / "test_project/test.txt", TEST, "{id}.png")
    assert read().contents() == own.contents(SET)


@pytest.mark.parametrize(
    ("row", "header"),
    [
        ("{label} {id}.png", None),
        ("{id}.png {label} Ann", "path label author"),
        ("{id} {label}", "3"),
    ],
)
def test_lists_in_other_shapes(tmp_path, read, row, header):
    own.files(tmp_path, SET, "images/{id}.png")
    for split, some in own.by_split(SET).items():
        own.rows(tmp_path / f"{split}.txt", some, row, header)
    assert read().contents() == own.contents(SET)


@pytest.mark.parametrize("classes", [("blank", "test", "train"), ("blank", "invalid", "valid")])
def test_classes_may_have_the_names_of_splits(tmp_path, read, classes):
    some = own.pictures(classes)
    own.class_folders(tmp_path, some)
    assert read().contents() == own.contents(some)


@pytest.mark.parametrize(
    ("name", "row", "header"),
    [
        ("train.txt", "train/{label}/{id}.png {number}", None),
        ("a.csv", "train/{label}/{id}.png,{label}", None),
        ("a.csv", "{id},{number}", "id,label"),
        ("train/metadata.jsonl", '{{"file_name": "{label}/{id}.png", "label": {number}}}', None),
    ],
)
def test_a_table_that_repeats_the_folders_leaves_the_digest(tmp_path, read, name, row, header):
    own.class_folders(tmp_path, SET)
    digest = read().manifest.digest
    own.rows(tmp_path / name, TRAIN[::-1], row, header)
    assert read().manifest.digest == digest


def test_lists_of_numbers_for_each_split_and_one_that_lacks_a_number(tmp_path, read):
    own.lists_joined_by_number(tmp_path, SET)
    flags = tmp_path / "train_test_split.txt"
    write(flags, flags.read_text().partition("\n")[2])
    with pytest.raises(DataError, match=r"Only one of .* has the id 15"):
        read()
    flags.unlink()
    write(tmp_path / "train.txt", "\n".join(map(str, range(1, 10))))
    write(tmp_path / "test.txt", "\n".join(map(str, range(10, 16))))
    assert read().contents() == own.contents(SET)
