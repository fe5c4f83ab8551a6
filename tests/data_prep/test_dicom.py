"""DICOM against the standard's own formulas."""

import sys
from functools import partial

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, dcmread, examples, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate
from pydicom.uid import CTImageStorage, RLELossless

from data_prep.errors import DataError
from tests.data_prep import layouts
from tests.data_prep.betons import decode, run

STORED = np.random.default_rng(0).integers(0, 4096, (6, 16, 16), np.uint16)
CT = {"RescaleSlope": 0.5, "RescaleIntercept": -1024}


def save(path, values, kind="MONOCHROME2", bits=12, packed=False, **tags):
    image = Dataset()
    image.update({"SOPClassUID": CTImageStorage, **tags})
    image.set_pixel_data(values, kind, bits)
    if packed:
        image.compress(RLELossless)
    image.save_as(layouts.write(path, b""), enforce_file_format=True)
    return path


def windowed(values, centre, width):
    return np.clip((values - (centre - 0.5)) / (width - 1) + 0.5, 0, 1) * 255


def window(**tags):
    item = Dataset()
    item.update(tags)
    return [item]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, lambda x: x / 4095 * 255),
        ({"packed": True}, lambda x: x / 4095 * 255),
        ({"kind": "MONOCHROME1"}, lambda x: 255 - x / 4095 * 255),
        (
            CT | {"WindowCenter": [40, -600], "WindowWidth": [400, 1500]},
            lambda x: windowed(x / 2 - 1024, 40, 400),
        ),
        (
            {"kind": "MONOCHROME1", "WindowCenter": 2000, "WindowWidth": 1000},
            lambda x: 255 - windowed(x, 2000, 1000),
        ),
        (
            {"WindowCenter": 2000, "WindowWidth": 1000, "VOILUTFunction": "SIGMOID"},
            lambda x: 255 / (1 + np.exp(-4 * (x - 2000) / 1000)),
        ),
        (
            {
                "SharedFunctionalGroupsSequence": window(
                    PixelValueTransformationSequence=window(**CT),
                    FrameVOILUTSequence=window(WindowCenter=40, WindowWidth=400),
                )
            },
            lambda x: windowed(x / 2 - 1024, 40, 400),
        ),
    ],
)
def test_rescaling_window_and_inversion(tmp_path, tags, expected):
    pixels = decode(save(tmp_path / "a.dcm", STORED[0], **tags), 16)
    assert np.abs(pixels[..., 0] - expected(STORED[0].astype(float))).max() <= 0.51


@pytest.mark.parametrize("name", ["{}.dcm", "IM000{}", "1.2.840.{}"])
def test_class_folders_with_or_without_extensions(tmp_path, name):
    for i, values in enumerate(STORED):
        save(tmp_path / "ab"[i // 3] / name.format(i), values)
    prepared = run(tmp_path, "own", tmp_path, size=16, test_share=0)
    prepared.assert_holds(train=(np.rint(STORED / 4095 * 255), [0, 0, 0, 1, 1, 1]))


@pytest.mark.parametrize("tags", [{}, {"WindowCenter": 40, "WindowWidth": 400}])
def test_a_range_is_in_rescaled_units_and_is_asked_for_without_a_window(tmp_path, tags):
    save(tmp_path / "a.dcm", STORED[0], **CT, **tags)
    if not tags:
        with pytest.raises(DataError, match="--range -10"):
            run(tmp_path, "own", tmp_path)
    stored = run(tmp_path, "own", tmp_path, size=16, range=(-255, 0)).split("train")[0]
    assert np.abs(stored[0, ..., 0] - np.clip(STORED[0] / 2 - 1024 + 255, 0, 255)).max() <= 0.5


def test_a_scanners_own_colour_file(tmp_path):
    examples.rgb_color.save_as(tmp_path / "a.dcm")
    assert np.array_equal(
        decode(tmp_path / "a.dcm", 240), examples.rgb_color.pixel_array[:, 40:280]
    )


def test_the_extra_is_named_and_never_skipped(tmp_path, monkeypatch):
    save(tmp_path / "a.dcm", STORED[0])
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(DataError, match=r"a\.dcm.*pip install pydicom"):
        run(tmp_path, "own", tmp_path, skip_unreadable=True)


def table(entries, first=0, bits=16, kind="OW"):
    item = Dataset()
    item.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, bits])
    words = np.asarray(entries, "<u2" if bits > 8 else "u1")
    item.add_new("LUTData", kind, words.tobytes() if kind == "OW" else words.tolist())
    return [item]


