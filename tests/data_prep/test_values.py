"""Deep, planar and many-band images, and the newer formats."""

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from data_prep.errors import DataError
from data_prep.options import Options, parse_bands, parse_range, parse_share
from tests.data_prep import layouts
from tests.data_prep.betons import decode, run
from tests.data_prep.test_like_stored import card_of, read

IMAGES = layouts.samples(3, 1, (16, 16, 3))[0]
IMAGES[2] //= 8  # A dark image must stay darker than the others.
UNLABELED = [-1] * 3


def prepared_from(tmp_path, save, suffix=".tif", **flags):
    for number, image in enumerate(IMAGES):
        save(layouts.write(tmp_path / f"{number}{suffix}", b""), image)
    return run(tmp_path, "own", tmp_path, size=16, **flags)


def tiff(values, **tags):
    return lambda path, image: tifffile.imwrite(path, values(image), **tags)


def bands(image):
    """Red, green and blue are the bands 4, 3 and 2 of 6."""
    return np.dstack([255 - image[..., 0], image[..., ::-1], image[..., :2] // 2])


def planes(values):
    return lambda image: values(image).transpose(2, 0, 1)


def deep(image):
    return image.astype(np.uint16) * 257


@pytest.mark.parametrize(
    "save",
    [
        tiff(planes(deep), photometric="rgb", planarconfig="separate", byteorder=">"),
        tiff(deep, photometric="minisblack", planarconfig="contig", tile=(16, 16), bigtiff=True),
        tiff(lambda x: x.astype(np.float32), photometric="rgb", compression="zlib", predictor=True),
        tiff(lambda x: x / 255, photometric="rgb"),
        tiff(lambda x: np.dstack([x, x[..., 0] // 2 + 1]), photometric="rgb", extrasamples=[2]),
        tiff(lambda x: np.dstack([x, x[..., 0]]), photometric="rgb", extrasamples=[0]),
        tiff(lambda x: deep(np.rot90(x)), photometric="rgb", extratags=[(274, "H", 1, 6)]),
    ],
)
def test_colour_tiffs_need_no_flag(tmp_path, save):
    prepared_from(tmp_path, save).assert_holds(train=(IMAGES, UNLABELED))


@pytest.mark.parametrize(
    "save",
    [
        tiff(bands, photometric="minisblack", planarconfig="contig"),
        tiff(planes(lambda x: deep(bands(x))), photometric="minisblack", planarconfig="separate"),
        tiff(bands),
        tiff(planes(bands), imagej=True),
    ],
)
def test_many_bands_must_be_chosen(tmp_path, save):
    with pytest.raises(DataError, match=r"6 bands.*--bands"):
        prepared_from(tmp_path, save, skip_unreadable=True)
    with pytest.raises(DataError, match="band 7"):
        prepared_from(tmp_path, save, bands=(7, 1, 1))
    prepared_from(tmp_path, save, bands=(4, 3, 2)).assert_holds(train=(IMAGES, UNLABELED))
    prepared_from(tmp_path, save, bands=(4,)).assert_holds(train=(IMAGES[..., 0], UNLABELED))


@pytest.mark.parametrize(
    "tags",
    [
        {"compression": "webp", "compressionargs": {"lossless": True}},
        {"compression": "jpegxl", "compressionargs": {"lossless": True}},
        {"compression": "jpeg2000", "compressionargs": {"reversible": True}},
        {"compression": "lerc"},
        {"bigtiff": True, "byteorder": ">"},
    ],
)
def test_tiffs_that_pillow_cannot_read(tmp_path, tags):
    save = tiff(lambda x: x, photometric="rgb", **tags)
    prepared_from(tmp_path, save).assert_holds(train=(IMAGES, UNLABELED))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *((mode, "tiff_lzw") for mode in ("1", "L", "LA", "P", "RGB", "CMYK", "LAB")),
        *((mode, "jpeg") for mode in ("L", "RGB", "YCbCr", "CMYK")),
        *(("1", name) for name in ("group3", "group4", "packbits")),
    ],
)
def test_everyday_tiffs_give_what_pillow_gives(tmp_path, mode, compression):
    image = Image.fromarray(IMAGES[0]).convert(mode)
    path = layouts.save(tmp_path / "a.tif", image, compression=compression)
    assert np.array_equal(decode(path, 16), Image.open(path).convert("RGB"))


@pytest.mark.parametrize(
    ("count", "flags"), [(3, {}), (3, {"bands": (1, 2, 3)}), (5, {"bands": (1, 2, 3)})]
)
def test_a_hyperstack_gives_the_channels_of_its_first_depth(tmp_path, count, flags):
    def stack(image):
        channels = np.resize(planes(deep)(image), (count, 16, 16))
        return np.stack([channels // (1 + depth) for depth in range(4)])

    save = tiff(stack, imagej=True, metadata={"axes": "ZCYX"})
    prepared = prepared_from(tmp_path, save, **flags)
    prepared.assert_holds(train=(IMAGES, UNLABELED))
    assert "first depth" in prepared.notes


def test_one_bright_image_in_a_dark_set_is_said_with_a_range_that_mends_it(tmp_path):
    tifffile.imwrite(tmp_path / "hot.tif", np.full((16, 16), 65535, np.uint16))
    save = tiff(lambda x: np.rint(x[..., 0] / 255 * 4095).astype(np.uint16))
    assert "--range 0:4095" in prepared_from(tmp_path, save).notes
    stored = prepared_from(tmp_path, save, range=(0, 4095)).split("train")[0]
    assert np.array_equal(stored[:3, ..., 0], IMAGES[..., 0])


def test_one_hot_pixel_does_not_darken_a_set_or_widen_what_predict_accepts(tmp_path):
    values = np.random.default_rng(0).integers(0, 4096, (20, 16, 16)).astype(np.uint16)
    values[3, 0, 0] = 65535
    prepared = run(tmp_path, "own", {"images": values}, size=16)
    assert (
        np.abs(prepared.split("train")[0][..., 0] - (values / 4095).clip(0, 1) * 255).max() < 0.51
    )
    assert "--range 0:65535" in prepared.notes
    with pytest.raises(DataError, match="--range 0:65535"):
        read(values * 16, card_of(prepared.manifest))


def test_a_cut_out_tiff_is_still_laid_on_white(tmp_path):
    alpha = np.repeat([0, 255], 128).reshape(16, 16, 1).astype(np.uint8)
    prepared = prepared_from(tmp_path, lambda path, x: layouts.save(path, np.dstack([x, alpha])))
    prepared.assert_holds(train=(np.where(alpha, IMAGES, 255), UNLABELED))
    assert "--bands" not in prepared.notes


@pytest.mark.parametrize(
    ("suffix", "grey"), [(".tif", True), (".png", True), (".png", False), (".ppm", False)]
)
@pytest.mark.parametrize("bits", [10, 12])
def test_few_bits_in_a_deep_file(tmp_path, suffix, grey, bits):
    def save(path, image):
        values = image[..., 0] if grey else image[..., ::-1]
        cv2.imwrite(path, np.rint(values / 255 * (2**bits - 1)).astype(np.uint16))

    prepared = prepared_from(tmp_path, save, suffix)
    prepared.assert_holds(train=(IMAGES[..., 0] if grey else IMAGES, UNLABELED))
    assert "--range" not in prepared.notes
    assert prepared.manifest.value_range == (0, 2**bits - 1)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_an_unclear_range_is_asked_for_and_then_clips(tmp_path, dtype):
    save = tiff(lambda x: x[..., 0].astype(dtype) * 4 - 1000)
    with pytest.raises(DataError, match=r"from -1000 to 16.*--range"):
        prepared_from(tmp_path, save)
    expected = np.clip(2 * IMAGES[..., 0].astype(int) - 100, 0, 255)
    prepared_from(tmp_path, save, range=(-800, -290)).assert_holds(train=(expected, UNLABELED))


def test_no_data_is_black_only_with_a_range(tmp_path):
    save = tiff(lambda x: np.where(x[..., 0] < 9, np.nan, x[..., 0]))
    with pytest.raises(DataError, match=r"not finite.*--range"):
        prepared_from(tmp_path, save)
    expected = np.where(IMAGES[..., 0] < 9, 0, IMAGES[..., 0])
    prepared_from(tmp_path, save, range=(0, 255)).assert_holds(train=(expected, UNLABELED))


def test_arrays_take_the_same_flags(tmp_path):
    np.savez(tmp_path / "a.npz", x=[planes(bands)(x).astype(np.uint16) * 16 for x in IMAGES])
    with pytest.raises(DataError, match="--bands"):
        run(tmp_path, "own", tmp_path)
    assert "4095 white" in run(tmp_path, "own", tmp_path, bands=(4, 3, 2)).summary
    prepared = run(tmp_path, "own", tmp_path, size=16, bands=(4, 3, 2), range=(0, 4080))
    prepared.assert_holds(train=(IMAGES, UNLABELED))


@pytest.mark.parametrize("suffix", [".avif", ".HEIC"])
def test_avif_and_heic(tmp_path, suffix):
    image = Image.new("RGB", (64, 64), (200, 100, 50))
    path = tmp_path / f"a{suffix}"
    (image if suffix == ".avif" else pillow_heif.from_pillow(image)).save(path, quality=95)
    assert np.abs(decode(path, 8) - np.array([200, 100, 50])).max() <= 4


def test_flags_as_people_type_them():
    assert parse_share("25%") == parse_share("0.25") == 0.25
    assert (parse_range("-1e3:400"), parse_bands("4, 3,2")) == ((-1000, 400), (4, 3, 2))


@pytest.mark.parametrize(
    ("wrong", "flag"),
    [
        (lambda: parse_range("0-4095"), "--range"),
        (lambda: parse_bands("R,G,B"), "--bands"),
        (lambda: parse_share("0,2"), "--test-share"),
        (lambda: Options(range=(9, float("nan"))), "--range"),
        (lambda: Options(bands=(0, 1, 2)), "numbered from 1"),
        (lambda: Options(test_share=20), "--test-share"),
        (lambda: Options(unlabeled=True, test_share=0.1), "--test-share"),
    ],
)
def test_wrong_flags_are_refused(wrong, flag):
    with pytest.raises(DataError, match=flag):
        wrong()
