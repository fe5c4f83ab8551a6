"""Masks, and what --exclude names, are left out and named."""

import numpy as np
import pytest

from data_prep.errors import DataError
from tests.data_prep import own_layouts as own
from tests.data_prep.betons import run
from tests.data_prep.layouts import save

SET = own.pictures()


@pytest.mark.parametrize(
    "path",
    [
        "{split}/{label}/{id}_mask.png",
        "{split}/{label}/{id}_mask_1.png",
        "{split}/{label}/{id}.seg.tif",
        "{split}/{label}/mask-{id}.png",
        "{split}/{label}/masks/{id}.png",
        "{split}/masks/{id}.png",
        "ground_truth/{label}/{id}_mask.png",
    ],
)
def test_masks_are_left_out_and_named(tmp_path, path):
    own.files(root := tmp_path / "scans_with_GT", SET, "{split}/{label}/scan ({id}).png")
    for n, p in enumerate(SET):
        save(
            root / path.replace("{id}", "scan ({id})").format(**vars(p)),
            np.tri(8, k=n % 5, dtype=np.uint8) * 255,
        )
    prepared = run(tmp_path, "own", tmp_path, size=8)
    assert prepared.contents() == own.contents(SET)
    assert "(15 images): masks" in prepared.notes


@pytest.mark.parametrize(
    ("image", "mask"), [("{}_img", "{}_mask"), ("image_{}", "mask_{}"), ("{}", "{}Mask")]
)
def test_a_mask_and_its_image_may_share_only_a_number(tmp_path, image, mask):
    for n, p in enumerate(SET):
        folder = tmp_path / p.split / p.label
        save(folder / f"{image.format(n)}.png", p.pixels)
        save(folder / f"{mask.format(n)}.png", np.tri(8, k=n % 5, dtype=np.uint8) * 255)
    assert run(tmp_path, "own", tmp_path, size=8).contents() == own.contents(SET)


def test_photographs_of_masks_are_a_class(tmp_path):
    some = own.pictures(("bare", "mask"), train=8)
    for p in some:
        number = [x for x in some if x.label == p.label].index(p)
        save(tmp_path / p.label / f"{number}.png", p.pixels)
    assert run(tmp_path, "own", tmp_path, size=8, test_share=0).contents() == own.contents(some)


@pytest.mark.parametrize("layout", [own.class_folders, own.one_table, own.bare_ids])
@pytest.mark.parametrize("thumbnails", ["thumbs", "./thumbs/", "thumbs/*.png", "{}/thumbs/*"])
def test_exclude_leaves_out_files_and_folders_that_a_table_may_list(tmp_path, layout, thumbnails):
    layout(tmp_path, SET)
    own.files(tmp_path, own.pictures(seed=1), "thumbs/{id}.png")
    globs = thumbnails.format(tmp_path), "im00[01].png"
    prepared = run(tmp_path, "own", tmp_path, size=8, exclude=globs)
    assert prepared.contents() == own.contents(SET[2:])
    assert "(17 images): named by --exclude" in prepared.notes


def test_exclude_chooses_among_arrays_and_must_match(tmp_path):
    images = np.stack([p.pixels for p in SET])
    np.savez(tmp_path / "a.npz", left=images, right=~images)
    prepared = run(tmp_path, "own", tmp_path, size=8, exclude=("right",))
    prepared.assert_holds(train=(images, [-1] * 15))
    with pytest.raises(DataError, match="`rihgt` matches nothing"):
        run(tmp_path, "own", tmp_path, exclude=("left", "rihgt"))
