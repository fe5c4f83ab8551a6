"""From any container's bands and numbers to 8-bit colour, by one rule for the whole set."""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from statistics import median_high
from typing import Any

import numpy as np

from data_prep.errors import DataError

DARKEST_WHITE = 64
"""Values that peak between 1 and this are more likely on another scale than a dark 0 to 255."""
WHITES = (1, 255, 1023, 4095, 16383, 65535)
"""Of the depths that cameras, scanners and programs put into wider integers."""
FEW_BRIGHT, VERY_DARK = 0.1, 16
"""A share of the images, and a factor by which white may lie above an image's own."""
BYTE, INTEGER, FLOAT, DICOM = "8-bit", "integer", "floating-point", "DICOM"
Window = tuple[float, float, str]
"""A DICOM window's centre, width and function."""
ODD_WINDOWS = 0.05
"""The share of CT slices, at each end, whose windows may reach beyond the set's."""


@dataclass(frozen=True)
class Scale:
    """How every image of a set is brought to 8 bits."""

    range: tuple[float, float] | None = None
    bands: tuple[int, ...] | None = None
    float_white: int = 1
    alpha_is_band: bool = False
    """Whether a fourth band holds a measurement, such as infrared, and no transparency."""
    range_is_found: bool = False
    """Whether the range is the integers' depth, and not the user's choice."""
    spans: dict[str, Any] = field(default_factory=dict, compare=False)
    """The lowest and the highest value that the set had, by kind of number."""
    ct_window: Window | None = None
    """The one window of all CT slices, which replaces their own."""

    def to_json(self) -> dict[str, Any]:
        """A field that was added later is left out while unset, so that versions keep their ids."""
        return {k: v for k, v in asdict(self).items() if v is not None or k != "ct_window"}

    def span(self, kind: str) -> tuple[float, float]:
        """Black and white. A range that is not one of bytes is meant for the deeper images."""
        black, white = self.range or (0, self.float_white if kind == FLOAT else 65535)
        return (
            (0, 255) if kind == BYTE and not (black >= 0 and 1 < white <= 255) else (black, white)
        )


