"""From a file's bands and numbers to 8-bit colour, by one rule for the whole set."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from data_prep.errors import DataError

DARKEST_WHITE = 64
"""Values that peak between 1 and this are more likely on another scale than a dark 0 to 255."""
SHALLOW_BITS = (8, 10, 12, 14)
"""The depths that cameras and scanners put into 16-bit files."""
BYTE, INTEGER, FLOAT = "8-bit", "integer", "floating-point"


class BandsError(DataError):
    """The image is whole, but --bands does not fit it. Skipping it would not help."""


@dataclass(frozen=True)
class Scale:
    """How every image of a set is brought to 8 bits."""

    range: tuple[float, float] | None = None
    bands: tuple[int, ...] | None = None
    float_white: int = 1
    alpha_is_band: bool = False
    """Whether a TIFF's alpha holds a measurement, such as infrared, and no transparency."""


@dataclass
class Seen:
    """What the images read so far held."""

    spans: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and the highest value, by kind of number."""
    peak_bits: Counter[int] = field(default_factory=Counter)
    """Integer images of over 8 bits, by the bits that their brightest value needs."""
    alphas: Counter[bool] = field(default_factory=Counter)
    """TIFFs with alpha, by whether most of it lies between clear and opaque."""
    remarks: Counter[str] = field(default_factory=Counter)
    """Images, by what the user should know of them."""

    def see(self, kind: str, low: float, high: float) -> None:
        before = self.spans.get(kind, (low, high))
        self.spans[kind] = min(before[0], low), max(before[1], high)

    def see_integers(self, low: int, high: int) -> None:
        self.see(INTEGER, low, high)
        self.peak_bits[max(high, 0).bit_length()] += 1

    def add(self, other: "Seen") -> None:
        for kind, span in other.spans.items():
            self.see(kind, *span)
        self.peak_bits += other.peak_bits
        self.alphas += other.alphas
        self.remarks += other.remarks


def to_uint8(values: np.ndarray, white: float, black: float = 0) -> np.ndarray:
    """Values outside the range are clipped, and NaN is black."""
    scaled = (values.astype(np.float32) - np.float32(black)) * np.float32(255 / (white - black))
    return np.rint(np.fmin(np.fmax(scaled, 0), 255)).astype(np.uint8)


def pick_bands(values: np.ndarray, bands: tuple[int, ...]) -> np.ndarray:
    """`values` has its bands last."""
    if max(bands) > values.shape[-1]:
        raise BandsError(f"--bands asks for band {max(bands)}, and its last is {values.shape[-1]}")
    return values[..., [band - 1 for band in bands]]


def to_bytes(values: np.ndarray, scale: Scale, seen: Seen) -> np.ndarray:
    """One image, [H, W, 1 or 3] of any kind of number, as uint8."""
    if values.dtype == np.uint8:
        seen.see(BYTE, 0, 255)
        return in_range(values, scale.range) if scale.range else values
    if values.dtype.kind == "f":
        finite = values[np.isfinite(values)]
        if finite.size < values.size and not scale.range:
            raise ValueError("it has values that are not finite; with --range, NaN becomes black")
        if finite.size:
            seen.see(FLOAT, float(finite.min()), float(finite.max()))
    else:
        seen.see_integers(int(values.min()), int(values.max()))
    if scale.range:
        return in_range(values, scale.range)
    if values.dtype.kind == "f":
        return to_uint8(values, scale.float_white)
    # Colour keeps its high byte, as in Pillow, so that every format gives the same pixels.
    return to_uint8(values, 65535) if values.shape[2] == 1 else (values >> 8).astype(np.uint8)


def in_range(values: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    black, white = _for_bytes(span) if values.dtype == np.uint8 else span
    return to_uint8(values, white, black)


def _for_bytes(span: tuple[float, float]) -> tuple[float, float]:
    """A range that is not one of bytes is meant for the set's deeper images."""
    return span if span[0] >= 0 and 1 < span[1] <= 255 else (0, 255)


def settled(scale: Scale, seen: Seen) -> Scale:
    """The scale that fits all that was seen. If it differs, the images must be read again."""
    if seen.alphas[True] > seen.alphas[False]:
        scale = replace(scale, alpha_is_band=True)
    if scale.range:
        return scale
    for kind, (low, high) in seen.spans.items():
        if kind == FLOAT and low >= 0 and DARKEST_WHITE <= high <= 255:
            scale = replace(scale, float_white=255)
        elif low < 0 or high > (scale.float_white if kind == FLOAT else 65535):
            raise unclear_range(f"The {kind} images", low, high)
    return scale


def unclear_range(images: str, low: float, high: float) -> DataError:
    return DataError(
        f"{images} run from {low:g} to {high:g}, so black and white are unclear. Pass the values "
        "that stand for them, as --range LO:HI."
    )


def describe(scale: Scale, seen: Seen) -> str:
    whites = {BYTE: 255, INTEGER: 65535, FLOAT: scale.float_white}
    parts = []
    for kind, (low, high) in sorted(seen.spans.items()):
        span = scale.range or (0, whites[kind])
        black, white = _for_bytes(span) if kind == BYTE else span
        found = kind if kind == BYTE else f"{kind} from {low:g} to {high:g}"
        parts.append(f"{found}, with {black:g} black and {white:g} white")
    bands = f"; bands {','.join(map(str, scale.bands))}" if scale.bands else ""
    return "; ".join(parts) + bands


def cautions(scale: Scale, seen: Seen) -> list[str]:
    notes = [f"{count:,} TIFFs {remark}." for remark, count in seen.remarks.items()]
    shallow = {bits: n for bits, n in seen.peak_bits.items() if bits <= SHALLOW_BITS[-1]}
    if not scale.range and 2 * sum(shallow.values()) > seen.peak_bits.total():
        bits = min(depth for depth in SHALLOW_BITS if depth >= max(shallow))
        notes.append(
            f"Most 16-bit images use only {bits} of their bits, so they are stored very dark. "
            f"Prepare them again with --range 0:{2**bits - 1}."
        )
    if scale.alpha_is_band:
        notes.append(
            "The TIFFs' last band is tagged as alpha, but looks like a measurement such as "
            "infrared, so it was left out. Choose the bands with --bands."
        )
    elif seen.alphas[True]:
        notes.append(
            f"{seen.alphas[True]:,} TIFFs are half transparent, and were laid on white. If their "
            "last band is a measurement such as infrared, pass --bands 1,2,3."
        )
    return notes
