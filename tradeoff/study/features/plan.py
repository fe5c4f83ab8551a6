"""The `features` step as planning sees it."""

import math
from dataclasses import dataclass

import numpy as np

from tradeoff.engine.graph import Spec, Step
from tradeoff.models.backbones import WIDEST_READOUTS
from tradeoff.seeding import permutation
from tradeoff.specs import Ref, later
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.sources import DatasetInfo
from tradeoff.training.needs import decoding_seconds

NARROWEST, MOST_VALUES = 1024, 2**30


@dataclass(frozen=True)
class FeaturesSpec(Spec):
    """One forward pass of an encoder over a split, which keeps the parts of every readout."""

    kind = "features"
    runner = "tradeoff.study.features.run:run"
    gpus = 0.25
    goes_first = True
    disposable = True

    encoder: Ref
    images: Ref
    extra_width: int
    """The most features of an image that it keeps besides the encoder's output."""
    sample: int | None = later(None)
    """With this, it reads only the images that `sampled_rows` gives."""


SPECS = (FeaturesSpec,)


def extra_width(num_images: int) -> int:
    """What keeps a task's extra features within 4 GiB, up to a million images."""
    return min(WIDEST_READOUTS, max(NARROWEST, 2 ** int(math.log2(MOST_VALUES / num_images))))


def sampled_rows(num_images: int, sample: int | None) -> np.ndarray:
    """A seeded sample of a split's rows, ascending. None takes them all."""
    return np.sort(permutation(num_images, 0, "pool")[:sample])


def features(
    encoder: EncoderPlan, dataset: DatasetInfo, split: str, width: int, at_most: int | None = None
) -> Step:
    count = getattr(dataset, f"{split}_images")
    sample = at_most if at_most and at_most < count else None
    count = sample or count
    return Step(
        FeaturesSpec(encoder.step, dataset.input(split), width, sample),
        {**encoder.columns, "dataset": dataset.name, "split": split},
        count * encoder.forward_flops,
        [encoder.backbone.label, encoder.image_size],
        gpu_gb=8e-9 * encoder.backbone.footprint(encoder.image_size).weights,  # And room to work.
        decoding_seconds=count * decoding_seconds(dataset.photo_size, [encoder.image_size]),
    )
