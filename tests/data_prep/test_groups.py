"""No group and no copy crosses a split unsaid."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from data_prep.errors import DataError
from data_prep.splits.draws import grouped_draw
from tests.data_prep import layouts
from tests.data_prep import own_layouts as own
from tests.data_prep.betons import run

SET = own.pictures(train=60)
PATIENT = {p.pixels.tobytes(): f"p{i // 6}" for i, p in enumerate(SET)}


def patient(picture):
    return PATIENT[picture.pixels.tobytes()]


def patients(prepared, split):
    return [PATIENT[image.tobytes()] for image in prepared.split(split)[0]]


def in_names(root):
    for p in SET:
        layouts.write(root / p.label / f"{patient(p)}_{p.id}.png", p.png)
    return "^[^_]+"


def in_folders(root):
    for p in SET:
        layouts.write(root / p.label / patient(p) / f"{p.id}.png", p.png)
    return r"/(p\d+)/"


def in_a_table_beside_class_folders(root):
    own.files(root, SET, "{label}/{id}.png")
    layouts.write(
        root / "a.csv", "id,Patient ID\n" + "".join(f"{p.id},{patient(p)}\n" for p in SET)
    )
    return "patient_id"


def in_parquet(root):
    own.parquet(
        root / "a.parquet", [{"image": p.png, "kind": p.label, "who": patient(p)} for p in SET]
    )
    return "who"


def in_an_array(root):
    labels, who = [p.label for p in SET], list(map(patient, SET))
    np.savez(root / "a.npz", x=[p.pixels for p in SET], y=labels, who=who)
    return "who"


@pytest.mark.parametrize(
    "write", [in_names, in_folders, in_a_table_beside_class_folders, in_parquet, in_an_array]
)
def test_a_patient_stays_on_one_side(tmp_path, write):
    prepared = run(tmp_path, "own", tmp_path, size=8, group_by=write(tmp_path))
    train, test = patients(prepared, "train"), patients(prepared, "test")
    assert (len(train), len(test), set(train) & set(test)) == (48, 12, set())
    for split, names in (("train", train), ("test", test)):
        groups = np.load(prepared.folder / prepared.manifest.splits[split].groups.name)
        assert groups.tolist() == [names.index(name) for name in names]
    assert prepared.manifest.classes == ("ant", "bee", "cow")


@pytest.mark.parametrize("pattern", ["patient", "*_", "png"])
def test_a_pattern_that_gives_no_groups_is_refused(tmp_path, pattern):
    in_names(tmp_path)
    with pytest.raises(DataError, match=r"--group-by|1 groups: too few"):
        run(tmp_path, "own", tmp_path, size=8, group_by=pattern)


def test_a_given_split_that_cuts_groups_stops_or_is_drawn_anew(tmp_path):
    for i, p in enumerate(SET):
        folder = (f"test/{p.label}", "unlabeled", f"train/{p.label}")[min(i % 6, 2)]
        layouts.write(tmp_path / folder / f"{patient(p)}_{p.id}.png", p.png)
    with pytest.raises(DataError, match=r"10 groups have images in both.*--test-share"):
        run(tmp_path, "own", tmp_path, size=8, group_by=r"p\d+")
    prepared = run(tmp_path, "own", tmp_path, size=8, group_by=r"p\d+", test_share=0.3)
    train, test, pool = (set(patients(prepared, s)) for s in ("train", "test", "unlabeled"))
    assert (len(train), len(test), pool) == (7, 3, train)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(30, 90), st.booleans(), st.sampled_from([0.2, 0.5]), st.integers(0, 99))
def test_the_draw_takes_whole_groups_and_about_the_share(num_groups, mixed, share, seed):
    random = np.random.default_rng(seed)
    groups = random.integers(0, num_groups, 600)
    labels = random.integers(0, 3, 600) if mixed else groups % 3
    held = grouped_draw(labels, groups, share)
    assert not set(groups[held]) & set(groups[~held])
    assert np.abs(np.bincount(labels[held]) / np.bincount(labels) - share).max() < 0.1


def test_balanced_gtsrb_keeps_a_track_with_its_copies(tmp_path):
    for number in range(12):
        label, track, frame = number // 6, number // 3 % 2, number % 3
        image = np.full((8, 8, 3), 10 + 20 * number, np.uint8)
        layouts.save(tmp_path / f"GTSRB/Training/{label:05}/{track:05}_{frame:05}.ppm", image)
    layouts.save(tmp_path / "GTSRB/Final_Test/Images/0.ppm", image * 0)
    layouts.write(tmp_path / "GT-final_test.csv", "Filename;ClassId\n0.ppm;1")
    for name in ("gtsrb", "gtsrb-balanced"):
        prepared = run(tmp_path, name, tmp_path, size=8)
        tracks = prepared.split("train")[0][:, 0, 0, 0] // 60
        assert np.array_equal(np.load(prepared.folder / "train-groups.npy"), 3 * tracks)


def smooth(count):
    coarse = layouts.samples(count, 2, (4, 4, 3))[0]
    return [Image.fromarray(x).resize((32, 32), Image.Resampling.BICUBIC) for x in coarse]


def test_copies_of_test_images_are_left_out_and_named(tmp_path):
    images = smooth(8)
    for i, image in enumerate(images):
        layouts.save(tmp_path / ("train", "test")[i // 4] / "ab"[i % 2] / f"{i}.png", image)
    clean = run(tmp_path, "own", tmp_path)
    copies = {"train/a/x.png": 4, "train/a/y.jpg": 5, "unlabeled/z.png": 6}
    for name, i in copies.items():
        layouts.save(tmp_path / name, images[i], quality=90)
    prepared = run(tmp_path, "own", tmp_path)
    assert (clean.notes, prepared.manifest.digest) == ("", clean.manifest.digest)
    assert json.loads((prepared.folder / "copies.json").read_text()) == {
        "copies_of_test_images": {x: f"test/{'ab'[i % 2]}/{i}.png" for x, i in copies.items()},
        "labels_that_disagree": [{"train/a/y.jpg": "a", "test/b/5.png": "b"}],
    }
    assert "unlabeled/z.png" in prepared.notes and "train/a/y.jpg is `a`" in prepared.notes
    kept = run(tmp_path, "own", tmp_path, keep_copies=True)
    assert set(copies) <= {*kept.paths("train"), *kept.paths("unlabeled")}


@pytest.mark.slow
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 19), st.booleans(), st.booleans()), min_size=1, max_size=30)
)
def test_no_picture_lies_on_both_sides_of_a_drawn_split(tmp_path_factory, planted):
    root, images = tmp_path_factory.mktemp("copies"), smooth(20)
    for n, (i, is_jpeg, is_labelled) in enumerate([(i, False, True) for i in range(20)] + planted):
        folder = "ab"[i % 2] if is_labelled else "unlabeled"
        layouts.save(
            root / folder / f"{n}_{i}.{'jpg' if is_jpeg else 'png'}", images[i], quality=90
        )
    prepared = run(root, "own", root)
    shown = {
        split: [path.split("_")[1][:-4] for path in prepared.paths(split)]
        for split in prepared.manifest.splits
    }
    assert not set(shown["test"]) & {*shown["train"], *shown.get("unlabeled", ())}
    assert len(shown["train"] + shown["test"]) == 20 + sum(labelled for *_, labelled in planted)
    for split in ("train", "test"):
        file, pictures = prepared.manifest.splits[split].groups, shown[split]
        groups = np.load(prepared.folder / file.name) if file else np.arange(len(pictures))
        assert groups.tolist() == [pictures.index(picture) for picture in pictures]


@pytest.mark.parametrize("missing", ["", "n/a", "#VALUE!"])
def test_a_missing_group_is_refused(tmp_path, missing):
    column = in_a_table_beside_class_folders(tmp_path)
    table = tmp_path / "a.csv"
    table.write_text(table.read_text().replace("im007,p1", f"im007,{missing}"))
    with pytest.raises(DataError, match=r"line 9: .* is no group"):
        run(tmp_path, "own", tmp_path, size=8, group_by=column)
