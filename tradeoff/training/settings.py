"""Settings of a training run."""

import math
from dataclasses import dataclass
from typing import Literal

from tradeoff.data.settings import Augment
from tradeoff.fields import Positive


@dataclass(frozen=True)
class Recipe:
    """Everything besides the model and the data that defines a run's result."""

    batch_size: int
    image_size: int
    learning_rate: float
    warmup: float
    """The share of the steps over which the rate climbs to its peak."""
    momentum: float
    weight_decay: float
    augment: Augment
    seed: int
    epochs: int | None = None
    steps: int | None = None

    def num_steps(self, num_images: int) -> int:
        return self.steps or (self.epochs or 0) * (num_images // self.batch_size)

    def rate(self, step: int, num_steps: int) -> float:
        """A linear warm-up, then a cosine to zero."""
        warm = round(self.warmup * num_steps)
        if step < warm:
            return self.learning_rate * (step + 1) / warm
        return self.learning_rate * (1 + math.cos(math.pi * (step - warm) / (num_steps - warm))) / 2


@dataclass(frozen=True)
class Runtime:
    """How a run is carried out. None of it enters a key."""

    checkpoint_seconds: Positive = 120.0
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    compile: Literal["auto"] | bool = "auto"
