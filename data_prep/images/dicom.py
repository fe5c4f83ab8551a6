"""DICOM as a viewer shows it: rescaled, in its window, and with inverted greys put right."""

from typing import IO, Any

import numpy as np
from PIL import Image

from data_prep.errors import MissingPackageError
from data_prep.images.bands import Alpha, to_image, to_pixels
from data_prep.images.geometry import check_pixels
from data_prep.images.values import DICOM, Scale, Seen, to_uint8

FAR = 1 << 30


def read_dicom(file: IO[bytes], scale: Scale, seen: Seen) -> Image.Image:
    """The first frame. The user's range is in rescaled units, and replaces the file's window."""
    try:
        from pydicom import dcmread
        from pydicom.pixels import apply_color_lut, pixel_array
    except ImportError:
        raise MissingPackageError("DICOM", "pydicom") from None
    tags = dcmread(file)
    if "Rows" not in tags:
        raise ValueError("it is a DICOM file without an image")
    check_pixels(tags.Columns, tags.Rows)
    if int(tags.get("NumberOfFrames") or 1) > 1:
        seen.remarks["have several frames, of which the first was read"] += 1
    values = pixel_array(tags, index=0)
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, tags)[..., :3]
    if values.ndim == 2:
        values = _greys(values, tags, scale, seen)[..., None]
    else:
        values = to_pixels(values, scale, seen, Alpha.NO)
    return to_image(255 - values if tags.PhotometricInterpretation == "MONOCHROME1" else values)


def _greys(stored: np.ndarray, tags: Any, scale: Scale, seen: Seen) -> np.ndarray:
    from pydicom.pixels import apply_modality_lut, apply_voi_lut

    # An enhanced file keeps its rescaling and its window among its frames' tags.
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            for found in (x for first in tags.get(groups, [])[:1] for x in first.get(name, [])[:1]):
                tags.update(found)
    values = apply_modality_lut(stored, tags)
    if values.dtype.kind == "f" and (values == np.rint(values)).all():
        values = values.astype(np.int64)
    is_free = scale.range_is_found or not scale.range
    if is_free and (tags.get("WindowWidth") or tags.get("VOILUTSequence")):
        ends = apply_voi_lut(np.array([-FAR, FAR]), tags).astype(float)
        shown = to_uint8(apply_voi_lut(values, tags), ends.max(), ends.min())
    elif is_free and stored.dtype.kind == "u" and tags.BitsStored < 16 and (values == stored).all():
        shown = to_uint8(stored, 2**tags.BitsStored - 1)
    else:
        return to_pixels(values[..., None], scale, seen, Alpha.NO)[..., 0]
    seen.see(DICOM, 0, 255)
    return shown