CURVE = np.linspace(0, 1, 2000) ** 0.5


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (
            {"VOILUTSequence": table(np.rint(CURVE * 65535), 1000)},
            lambda x: 255 * np.clip((x - 1000) / 1999, 0, 1) ** 0.5,
        ),
        (
            {"VOILUTSequence": table(np.rint(CURVE * 255), 1000, 8), "kind": "MONOCHROME1"},
            lambda x: 255 - 255 * np.clip((x - 1000) / 1999, 0, 1) ** 0.5,
        ),
        (
            {"VOILUTSequence": table(np.rint(CURVE * 4095), -500, 12, "US")}
            | {"RescaleSlope": 1, "RescaleIntercept": -1024},
            lambda x: 255 * np.clip((x - 524) / 1999, 0, 1) ** 0.5,
        ),
        (
            {"ModalityLUTSequence": table(np.arange(4096)[::-1])}
            | {"WindowCenter": 2000, "WindowWidth": 1000},
            lambda x: windowed(4095 - x, 2000, 1000),
        ),
        (
            {
                "RescaleSlope": None,
                "RescaleIntercept": -1024,
                "WindowCenter": 0,
                "WindowWidth": 900,
            },
            lambda x: windowed(x - 1024, 0, 900),
        ),
        ({"WindowCenter": None, "WindowWidth": None}, lambda x: x / 4095 * 255),
        ({"WindowCenter": 2000, "WindowWidth": 1}, lambda x: 255 * (x > 1999.5)),
        (
            {"WindowCenter": 2000, "WindowWidth": 900, "VOILUTFunction": "LINEAR_EXACT"},
            lambda x: np.clip((x - 2000) / 900 + 0.5, 0, 1) * 255,
        ),
        ({"PresentationLUTShape": "INVERSE"}, lambda x: 255 - x / 4095 * 255),
        (
            {"PixelPaddingValue": 4095, "PixelPaddingRangeLimit": 3000},
            lambda x: x / 4095 * 255 * (x < 3000),
        ),
    ],
)
def test_tables_empty_tags_and_padding(tmp_path, tags, expected):
    pixels = decode(save(tmp_path / "a.dcm", STORED[0], **tags), 16)
    assert np.abs(pixels[..., 0] - expected(STORED[0].astype(float))).max() <= 0.55


@pytest.mark.parametrize(
    ("syntax", "options", "is_signed", "error"),
    [
        (uid.JPEGLosslessSV1, {"lossless": True, "predictor": 1}, False, 0),
        (uid.JPEGLossless, {"lossless": True, "predictor": 6}, True, 0),
        (uid.JPEGLSLossless, None, True, 0),
        (uid.JPEGExtended12Bit, {"level": 100}, False, 1),
    ],
)
def test_compressed_greys_read_as_plain_ones(tmp_path, syntax, options, is_signed, error):
    values = STORED[0].astype(np.int16) - 2048 if is_signed else STORED[0]
    plain = save(tmp_path / "a.dcm", values, WindowCenter=1000, WindowWidth=4000)
    image, bits = dcmread(plain), values.view(np.uint16) & 4095
    encode = partial(imagecodecs.jpeg8_encode, bitspersample=12, **options or {})
    image.PixelData = encapsulate([bytes((encode if options else imagecodecs.jpegls_encode)(bits))])
    image.file_meta.TransferSyntaxUID = syntax
    image.save_as(tmp_path / "b.dcm")
    assert np.abs(decode(tmp_path / "b.dcm", 16).astype(int) - decode(plain, 16)).max() <= error


@pytest.mark.parametrize(
    ("packed", "plain", "error"),
    [
        ("MR_small_jpeg_ls_lossless", "MR_small", 0),
        ("SC_rgb_jpeg_gdcm", "SC_rgb_rle", 0),
        ("SC_rgb_jls_lossy_line", "SC_rgb_rle", 2),
        ("SC_rgb_jls_lossy_sample", "SC_rgb_rle", 2),
    ],
)
def test_files_that_other_programs_compressed(packed, plain, error):
    a, b = (decode(get_testdata_file(f"{x}.dcm", download=False), 64) for x in (packed, plain))
    assert np.abs(a.astype(int) - b).max() <= error


def test_ct_slices_share_one_window_in_prepare_and_in_predict(tmp_path):
    def slice_at(name, values, centre=None, width=None):
        tags = CT | {"Modality": "CT", "WindowCenter": centre, "WindowWidth": width}
        return save(tmp_path / name, values, **tags)

    for number, values in enumerate(STORED):
        name, own = [("lung", (-600, 1500)), ("none", ()), ("soft", (40, 400))][number // 2]
        slice_at(f"scans/{name}/{number}.dcm", values, *own)
    prepared = run(tmp_path, "own", tmp_path / "scans", size=16, test_share=0)
    stored = prepared.split("train")[0]
    expected = np.clip((STORED / 2 - 1024 + 1350) / (239 + 1350), 0, 1) * 255
    assert np.abs(stored[..., 0] - expected).max() <= 0.51
    bone = slice_at("new.dcm", STORED[0], 400, 1800)
    assert np.array_equal(decode(bone, 16, **prepared.manifest.to_json()["scale"]), stored[0])
