"""Settings of a mixture's sources and of the views."""

from dataclasses import dataclass
from typing import Annotated, Literal

from tradeoff.fields import Count, Fraction, Limits, Positive, Probability, Seed

# One normalisation for every mixture, so that it cannot differ between the arms of a comparison.
MEAN = (0.4914, 0.4822, 0.4465)
STD = (0.2470, 0.2435, 0.2616)


@dataclass(frozen=True)
class Source:
    """The part of one data set's training split that enters a mixture."""

    dataset: str
    fraction: Fraction = 1.0
    images: Count | None = None
    classes: Count | None = None
    weight: Positive | None = None
    """This source's share of the samples, relative to the other weights."""
    subset_seed: Seed | None = None
    """Fixes which images and classes are drawn. Without it they follow the sweep's seeds."""
    if_short: Literal["error", "repeat", "all"] = "error"

    def __post_init__(self) -> None:
        if self.images is not None and self.fraction != 1:
            raise ValueError("give `images` or `fraction`, not both")

    @property
    def needs_subset(self) -> bool:
        return self.images is not None or self.classes is not None


@dataclass(frozen=True)
class Augment:
    """The recipe of a view, with torchvision's meaning for each number."""

    crop_area: tuple[Fraction, Fraction] = (0.2, 1.0)
    crop_aspect: tuple[Positive, Positive] = (3 / 4, 4 / 3)
    flip: Probability = 0.5
    jitter: Probability = 0.8
    brightness: Probability = 0.4
    contrast: Probability = 0.4
    saturation: Probability = 0.4
    hue: Annotated[float, Limits(ge=0, le=0.5)] = 0.1
    greyscale: Probability = 0.2

    def __post_init__(self) -> None:
        for name in ("crop_area", "crop_aspect"):
            low, high = getattr(self, name)
            if low > high:
                raise ValueError(f"write `{name}` with the smaller number first")
