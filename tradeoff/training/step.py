"""One training step: tensors of fixed shape in, state changed in place, nothing read back."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from tradeoff.data.views import make_view
from tradeoff.models.method import Method, Output
from tradeoff.training.hardware import Hardware
from tradeoff.training.monitors import Monitors
from tradeoff.training.optimiser import SGD, LossScaler
from tradeoff.training.settings import Recipe


class TrainStep(nn.Module):
    """Its `state_dict` is the whole state of a run, apart from the step number."""

    def __init__(self, method: Method, recipe: Recipe, hardware: Hardware) -> None:
        super().__init__()
        self.hardware = hardware
        self.method = method.train().to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        constant = list(method.constant_rate_parameters())
        fixed = {id(weight) for weight in constant}
        scheduled = [w for w in method.parameters() if w.requires_grad and id(w) not in fixed]
        self.scheduled = SGD(scheduled, recipe.momentum, recipe.weight_decay)
        self.constant = SGD(constant, recipe.momentum, recipe.weight_decay)
        self.scaler = LossScaler().to(hardware.device)
        self.monitors = Monitors().to(hardware.device)
        self.set_compiled(False)

    def set_compiled(self, compiled: bool, backend: str | Callable = "inductor") -> None:
        """Compiles the step as two whole graphs. The backward pass comes with the first."""
        self._loss, self._update = self.loss, self.update
        if compiled:
            torch.compiler.reset()  # A reused process would reach the limit on recompiles.
            whole = torch.compile(fullgraph=True, dynamic=False, backend=backend)
            self._loss, self._update = whole(self.loss), whole(self.update)

    def forward(self, images: Tensor, positions: Tensor, draws: Tensor, schedule: Tensor) -> None:
        """`draws` is [views, B, NUM_COLUMNS]; `schedule` is (rate, peak rate, progress)."""
        loss, _, embeddings, keys = self._loss(images, positions, draws)
        scaled = loss * self.scaler.scale if self.hardware.precision == "fp16" else loss
        weights = self.scheduled.weights + self.constant.weights
        gradients = torch.autograd.grad(scaled, weights, materialize_grads=True)
        with torch.no_grad():
            self._update(gradients, loss.detach(), embeddings, keys, schedule)

    def loss(self, images: Tensor, positions: Tensor, draws: Tensor) -> Output:
        views = [make_view(images, draw) for draw in draws.unbind()]
        with self.hardware.autocast():
            loss, features, embeddings, keys = self.method(views, positions)
        keys = None if keys is None else keys.detach()
        return Output(loss, features.detach(), embeddings.detach(), keys)

    def update(
        self,
        gradients: Sequence[Tensor],
        loss: Tensor,
        embeddings: Tensor,
        keys: Tensor | None,
        schedule: Tensor,
    ) -> None:
        rate, peak_rate, progress = schedule.unbind()
        if self.hardware.precision == "fp16":
            gradients, finite = self.scaler.unscale(gradients)
            rate, peak_rate = rate * finite, peak_rate * finite
        count = len(self.scheduled.weights)
        self.scheduled.step(gradients[:count], rate)
        self.constant.step(gradients[count:], peak_rate)
        self.method.after_step(keys, progress)
        self.monitors.add(loss, embeddings)
