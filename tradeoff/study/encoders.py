"""An encoder as planning sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tradeoff.data.order import quotas
from tradeoff.engine.graph import Input, Step
from tradeoff.models.backbones import Backbone
from tradeoff.study.sections.setups import Setup
from tradeoff.study.sources import DrawnSource


@dataclass(frozen=True)
class EncoderPlan:
    """The step that makes an encoder, and how the results name it."""

    step: Step
    columns: Mapping[str, Any]
    """`mixture`, `method`, `backbone`, `seed`, any `init`, and every other grid axis."""
    backbone: Backbone
    image_size: int
    setup: Setup | None = None
    """How it is pre-trained. None if it is not."""
    sources: tuple[DrawnSource, ...] = ()
    updates: int = 0
    weights: Input | None = None
    """The given weights, if it is those untouched."""

    members: tuple["EncoderPlan", ...] = ()
    """The encoders that it reads side by side, if it is a joined one."""

    @property
    def needs_pretraining(self) -> bool:
        return any(plan.setup for plan in self.members or [self])

    @property
    def forward_flops(self) -> float:
        return self.backbone.reading_flops(self.image_size)

    @property
    def images(self) -> int:
        return sum(drawn.size for drawn in self.sources)

    @property
    def distinct_images(self) -> int:
        return sum(drawn.distinct for drawn in self.sources)

    @property
    def quotas(self) -> list[int]:
        """Each source's samples in one epoch."""
        weights = [drawn.source.weight or 0 for drawn in self.sources]
        return quotas([drawn.size for drawn in self.sources], weights if any(weights) else None)

    @property
    def passes(self) -> dict[str, float]:
        """How often training sees each distinct image, by source."""
        samples = self.updates * self.setup.given.batch_size if self.setup else 0
        return {
            drawn.source.dataset: samples * quota / self.images / drawn.distinct
            for drawn, quota in zip(self.sources, self.quotas, strict=True)
        }

    @property
    def classes(self) -> int | None:
        """The classes that its sources were limited to."""
        return sum(drawn.source.classes or 0 for drawn in self.sources) or None
