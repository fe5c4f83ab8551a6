import shutil

import pytest

from data_prep.errors import DataError
from tests.data_prep import layouts
from tests.data_prep.betons import run

IMAGES, _ = layouts.samples(4, 2)
ROWS = list(enumerate(["cat", "dog", "dog", "cat"]))


def table(header, row):
    splits = ["train", "train", "test", "test"]
    return header + "".join(row.format(i=i, label=label, split=splits[i]) for i, label in ROWS)


@pytest.fixture
def folder(tmp_path):
    for i, image in enumerate(IMAGES):
        layouts.save(tmp_path / f"raw/images/{i}.png", image)
    return tmp_path / "raw"


def class_of_each_image(prepared):
    found = {}
    for split in ("train", "test"):
        pairs = zip(prepared.split(split)[0], prepared.class_of_each(split), strict=True)
        found |= {image.tobytes(): name for image, name in pairs}
    return [found[image.tobytes()] for image in IMAGES]


@pytest.mark.parametrize(
    "text",
    [
        table("path,label\n", "images/{i}.png,{label}\n"),
        table("", "images/{i}.png,{label}\n"),
        table("\ufeffsep=;\r\nClass;File\r\n", "{label};images\\{i}.png\r\n"),
        table("My pets,,\n,,\nfile,species,\n", '"./images/{i}.png", {label} ,\n,,\n'),
        table(",file,species\n", "{i},{i}.png,{label}\n"),
        table("file,label,split\n", "{i}.png,{label},{split}\n") + "Total,4,\n",
        "id,cat,dog\n0,1.0E+00,\n1,0,TRUE\n2,0.000,1\n3,1,0\n",
        "file,label\n0.png,cat\n1.png,dog\n2.png,\uff44og\n3.png,cat\n",
        table("file\twidth\tLabel\n", "{i}.png\t3,5\t{label}\n"),
    ],
)
@pytest.mark.parametrize("source", ["labels.csv", "."])
def test_tables_as_people_save_them(tmp_path, folder, text, source):
    layouts.write(folder / "labels.csv", text)
    prepared = run(tmp_path, "own", folder / source)
    assert class_of_each_image(prepared) == ["cat", "dog", "dog", "cat"]


def test_a_split_column_in_an_archive(tmp_path, folder):
    layouts.write(folder / "a.csv", table("path,split,label\n", "images/{i}.png,{split},{label}\n"))
    shutil.make_archive(tmp_path / "pets", "zip", folder)
    prepared = run(tmp_path, "own", tmp_path / "pets.zip")
    prepared.assert_holds(train=(IMAGES[:2], [0, 1]), test=(IMAGES[2:], [1, 0]))


def test_a_table_for_each_split_with_numbers_in_order(tmp_path, folder):
    layouts.write(folder / "train.csv", "0.png,10\n1.png,2.0\n")
    layouts.write(folder / "val.csv", "2.png,2\n3.png,10\n")
    prepared = run(tmp_path, "own", folder)
    assert prepared.manifest.classes == ("2", "10")
    prepared.assert_holds(train=(IMAGES[:2], [1, 0]), test=(IMAGES[2:], [0, 1]))


def test_paths_alone_are_unlabeled(tmp_path, folder):
    source = layouts.write(folder / "a.csv", "path\nimages/3.png\nimages/1.png\n")
    run(tmp_path, "own", source).assert_holds(train=(IMAGES[[3, 1]], [-1, -1]))


def test_a_table_of_other_facts_does_not_relabel_class_folders(tmp_path):
    data = layouts.class_folders(tmp_path, ["a", "b"])
    layouts.write(tmp_path / "credits.csv", "file,photographer\ntrain/a/000.png,Ann\n")
    run(tmp_path, "own", tmp_path).assert_holds(**data)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label,split\n0.png,cat,train\n1.png,dog,\n", "line 3 has no split"),
        ("file,label,split\n0.png,cat,train\n,1,\n", "line 3: `` is not an image"),
        ("0.png,cat\n1,dog\n", "line 2: `1` is not an image"),
        ("0.png,cat\n0.png,dog\n", "line 2: 0.png is also in .*line 1"),
        ("0.png,cat\n1.png,Cat\n", "Spell each class one way"),
        ("0.png,cat\n1.png,cat.\n", "Spell each class one way"),
        ("0.png,cat\n9.png,dog\n", r"9\.png.*--skip-unreadable"),
        ("file,colour,kind\n0.png,red,cat\n", "the header `label`"),
        ("file,label\n0.png,cat, tabby\n", "more cells than headers"),
        ("file,label,split\n0.png,cat,extra\n", "the split is `extra`"),
        ("id,label\nx,cat\n", "No cell"),
        ("0.png,café\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, folder, text, message):
    with pytest.raises(DataError, match=message):
        run(tmp_path, "own", layouts.write(folder / "labels.csv", text))


@pytest.mark.parametrize("first", ["cat", "<b>cat</b>"])
def test_a_label_that_one_image_has_is_named(tmp_path, first):
    labels = [first, *["cat", "dog", "emu"] * 3]
    for i, image in enumerate(layouts.samples(len(labels), 2)[0]):
        layouts.save(tmp_path / f"raw/{i}.png", image)
    text = "".join(f"{i}.png,{label}\n" for i, label in enumerate(labels))
    notes = run(tmp_path, "own", layouts.write(tmp_path / "raw/labels.csv", text)).manifest.notes
    named = [note for note in notes if "line 1: no other image there has the label" in note]
    assert [repr(first) in note for note in named] == [True] * (first != "cat")