@dataclass
class Seen:
    """What the images read so far held."""

    spans: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and the highest value, by kind of number."""
    depths: Counter[int] = field(default_factory=Counter)
    """Integer images of over 8 bits, by the white that their brightest value needs."""
    alphas: Counter[bool] = field(default_factory=Counter)
    """Images whose last band may be alpha, by whether it looks like a measurement."""
    sides: Counter[int] = field(default_factory=Counter)
    """Images, by their shorter side."""
    remarks: Counter[str] = field(default_factory=Counter)
    """Images, by what the user should know of them."""
    ct_windows: Counter[Window] = field(default_factory=Counter)
    """CT slices, by their own window."""

    def see(self, kind: str, low: float, high: float) -> None:
        before = self.spans.get(kind, (low, high))
        self.spans[kind] = min(before[0], low), max(before[1], high)

    def add(self, other: "Seen") -> None:
        for kind, span in other.spans.items():
            self.see(kind, *span)
        self.depths += other.depths
        self.alphas += other.alphas
        self.sides += other.sides
        self.remarks += other.remarks
        self.ct_windows += other.ct_windows


def check_range(span: tuple[float, float] | None) -> None:
    if span and not -np.inf < span[0] < span[1] < np.inf:
        raise DataError("--range needs a low value and then a higher one, as in 0:4095.")


def white_for(peak: float) -> int:
    return next((white for white in WHITES if peak <= white), WHITES[-1])


def window_ends(window: Window) -> tuple[float, float]:
    """The values that a window shows as black and as white (DICOM PS3.3, C.11.2.1.2)."""
    centre, width, function = window
    return centre - width / 2, centre + width / 2 - (function == "LINEAR")


def _common_window(windows: Counter[Window]) -> Window:
    """The narrowest window that holds those of nearly all slices."""
    if len(windows) == 1:
        return next(iter(windows))
    blacks, whites = np.sort([window_ends(window) for window in windows.elements()], axis=0).T
    odd = int(ODD_WINDOWS * len(blacks))
    black, white = float(blacks[odd]), float(whites[-1 - odd])
    return (black + white + 1) / 2, white - black + 1, "LINEAR"


def to_uint8(values: np.ndarray, white: float, black: float = 0) -> np.ndarray:
    """Values outside the range are clipped, and NaN is black."""
    scaled = (values.astype(np.float32) - np.float32(black)) * np.float32(255 / (white - black))
    return np.rint(np.fmin(np.fmax(scaled, 0), 255)).astype(np.uint8)


def to_bytes(values: np.ndarray, scale: Scale, seen: Seen) -> np.ndarray:
    """An image [H, W, 1 or 3] or an array of them, of any kind of number, as uint8."""
    values = values * np.uint8(255) if values.dtype == bool else values
    kind = BYTE if values.dtype == np.uint8 else FLOAT if values.dtype.kind == "f" else INTEGER
    if kind == BYTE:
        seen.see(BYTE, 0, 255)
    elif kind == FLOAT:
        finite = values[np.isfinite(values)]
        if finite.size < values.size and not scale.range:
            raise ValueError("it has values that are not finite; with --range, NaN becomes black")
        if finite.size:
            seen.see(FLOAT, float(finite.min()), float(finite.max()))
    else:
        peaks = values.max(axis=(-3, -2, -1)).reshape(-1).tolist()
        seen.see(INTEGER, int(values.min()), max(peaks))
        seen.depths.update(map(white_for, peaks))
    if kind == INTEGER and not scale.range and values.shape[2:] == (3,):
        return (values >> 8).astype(np.uint8)  # As Pillow does, so that all files agree.
    black, white = scale.span(kind)
    return values if (kind, black, white) == (BYTE, 0, 255) else to_uint8(values, white, black)


def settled(scale: Scale, seen: Seen) -> Scale:
    """The scale that fits all that was seen. If it differs, the images must be read again."""
    scale = replace(scale, spans=seen.spans)
    if seen.ct_windows and not scale.ct_window:
        return replace(scale, ct_window=_common_window(seen.ct_windows))
    if seen.alphas[True] > seen.alphas[False]:
        scale = replace(scale, alpha_is_band=True)
    for kind, (low, high) in seen.spans.items() if not scale.range else ():
        if kind == FLOAT and 0 <= low <= high <= scale.float_white:
            continue
        if low < 0 or 1 < high < DARKEST_WHITE or high > (255 if kind == FLOAT else 65535):
            raise DataError(
                f"The {kind} images run from {low:g} to {high:g}, so black and white are unclear. "
                f"Pass the values that stand for them, such as --range {min(low, 0):g}:{high:g}."
            )
        if kind == FLOAT:
            scale = replace(scale, float_white=white_for(high))
        elif kind == INTEGER and (white := _depth(seen)) < 65535 and FLOAT not in seen.spans:
            scale = replace(scale, range=(0.0, float(white)), range_is_found=True)
    if scale.range_is_found and scale.range and INTEGER in seen.spans:
        low, high = seen.spans[INTEGER]  # New images are not judged by the few that were clipped.
        scale = replace(scale, spans=seen.spans | {INTEGER: (low, min(high, int(scale.range[1])))})
    return scale


def _depth(seen: Seen) -> int:
    """The white that the brightest image needs, unless a few would make all others very dark."""
    depths = sorted(seen.depths.elements())
    usual = depths[-1 - int(FEW_BRIGHT * len(depths))]
    return usual if 1 < usual <= depths[-1] / VERY_DARK else depths[-1]


def describe(scale: Scale) -> str:
    parts = []
    for kind, (low, high) in sorted(scale.spans.items()):
        found = kind if kind == BYTE else f"{kind} from {low:g} to {high:g}"
        text = "{}, with {:g} black and {:g} white".format(found, *scale.span(kind))
        if kind == DICOM and scale.ct_window:
            ends = window_ends(scale.ct_window)
            text = "DICOM, with {:g} HU black and {:g} HU white in every CT slice".format(*ends)
        elif kind == DICOM:
            text = "DICOM, in each file's own window or depth"
        parts.append(text)
    bands = f"; bands {','.join(map(str, scale.bands))}" if scale.bands else ""
    return (
        "; ".join(parts) + bands + " (see --range)" * bool(scale.range_is_found or scale.ct_window)
    )


def cautions(scale: Scale, seen: Seen) -> list[str]:
    notes = [f"{count:,} images {remark}." for remark, count in seen.remarks.items()]
    usual = median_high(seen.depths.elements()) if seen.depths else WHITES[-1]
    if (scale.range_is_found or not scale.range) and VERY_DARK * usual <= scale.span(INTEGER)[1]:
        notes.append(
            f"Most images have no value over {usual}, but many have far higher ones, so the first "
            f"are stored very dark. If the brighter ones are faulty, pass --range 0:{usual}."
        )
    white = scale.span(INTEGER)[1]
    if scale.range_is_found and (brighter := [x for x in seen.depths.elements() if x > white]):
        notes.append(
            f"{len(brighter):,} of the images have values far above those of the others, as a hot "
            f"pixel gives. Everything over {white:g} is stored as white. To keep those values, and "
            f"darken all other images, pass --range 0:{max(brighter)}."
        )
    if scale.alpha_is_band:
        notes.append(
            "The images' last band looks like a measurement such as infrared, and not like "
            "transparency, so it was left out. Choose the bands with --bands."
        )
    elif seen.alphas[True]:
        notes.append(
            f"{seen.alphas[True]:,} images are half transparent, and were laid on white. If their "
            "last band is a measurement such as infrared, pass --bands 1,2,3."
        )
    return notes
