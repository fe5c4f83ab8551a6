"""Labelling a stored set, preparing it again, and going back, through the commands."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import tradeoff
from tests.data_prep import own_layouts as own
from tests.data_prep.layouts import write
from tradeoff.cli.main import app
from tradeoff.data.beton import Beton
from tradeoff.errors import InputError
from tradeoff.store.store import Store

SET = own.pictures(train=15, unlabeled=9)
IMAGES = np.stack([p.pixels for p in SET])


class Place:
    def __init__(self, folder):
        self.folder, self.raw, self.store = folder, folder / "raw", Store(folder / "store")
        self.datasets = self.store.datasets

    def command(self, *words):
        words = [*map(str, words), "--store", self.store.location]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return " ".join(result.output.split())

    def prepare(self, *flags):
        return self.command("prepare", "own", "--from", self.raw, "--size", 8, *flags)

    def label(self, rows, **dialect):
        with (self.folder / "picks.csv").open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, **dialect).writerows([("path", "label"), *rows])
        return self.command("label", "own", "--from", self.folder / "picks.csv")

    @property
    def current(self):
        return self.datasets.get("own")

    def labels(self, split):
        names = [*self.current.manifest.classes, None]
        labels = (names[label] for label in self.datasets.labels(self.current, split))
        return dict(zip(self.datasets.paths(self.current, split), labels, strict=True))

    def pixels(self, dataset):
        """Of train and then unlabeled."""
        splits = [name for name in ("train", "unlabeled") if name in dataset.manifest.splits]
        betons = [Beton(Path(self.store.files.path(f"{dataset.folder}/{x}.beton"))) for x in splits]
        return splits, np.concatenate([beton.read(np.arange(len(beton))) for beton in betons])

    def assert_same_images_as(self, first):
        assert self.current.same_images_as == first
        splits, pixels = self.pixels(self.current)
        rows = np.concatenate([self.datasets.rows_in_earliest(self.current, x) for x in splits])
        assert sorted(rows) == list(range(len(rows)))
        assert np.array_equal(self.pixels(first)[1][rows], pixels)


@pytest.fixture
def place(tmp_path):
    own.files(tmp_path / "raw", SET[:15], "{label}/{id}.png")
    own.files(tmp_path / "raw", SET[15:], "unlabeled/{id}.png")
    return Place(tmp_path)


@pytest.mark.slow
def test_labels_are_added_and_corrected_without_the_raw_files(place):
    assert "Classes in train: ant (4), bee (4), cow (4)" in place.prepare()
    first, before = place.current, place.labels("train")
    shutil.rmtree(place.raw)
    wrong = next(path for path, label in before.items() if label == "bee")
    rows = [(wrong, "cow"), ("./unlabeled/im015.png", " Ant"), ("im016.png", "'=new")]
    said = place.label([*rows, ("unlabeled/im017.png", ""), ("", "")], delimiter=";")
    assert "2 labels added and 1 corrected" in said and "only probes" in said
    added = {wrong: "cow", "unlabeled/im015.png": "ant", "unlabeled/im016.png": "=new"}
    assert place.labels("train") == before | added
    assert list(place.labels("unlabeled")) == [f"unlabeled/{p.id}.png" for p in SET[17:]]
    assert place.current.manifest.splits["test"].digest == first.manifest.splits["test"].digest
    place.assert_same_images_as(first)
    place.label([("unlabeled/im016.png", "bee")])
    assert place.current.manifest.classes == ("ant", "bee", "cow")
    place.assert_same_images_as(first)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda test: [("unlabeled/im015.png", "")], "No label is filled in"),
        (lambda test: [("unlabeled/im015.png", "ant"), ("x.png", "ant")], "line 3: `x.png` is no"),
        (lambda test: [("im015.png", "ant"), ("im015.png", "bee")], "another label"),
        (lambda test: [("im015.png", "emu"), ("im016.png", "Emu")], "one way"),
        (lambda test: [(test, "emu")], "labels of test images"),
    ],
)
def test_a_faulty_table_changes_nothing(place, rows, message):
    place.prepare()
    with pytest.raises(InputError, match=message):
        place.label(rows(next(iter(place.labels("test")))))
    assert len(place.datasets.versions("own")) == 1


@pytest.mark.slow
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(st.lists(st.dictionaries(st.integers(0, 24), st.integers(0, 2), min_size=1), max_size=3))
def test_rounds_of_labels_on_an_array_that_had_none(tmp_path_factory, rounds):
    place, known = Place(tmp_path_factory.mktemp("rounds")), {}
    images, groups = np.concatenate([IMAGES, IMAGES[:1]]), np.arange(25) // 3
    tradeoff.prepare("own", images, groups=groups, size=8, store=place.store.location)
    first, groups[24] = place.current, 0  # The last image is a copy of the first.
    for labels in rounds:
        place.label([(f"images/{row}", label) for row, label in labels.items()])
        known |= {f"images/{row}": str(label) for row, label in labels.items()}
        assert place.labels("train") == known and "test" not in place.current.manifest.splits
        assert place.current.same_images_as == first
        theirs = [groups[int(path[7:])] for path in place.labels("train")]
        assert place.datasets.groups(place.current, "train").tolist() == list(
            map(theirs.index, theirs)
        )


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--keep-aspect",)])
def test_moving_images_into_their_classes_keeps_the_test_split(place, flags):
    place.prepare(*flags)
    first, tests = place.current, place.labels("test")
    for p in SET[15:21]:
        (place.raw / f"unlabeled/{p.id}.png").rename(place.raw / p.label / f"{p.id}.png")
    assert "only probes" in place.prepare(*flags)
    assert (place.labels("test"), len(place.labels("train"))) == (tests, 18)
    place.assert_same_images_as(first)
    second = place.current
    assert "replaces" not in place.prepare(*flags) and place.current == second
    assert "old version is now out of date" in place.prepare("--test-share", 0.5, *flags)
    assert place.current.same_images_as is None


@pytest.fixture
def relabelled(place):
    """After two rounds, of which one corrects a label and one adds a class."""
    place.prepare()
    wrong = next(path for path, label in place.labels("train").items() if label == "bee")
    place.label([("unlabeled/im020.png", "ant"), (wrong, "cow")])
    said = place.label([("unlabeled/im016.png", "emu"), ("unlabeled/im017.png", "emu")])
    assert "no test image, so the test score says nothing of them: emu" in said
    return place.labels("train")


def test_preparing_the_same_files_again_keeps_added_labels_and_every_key(place, relabelled):
    before = place.current
    assert "4 kept from `tradeoff label`" in place.prepare()
    assert place.current.manifest.digest == before.manifest.digest


@pytest.mark.parametrize("flags", [("--size", 16), ("--keep-aspect",), ("--bands", 2)])
def test_added_labels_outlast_another_form_and_more_images(place, relabelled, flags):
    own.files(place.raw, own.pictures(train=40)[24:27], "unlabeled/a{id}.png")
    for _ in range(2):
        place.prepare(*flags)
        assert place.labels("train") == relabelled


def test_added_labels_follow_their_pixels_and_not_their_paths(place, relabelled):
    (place.raw / "unlabeled/im016.png").rename(place.raw / "unlabeled/moved.png")
    (place.raw / "unlabeled/im018.png").replace(place.raw / "unlabeled/im017.png")
    (place.raw / "ant").rename(place.raw / "ants")
    assert "1 label from `tradeoff label` could not be kept" in place.prepare("--size", 16)
    now = place.labels("train")
    assert (now["unlabeled/moved.png"], now["unlabeled/im020.png"]) == ("emu", "ants")
    assert "unlabeled/im017.png" not in now
    lost = place.store.files.path(f"{place.current.folder}/labels-not-kept.csv")
    place.command("label", "own", "--from", lost)
    assert place.labels("train")["unlabeled/im017.png"] == "emu"


def test_a_label_that_the_files_have_changed_since_is_theirs(place, relabelled):
    (place.raw / "unlabeled/im020.png").rename(place.raw / "bee/im020.png")
    assert "is `bee`, not `ant`" in place.prepare()
    assert (place.labels("train") | place.labels("test"))["bee/im020.png"] == "bee"


def test_labels_that_a_release_added_without_listing_them_are_kept(place, relabelled):
    for version in place.datasets.versions("own"):
        path = Path(place.store.files.path(f"{version.folder}/manifest.json"))
        path.write_text(json.dumps(json.loads(path.read_text()) | {"added_labels": None}))
    place.prepare("--size", 16)
    assert place.labels("train") == relabelled


def test_an_unlabeled_array_keeps_its_labels_when_its_rows_move(place):
    location = place.store.location
    tradeoff.prepare("own", IMAGES[:20], size=8, unlabeled=True, store=location)
    place.label([("images/0", "a"), ("images/5", "b")])
    tradeoff.prepare("own", IMAGES[::-1], size=16, unlabeled=True, store=location)
    assert place.labels("train") == {"images/23": "a", "images/18": "b"}


def two_rounds(place, first, second, *flags):
    place.prepare("--unlabeled")
    for names, some in ((first, SET[15:18]), (second, SET[18:21])):
        rows = "".join(f"{p.id}.png,{name}\n" for p, name in zip(some, names, strict=True))
        write(place.folder / "picks.csv", "path,label\n" + rows)
        place.command("label", "own", "--from", place.folder / "picks.csv", *flags)
    return list(place.labels("train").values())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("01", "02", "03"), ("1", "2", "3")),
        (("0.50", "1.5", "20%"), ("0.5", "1.50", "0.2")),
        (("true", "false", "unsure"), ("TRUE", "FALSE", "Unsure ")),
        (("None", "Mild", "Severe"), ("None", "Mild", "Severe")),
    ],
)
def test_a_spreadsheets_spelling_of_a_class_is_that_class(place, first, second):
    assert two_rounds(place, first, second) == [*first, *first]


@pytest.mark.parametrize("date", ["02-Jan", "1/2/2027", "2027-01-02 00:00:00", "46389"])
def test_a_class_that_became_a_date_is_refused(place, date):
    with pytest.raises(InputError, match=f"line 2: `{date}` is no class"):
        two_rounds(place, ("1-2", "3-5", "6-10"), (date, "3-5", "11-20"))


def test_na_among_other_codes_stops_until_a_flag_settles_it(place):
    regions = "EU", "NA", "SA"
    with pytest.raises(InputError, match="--no-label ''"):
        two_rounds(place, regions, regions)
    assert two_rounds(place, regions, regions, "--no-label", "") == [*regions, *regions]


def test_the_old_version_comes_back_without_its_raw_files(place):
    place.prepare()
    first = place.current
    (place.raw / "unlabeled/im020.png").unlink()
    assert f"`tradeoff restore own {first.version}`" in place.prepare()
    second = place.current
    shutil.rmtree(place.raw)
    assert first.version in place.command("datasets")
    place.command("restore", "own", first.version)
    assert place.datasets.versions("own") == [first, second]
    place.command("restore", "own")
    assert place.current == second
    with pytest.raises(InputError, match=f"no version `x`. It has {second.version}"):
        place.command("restore", "own", "x")


def test_other_test_groups_are_another_version_with_the_same_digests(tmp_path):
    place, some = Place(tmp_path), own.pictures()
    own.class_folders(place.raw, some)
    for size in (1, 3):
        rows = (f"{p.id},{n if n < 9 else 9 + n // size}\n" for n, p in enumerate(some))
        write(place.raw / "who.csv", "id,patient\n" + "".join(rows))
        place.prepare("--group-by", "patient")
    new, old = place.datasets.versions("own")
    assert new.manifest.digest == old.manifest.digest
    assert [len(set(place.datasets.groups(x, "test"))) for x in (old, new)] == [6, 2]


@pytest.mark.slow
def test_a_set_that_was_stored_without_paths_is_labelled_by_row(place):
    place.prepare()
    path = Path(place.store.files.path(f"{place.current.folder}/manifest.json"))
    manifest = json.loads(path.read_text())
    for split in manifest["splits"].values():
        del split["paths"], split["earliest_rows"]
    del manifest["test_share"], manifest["same_images_as"]
    path.write_text(json.dumps(manifest))
    path.parent.rename(path.parent.with_name(digest := place.current.manifest.digest))
    place.datasets.folders.publish("own", digest, ())
    first = place.current
    place.label([("unlabeled/3", "1"), ("unlabeled/1", "cow")])
    assert list(place.labels("train").items())[-2:] == [
        ("unlabeled/1", "cow"),
        ("unlabeled/3", "1"),
    ]
    assert place.current.manifest.test_share == 0.2
    place.assert_same_images_as(first)


def test_python_takes_arrays_as_it_takes_paths(place):
    location, labels = place.store.location, [p.label for p in SET[:15]] + [None] * 9
    order = sorted(range(24), key=lambda row: (labels[row] or "z", row))
    from_files = tradeoff.prepare("files", place.raw, size=8, store=location)
    ordered = IMAGES[order], [labels[row] for row in order]
    assert (
        tradeoff.prepare("own", *ordered, size=8, store=location)["digest"] == from_files["digest"]
    )
    splits = tradeoff.prepare("own", *ordered, test_share=0, store=location)["splits"]
    assert {name: split["images"] for name, split in splits.items()} == {
        "train": 15,
        "unlabeled": 9,
    }
    assert place.current.manifest.image_size == 8
    for wrong, message in (({"test_shar": 0}, "test_share"), ({"labels": [0]}, "for 24 images")):
        with pytest.raises(InputError, match=message):
            tradeoff.prepare("own", IMAGES, store=location, **wrong)
