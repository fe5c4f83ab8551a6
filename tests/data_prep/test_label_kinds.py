"""Tags and numbers, as tables and arrays hold them."""

import numpy as np
import pytest
from PIL import Image

from data_prep.errors import DataError
from data_prep.label import add_labels
from data_prep.options import Options
from data_prep.splits.stored import Stored
from tests.data_prep.betons import Prepared, run

COUNT = 24
IMAGES = np.random.default_rng(0).integers(0, 256, (COUNT, 8, 8, 3), np.uint8)
TAGS = np.array([[n % 2, n % 3 == 0, n in (7, 19)] for n in range(COUNT)], float)
NAMES = "miner", "phoma", "rust"
NUMBERS = [-0.0, -0.4, *(n / 8 for n in range(2, COUNT))]


def write_table(path, header, cells, separator=","):
    lines = (f"{n}.png{separator}{cell}" for n, cell in enumerate(cells))
    path.write_text("\n".join([f"path{separator}{header}"] * bool(header) + [*lines]))
    return path


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for n, image in enumerate(IMAGES):
        Image.fromarray(image).save(tmp_path / f"in/{n}.png")
    return tmp_path / "in"


def prepared(folder, header, cells, separator=",", name="labels.csv", **options):
    write_table(folder / name, header, cells, separator)
    return run(folder.parent, "own", folder, size=8, **options)


def values(done):
    """Of each image, in the order of IMAGES. NaN for one without a label."""
    found = np.full((COUNT, len(done.manifest.classes)), np.nan)
    for split in done.manifest.splits.keys() - {"unlabeled"}:
        rows = [int(path.rpartition("/")[2].removesuffix(".png")) for path in done.paths(split)]
        found[rows] = np.load(done.folder / f"{split}-values.npy")
    return found


def listed(between, none="none"):
    return [between.join(np.array(NAMES)[row == 1]) or none for row in TAGS]


def test_columns_are_tags_with_empty_cells_not_known_and_a_rare_one_on_each_side(folder):
    cells = [",".join(f"{x:g}" for x in row) for row in TAGS]
    cells[:3], expected = ["0,,0", "yes,NA,FALSE", ",,"], TAGS.copy()
    expected[:2, 1] = expected[2] = np.nan
    done = prepared(folder, ",".join(NAMES), cells)
    assert (done.manifest.label_kind, done.manifest.classes) == ("tags", NAMES)
    np.testing.assert_array_equal(values(done), expected)
    assert (
        done.paths("unlabeled") == ["2.png"]
        and len({"7.png", "19.png"} & {*done.paths("test")}) == 1
    )


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("label", listed("|"), {}),
        ("tags", listed(" "), {}),
        ("label", listed("\N{NO-BREAK SPACE}|"), {}),
        ("label", [f'"{cell}"' for cell in listed(", ")], {}),
        ("label", [f'"{cell.split()}"' for cell in listed(" ", "")], {}),
        ("found", listed(";", ""), {"label_kind": "tags"}),
    ],
)
def test_a_list_in_a_cell_gives_the_same_tags(folder, header, cells, options):
    np.testing.assert_array_equal(values(prepared(folder, header, cells, **options)), TAGS)


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_measurements_are_a_number_and_every_image_has_its_label(folder, separator, mark):
    done = prepared(folder, "yield", [str(x).replace(".", mark) for x in NUMBERS], separator)
    assert (done.manifest.label_kind, done.manifest.classes) == ("number", ("yield",))
    assert values(done).ravel().tolist() == NUMBERS and "spelling" not in done.notes


def test_whole_numbers_are_classes_unless_asked_for_and_other_values_are_other_data(folder):
    grades = [n % 3 for n in range(COUNT)]
    assert prepared(folder, "grade", grades).manifest.classes == ("0", "1", "2")
    once, twice = (
        prepared(folder, "grade", [k * x for x in grades], label_kind="number") for k in (1, 2)
    )
    assert values(twice).ravel().tolist() == [2 * x for x in grades]
    assert once.manifest.splits["train"].digest != twice.manifest.splits["train"].digest


def test_a_number_before_a_word_is_a_column_of_its_own(folder):
    cells, where = [f"{n % 4 / 3:.2f} mono" for n in range(COUNT)], {"name": "labels.txt"}
    with pytest.raises(DataError, match="--label-column"):
        prepared(folder, "", cells, " ", **where)
    done = prepared(folder, "", cells, " ", **where, label_column="2", label_kind="number")
    assert values(done)[:4].ravel().tolist() == [0, 0.33, 0.67, 1]


@pytest.mark.parametrize(
    ("header", "cells", "options", "message"),
    [
        ("label", ["0.5", "1", "2"] * 8, {}, "--label-kind number or"),
        ("label", ["1,2", "1", "2,3"] * 8, {}, "decimal comma, or lists"),
        ("label", ["hot dog", "dog", "hot"] * 8, {}, "--label-kind tags"),
        ("label", listed("|", ""), {}, "an empty cell means no tags"),
        ("label", ["12 kg", *NUMBERS[1:]], {}, "line 2: `12 kg`"),
        ("label", ["-999", *NUMBERS[2:], 1], {}, "--no-label=-999"),
        ("label", ["1,250", "980", "3,500"] * 8, {"label_kind": "number"}, "thousands"),
        ("label", ["rot|wet", "Rot", "wet"] * 8, {}, "Spell each one way"),
        ("a\tb", ["x\t1", *["1\t1"] * 11, *["0\t0"] * 12], {}, "line 2: the tag `a` is `x`"),
        ("a\tb", ["1\t", "1\t1", "\t1"] * 8, {}, "have no 0"),
        ("a\tb", ["1\t0", "1\t1", "2\t1"] * 8, {"label_column": "a,b"}, "line 4: the tag `a`"),
        ("a\tb", ["1\t0", "1\t1", "0\t1"] * 8, {"label_column": "a,c"}, "no column `c`"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(folder, header, cells, options, message):
    with pytest.raises(DataError, match=message):
        prepared(folder, header, cells, "\t", **options)


def test_arrays_hold_both_kinds(tmp_path):
    for labels in (TAGS, np.array(NUMBERS)[:, None]):
        done = run(tmp_path, "own", {"images": IMAGES, "labels": labels}, size=8)
        np.testing.assert_array_equal(values(done), labels)


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [("label", listed("|"), TAGS), ("label", list(map(str, NUMBERS)), np.array(NUMBERS)[:, None])],
)
def test_label_adds_them_in_two_rounds_and_prepare_keeps_them(folder, header, cells, expected):
    def stored(done):
        return Stored(done.manifest, lambda file: done.folder / file.name)

    earlier = [stored(run(folder.parent, "own", folder, size=8))]
    for index, some in enumerate((cells[:16] + [""] * 8, [""] * 16 + cells[16:])):
        (out := folder.parent / f"round-{index}").mkdir()
        table = write_table(folder.parent / "picks.csv", header, some)
        manifest = add_labels(table, out, earlier=earlier, options=Options(), progress=print)
        earlier.insert(0, stored(Prepared(out, manifest)))
    np.testing.assert_array_equal(values(Prepared(out, manifest)), expected)
    again = run(folder.parent, "own", folder, earlier=earlier)
    np.testing.assert_array_equal(values(again), expected)
