"""What the training loop asks of a method."""

from collections.abc import Iterable
from typing import Any, Self

from torch import Tensor, nn

from tradeoff.models.methods.base import MethodSettings, Output


class Method(nn.Module):
    """A backbone with whatever trains it. All state must be in parameters and buffers.

    To be compiled and replayed, `loss` and `after_step` keep shapes fixed, change state only in
    place, and never read a value back to the host.
    """

    num_views = 2

    def __init__(self, backbone: nn.Module, num_features: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.num_features = num_features

    def loss(self, views: list[Tensor]) -> Output:
        """Each view is a normalised [B, 3, S, S]."""
        raise NotImplementedError

    def after_step(self, keys: Tensor | None, progress: Tensor) -> None:
        """Runs without gradients after each update. `progress` goes from 0 to 1 over the run."""

    def constant_rate_parameters(self) -> Iterable[nn.Parameter]:
        """Parameters that keep the peak learning rate throughout."""
        return ()

    def train(self, mode: bool = True) -> Self:
        """The layers that `train_blocks` has frozen stay in evaluation mode."""
        for module in super().train(mode).modules():
            if getattr(module, "stays_in_eval", False):
                module.eval()
        return self

    def forward(self, views: list[Tensor], positions: Tensor) -> Output:
        return self.loss(views)


class BuiltIn(Method):
    """Holds the parts that a built-in method asks for, and leaves the rest to it."""

    def __init__(
        self, backbone: nn.Module, num_features: int, settings: MethodSettings, num_images: int
    ) -> None:
        super().__init__(backbone, num_features)
        self.settings, self.num_views = settings, settings.num_views
        for name, part in settings.parts(backbone, num_features, num_images).items():
            setattr(self, name, nn.Buffer(part) if isinstance(part, Tensor) else part)

    def loss(self, views: list[Tensor]) -> Output:
        return self.settings.loss(self, views, None)

    def forward(self, views: list[Tensor], positions: Tensor) -> Output:
        return self.settings.loss(self, views, positions)

    def after_step(self, keys: Any, progress: Tensor) -> None:
        self.settings.after_step(self, keys, progress)

    def constant_rate_parameters(self) -> Iterable[nn.Parameter]:
        return self.settings.constant_rate_parameters(self)
