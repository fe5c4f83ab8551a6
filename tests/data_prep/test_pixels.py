import numpy as np
import pytest
from PIL import Image
from torchvision.transforms.functional import center_crop, resize

from data_prep.errors import DataError
from tests.data_prep.betons import decode, run
from tests.data_prep.layouts import samples, save, write


def palette(transparent):
    image = Image.new("P", (9, 9), 1)
    image.putpalette([0, 0, 0, 200, 100, 50])
    image.info.update({"transparency": 1} if transparent else {})
    return image


@pytest.mark.parametrize(
    ("file", "image", "colour"),
    [
        ("grey.png", Image.new("L", (9, 9), 70), (70, 70, 70)),
        ("bits.bmp", Image.new("1", (9, 9), 1), (255, 255, 255)),
        ("palette.gif", palette(False), (200, 100, 50)),
        ("clear.png", palette(True), (255, 255, 255)),
        ("alpha.png", Image.new("RGBA", (9, 9), (255, 0, 0, 128)), (255, 127, 127)),
        ("grey-alpha.png", Image.new("LA", (9, 9), (0, 51)), (204, 204, 204)),
        ("deep.png", np.full((9, 9), 100 * 257, np.uint16), (100, 100, 100)),
        ("deep.pgm", np.full((9, 9), 100 * 257, np.uint16), (100, 100, 100)),
        ("deep.tif", np.full((9, 9), 100 * 257, ">u2"), (100, 100, 100)),
        ("float.tif", np.full((9, 9), 0.2, np.float32), (51, 51, 51)),
        ("print.jpg", Image.new("CMYK", (900, 600), (255, 0, 255, 0)), (0, 255, 0)),
    ],
)
def test_every_mode_keeps_its_colour(tmp_path, file, image, colour):
    pixels = decode(save(tmp_path / file, image), 8)
    assert (pixels.shape, pixels.dtype) == ((8, 8, 3), np.uint8)
    assert np.abs(pixels - np.array(colour)).max() <= 1


@pytest.mark.parametrize(("orientation", "quarter_turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_turns_the_image_upright(tmp_path, orientation, quarter_turns):
    upright = samples(1, 1)[0][0]
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / "a.png", np.rot90(upright, quarter_turns), exif=exif)
    assert np.array_equal(decode(path, 32), upright)


@pytest.mark.parametrize("shape", [(40, 100, 3), (100, 40, 3)])
def test_an_oblong_is_cut_to_its_central_square(tmp_path, shape):
    path = save(tmp_path / "a.png", samples(1, 1, shape)[0][0])
    expected = resize(center_crop(Image.open(path), [40, 40]), [32, 32])
    assert np.array_equal(decode(path, 32), expected)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    path = write(tmp_path / "a.ppm", b"P6 12000 12000 255 ")
    with pytest.raises(DataError, match="megapixels"):
        run(tmp_path, "own", path)
