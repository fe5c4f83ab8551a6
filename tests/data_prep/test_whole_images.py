"""Nothing of a new set's images is cut off, and a set that was cropped stays so."""

import numpy as np
import pytest
from PIL import Image

from data_prep.beton import BetonFile
from data_prep.images.like_stored import images_like_stored
from data_prep.manifest import Manifest
from data_prep.splits.stored import Stored
from tests.data_prep.betons import run


def marked(height, width):
    """Grey images whose left end is red, and whose right end is blue."""
    images = np.full((3, height, width, 3), 100, np.uint8) + np.uint8([0, 9, 18]).reshape(
        3, 1, 1, 1
    )
    images[:, :, : width // 8], images[:, :, -width // 8 :] = (255, 0, 0), (0, 0, 255)
    return images


def seen(prepared):
    beton = BetonFile(prepared.folder / "train.beton")
    return np.stack([beton.square(row) for row in range(len(beton))])


@pytest.mark.parametrize("keep_aspect", [False, True])
@pytest.mark.parametrize("width", [64, 320])
def test_both_ends_are_kept_and_an_export_reads_the_same(tmp_path, width, keep_aspect):
    images = marked(32, width)
    whole = run(tmp_path, "own", {"images": images}, size=32, keep_aspect=keep_aspect)
    expected = [Image.fromarray(x).resize((32, 32), Image.Resampling.BILINEAR) for x in images]
    assert np.abs(seen(whole) - np.stack(expected).astype(int)).mean() <= 4 * keep_aspect
    card = {"stored_size": 32, "stretch": whole.manifest.stretch, "keep_aspect": keep_aspect}
    assert np.array_equal(images_like_stored(images, card, None), seen(whole))
    cut = run(tmp_path, "own", {"images": images}, size=32, keep_aspect=keep_aspect, crop=True)
    assert seen(cut).max() < 150 and cut.manifest.digest != whole.manifest.digest


@pytest.mark.parametrize("keep_aspect", [False, True])
def test_square_images_are_the_same_either_way(tmp_path, keep_aspect):
    source = {"images": marked(48, 48)}
    whole, cut = (
        run(tmp_path, "own", source, size=32, keep_aspect=keep_aspect, crop=crop).manifest
        for crop in (None, True)
    )
    assert whole.version == cut.version


def test_a_set_of_an_earlier_release_keeps_its_crop_until_told(tmp_path):
    source = {"images": marked(32, 64)}
    cut = run(tmp_path, "own", source, crop=True)
    released = {key: value for key, value in cut.manifest.to_json().items() if key != "stretch"}
    earlier = [Stored(Manifest.from_json(released), lambda file: cut.folder / file.name)]
    again = run(tmp_path, "own", source, earlier=earlier)
    assert again.manifest.version == cut.manifest.version and "--no-crop" in again.summary
    assert seen(run(tmp_path, "own", source, earlier=earlier, crop=False)).max() == 255
