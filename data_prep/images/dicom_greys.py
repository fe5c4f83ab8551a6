"""From a DICOM file's stored values to the greys that a viewer shows (DICOM PS3.3, C.11).

The modality step gives values in the scanner's units, the VOI step picks the values of interest by
a window or a table, and the presentation step may invert them.
"""

from typing import Any

import numpy as np

from data_prep.images.bands import Alpha, to_pixels
from data_prep.images.values import DICOM, Scale, Seen, Window, to_uint8, window_ends


def shown_greys(stored: np.ndarray, tags: Any, scale: Scale, seen: Seen) -> np.ndarray:
    """uint8 [H, W]. The user's range is in the scanner's units, and replaces the VOI step."""
    # An enhanced file keeps its rescaling and its window among its frames' tags.
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            for found in (x for first in tags.get(groups, [])[:1] for x in first.get(name, [])[:1]):
                tags.update(found)
    is_padding = _is_padding(stored, tags)
    if not is_padding.all():  # Padding must not count among the set's values.
        stored = np.where(is_padding, stored[~is_padding].min(), stored)
    values = _in_units(stored, tags)
    is_free = scale.range_is_found or not scale.range
    if is_free and (shown := _of_interest(stored, values, tags, scale, seen)) is not None:
        seen.see(DICOM, 0, 255)
    else:
        shown = to_pixels(values[..., None], scale, seen, Alpha.NO)[..., 0]
    is_inverse = tags.get("PresentationLUTShape") == "INVERSE"
    if is_inverse or tags.PhotometricInterpretation == "MONOCHROME1":
        shown = 255 - shown
    return np.where(is_padding, np.uint8(0), shown)


def _is_padding(stored: np.ndarray, tags: Any) -> np.ndarray:
    ends = [tags.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not (given := [end for end in ends if isinstance(end, int)]):
        return np.zeros(stored.shape, bool)
    return (stored >= min(given)) & (stored <= max(given))


def _in_units(stored: np.ndarray, tags: Any) -> np.ndarray:
    """The modality step: a table, or slope * stored + intercept. An empty tag changes nothing."""
    if tags.get("ModalityLUTSequence"):
        return _look_up(stored, tags.ModalityLUTSequence[0], tags)[0]
    slope, intercept = _first(tags, "RescaleSlope"), _first(tags, "RescaleIntercept")
    if slope is None and intercept is None:
        return stored
    values = stored * np.float64(slope or 1) + (intercept or 0)
    return values.astype(np.int64) if (values == np.rint(values)).all() else values


def _of_interest(
    stored: np.ndarray, values: np.ndarray, tags: Any, scale: Scale, seen: Seen
) -> np.ndarray | None:
    """The VOI step, as uint8. None where the file does not say what is black and white."""
    window = _window(tags)
    if _is_in_hounsfield_units(tags):  # A tissue has one value, so it must get one grey.
        seen.ct_windows.update([window] if window else [])
        if scale.ct_window:
            return _windowed(values, scale.ct_window)
    if tags.get("VOILUTSequence"):
        return to_uint8(*_look_up(values, tags.VOILUTSequence[0], tags))
    if window:
        return _windowed(values, window)
    if stored.dtype.kind == "u" and tags.BitsStored < 16 and (values == stored).all():
        return to_uint8(stored, 2**tags.BitsStored - 1)
    return None


def _is_in_hounsfield_units(tags: Any) -> bool:
    if units := tags.get("RescaleType"):
        return units == "HU" or (units == "US" and tags.get("Modality") == "CT")  # Unspecified.
    return tags.get("Modality") == "CT"


def _window(tags: Any) -> Window | None:
    """The file's first. Scanners that have none often write an empty one, or a width of 0."""
    centre, width = _first(tags, "WindowCenter"), _first(tags, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    return centre, width, str(tags.get("VOILUTFunction") or "LINEAR").upper()


def _windowed(values: np.ndarray, window: Window) -> np.ndarray:
    centre, width, function = window
    if function == "SIGMOID":  # 1 / (1 + exp(-4 (x - centre) / width)), which cannot overflow so
        return to_uint8(np.tanh(2 * (values - centre) / width), 1, -1)
    black, white = window_ends(window)
    return to_uint8(values, white, black) if white > black else to_uint8(values > black, 1)


def _look_up(values: np.ndarray, table: Any, tags: Any) -> tuple[np.ndarray, int]:
    """Each value's entry in a table, and the largest entry that the table's depth allows."""
    count, first, bits = table.LUTDescriptor
    count, data = count % 2**16 or 2**16, table.LUTData
    can_be_negative = tags.PixelRepresentation or (_first(tags, "RescaleIntercept") or 0) < 0
    if first >= 2**15 and can_be_negative:  # The file may not say that this number has a sign.
        first -= 2**16
    if isinstance(data, bytes):
        word = "<u2" if tags.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        data = np.frombuffer(data, word)
    entries = np.atleast_1d(np.asarray(data)).astype("<u2")
    if len(entries) < count:  # Entries of 8 bits lie two to a word.
        entries = entries.view(np.uint8)
    rows = np.rint(values.astype(float) - first).clip(0, count - 1).astype(int)
    return entries[rows], 2**bits - 1


def _first(tags: Any, name: str) -> float | None:
    """A tag's first number, or None if it is absent or empty."""
    [value, *_] = np.ravel(np.array(tags.get(name), object)).tolist() or [None]
    return None if value is None or not str(value).strip() else float(value)
