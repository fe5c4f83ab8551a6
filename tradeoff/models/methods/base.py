"""What every built-in method is: its settings, the parts that it builds, and its loss."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor, nn

Parts = Mapping[str, "nn.Module | Tensor"]
SHORT_RUN = 1000


class Output(NamedTuple):
    loss: Tensor
    features: Tensor
    """[B, F]: the backbone's output for the first view."""
    embeddings: Tensor
    """[B, D]: what the loss compares. Their spread is the monitor of collapse."""
    keys: Tensor | None = None
    """Handed to `after_step`."""


@dataclass(frozen=True)
class SmallCrops:
    """Views that a method adds to its usual ones."""

    count: int
    size: int
    area: tuple[float, float]


@dataclass(frozen=True)
class MethodSettings:
    """A subclass is a method, and its fields are what a sweep file may set.

    A width left at None follows the backbone: four times its features, and at most 2048.
    """

    learning_rate: ClassVar[float] = 0.06
    """The default peak rate at batch 512. It scales with the batch."""
    warmup: ClassVar[float] = 0.0
    num_views: ClassVar[int] = 2
    takes_more_views: ClassVar[bool] = False
    needs_num_images: ClassVar[bool] = False
    """Whether its parts grow with the mixture, so that its loss holds for no other images."""
    passes: ClassVar[int] = 6
    """The cost of one image with its usual views, in forward passes. Backward counts two."""

    def parts(self, backbone: nn.Module, num_features: int, num_images: int) -> Parts:
        """Builds its heads and buffers. They become attributes of `net`, beside `backbone`."""
        raise NotImplementedError

    def loss(self, net: Any, views: list[Tensor], positions: Tensor | None) -> Output:
        """Computes the loss of one batch.

        Each view is a normalised [B, 3, S, S]. `positions` are the images' indices in the mixture.
        """
        raise NotImplementedError

    def after_step(self, net: Any, keys: Tensor, progress: Tensor) -> None:
        """Updates state such as a queue or a momentum encoder. See `Method.after_step`."""

    def constant_rate_parameters(self, net: Any) -> Iterable[nn.Parameter]:
        return ()

    def small_crops(self, view_size: int) -> SmallCrops | None:
        return None

    @property
    def slow_start(self) -> tuple[int, str] | None:
        """The number of updates below which these settings were seen not to learn, and a remedy."""
        return None

    def changes_for_batch(self, original: int, batch_size: int) -> dict[str, Any]:
        """Returns the options that must change when fine-tuning uses another batch size."""
        return {}
