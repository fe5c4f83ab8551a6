"""DICOM against the standard's own formulas."""

import sys

import numpy as np
import pytest
from pydicom import Dataset, examples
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
