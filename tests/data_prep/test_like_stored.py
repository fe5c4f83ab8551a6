"""New images are read as the stored ones were, or refused with a range that works."""

import re

import numpy as np
import pytest
import tifffile
from sklearn.datasets import load_sample_image

from data_prep.decoding.like_stored import read_like_stored
from data_prep.errors import DataError
from data_prep.options import parse_range
from tests.data_prep import layouts
from tests.data_prep.betons import run
from tradeoff.data.beton import Beton

PHOTO = load_sample_image("china.jpg")
IMAGES = np.stack([PHOTO[150:182, left : left + 48] for left in range(100, 400, 50)])
KINDS = {
    "8-bit": lambda x: x,
    "12-bit": lambda x: np.rint(x / 255 * 4095).astype(np.uint16),
    "16-bit": lambda x: x.astype(np.uint16) * 257,
    "0 to 1": lambda x: (x / 255).astype(np.float32),
    "0 to 255": lambda x: x.astype(np.float32),
}


def save(folder, values):
    for number, image in enumerate(values):
        tifffile.imwrite(layouts.write(folder / f"{number}.tif", b""), image, photometric="rgb")
    return folder


def card_of(manifest):
    fields = manifest.to_json()
    card = {name: fields[name] for name in ("keep_aspect", "bands", "scale")}
    return card | {"stored_size": 16, "stretch": manifest.stretch, "range": fields["value_range"]}


def read(source, card, value_range=None):
    return np.concatenate([batch.pixels for batch in read_like_stored(source, card, value_range)])


@pytest.mark.parametrize("model", KINDS)
def test_each_kind_is_read_rightly_or_refused_with_a_range_that_works(tmp_path, model):
    prepared = run(tmp_path, "own", save(tmp_path / model, KINDS[model](IMAGES)), size=16)
    card, stored = card_of(prepared.manifest), prepared.split("train")[0]
    assert np.array_equal(read(tmp_path / model, card), stored)
    refused = set()
    for name, convert in KINDS.items():
        for source in (save(tmp_path / name, convert(IMAGES)), convert(IMAGES)):
            try:
                pixels = read(source, card)
            except DataError as error:
                refused.add(name)
                pixels = read(source, card, parse_range(re.search(r"--range (\S+)", str(error))[1]))
            assert np.abs(pixels.astype(int) - stored).max() <= 1
    assert ("16-bit" if model == "12-bit" else "12-bit") in refused
    assert not refused & {model, "8-bit"}


@pytest.mark.parametrize(("span", "fits", "misfits"), [([0, 4095], 12, 16), (None, 16, 12)])
def test_a_card_that_records_no_values_is_judged_by_its_range(span, fits, misfits):
    card = {"stored_size": 16, "stretch": False, "keep_aspect": False, "range": span, "bands": None}
    card["scale"] = {"float_white": 1, "alpha_is_band": False}
    expected = read(IMAGES, card).astype(int)
    assert np.abs(read(KINDS[f"{fits}-bit"](IMAGES), card) - expected).max() <= 1
    with pytest.raises(DataError, match=f"--range 0:{2**misfits - 1}"):
        read(KINDS[f"{misfits}-bit"](IMAGES), card)


@pytest.mark.parametrize("flags", [{"keep_aspect": True}, {"range": (-100, 100), "bands": (2,)}])
def test_an_npz_is_read_as_it_was_stored(tmp_path, flags):
    values = IMAGES.astype(np.int16) * 8 - 1000 if "range" in flags else IMAGES
    np.savez(tmp_path / "a.npz", x=values, y=np.arange(6) % 2)
    prepared = run(tmp_path, "own", tmp_path / "a.npz", size=16, test_share=0, **flags)
    (batch,) = read_like_stored(tmp_path / "a.npz", card_of(prepared.manifest))
    assert batch.names == [f"{tmp_path}/{path}" for path in prepared.paths("train")]
    assert np.array_equal(batch.pixels, Beton(prepared.folder / "train.beton").read(np.arange(6)))


def test_a_dark_image_keeps_the_scale_of_its_set_and_a_damaged_one_is_named(tmp_path):
    card = card_of(run(tmp_path, "own", save(tmp_path / "a", IMAGES * 1.0), size=16).manifest)
    save(tmp_path / "b", [np.full((16, 16, 3), 0.9), IMAGES[0] * 1.0])
    layouts.write(tmp_path / "b/2.png", "damaged")
    (batch,) = read_like_stored(tmp_path / "b", card)
    assert (batch.pixels[0] == 1).all()
    assert (len(batch.names), list(batch.unreadable)) == (2, [f"{tmp_path}/b/2.png"])
