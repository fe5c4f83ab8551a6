"""The `features` step as planning sees it."""

import math
from dataclasses import dataclass

from tradeoff.engine.graph import Spec, Step
from tradeoff.models.backbones import WIDEST_READOUTS
from tradeoff.specs import Ref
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


SPECS = (FeaturesSpec,)


def extra_width(num_images: int) -> int:
    """What keeps a task's extra features within 4 GiB, up to a million images."""
    return min(WIDEST_READOUTS, max(NARROWEST, 2 ** int(math.log2(MOST_VALUES / num_images))))


def features(encoder: EncoderPlan, dataset: DatasetInfo, split: str, width: int) -> Step:
    count = getattr(dataset, f"{split}_images")
    return Step(
        FeaturesSpec(encoder.step, dataset.input(split), width),
        {**encoder.columns, "dataset": dataset.name, "split": split},
        count * encoder.forward_flops,
        [encoder.backbone.label, encoder.image_size],
        gpu_gb=8e-9 * encoder.backbone.footprint(encoder.image_size).weights,  # And room to work.
        decoding_seconds=count * decoding_seconds(dataset.photo_size, [encoder.image_size]),
    )
