"""Each optimiser's settings and its update, with all state in tensors so that it never syncs.

Planning imports this module, so it imports torch only inside the updates.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

from tradeoff.fields import BelowOne, Limits, Positive

if TYPE_CHECKING:
    from torch import Tensor


class Update(NamedTuple):
    """What an optimiser is given at each step. It changes `weights` and `state` in place."""

    weights: list[Tensor]
    gradients: list[Tensor]
    state: dict[str, list[Tensor]]
    rate: Tensor
    momentum: float
    weight_decay: float

    def where(self, matrices: bool) -> Update:
        """Only the matrices and kernels, or only the biases and scales."""
        kept = [n for n, weight in enumerate(self.weights) if (weight.ndim > 1) == matrices]
        weights, gradients = ([part[n] for n in kept] for part in (self.weights, self.gradients))
        return self._replace(weights=weights, gradients=gradients)


@dataclass(frozen=True)
class Optimizer:
    """A spec. A subclass is offered under its `name`, and its own fields are its settings."""

    weight_decay: ClassVar[float]
    """The default."""

    name: str

    @staticmethod
    def class_for(name: str) -> type[Optimizer]:
        return optimizers()[name]

    def default_rate(self, method_rate: float, batch_size: int) -> float:
        """The peak rate, given the method's own for SGD at batch 512."""
        raise NotImplementedError

    def start(self, weights: list[Tensor]) -> dict[str, list[Tensor]]:
        """Its state, by name. Checkpoints hold it."""
        raise NotImplementedError

    def step(self, update: Update) -> None:
        raise NotImplementedError


def optimizers() -> dict[str, type[Optimizer]]:
    return {vars(cls)["name"]: cls for cls in Optimizer.__subclasses__()}


def zeros(weights: list[Tensor]) -> list[Tensor]:
    return [weight.detach().clone().zero_() for weight in weights]


@dataclass(frozen=True)
class SGD(Optimizer):
    """torch.optim.SGD with momentum, and with weight decay on every parameter."""

    weight_decay = 5e-4

    name: str = "sgd"

    def default_rate(self, method_rate: float, batch_size: int) -> float:
        return method_rate * batch_size / 512

    def start(self, weights: list[Tensor]) -> dict[str, list[Tensor]]:
        return {"velocity": zeros(weights)}

    def step(self, update: Update) -> None:
        import torch

        weights, gradients, state, rate, momentum, decay = update
        torch._foreach_mul_(state["velocity"], momentum)
        torch._foreach_add_(state["velocity"], gradients)
        torch._foreach_add_(state["velocity"], weights, alpha=decay)
        torch._foreach_sub_(weights, torch._foreach_mul(state["velocity"], rate))


@dataclass(frozen=True)
class LARS(Optimizer):
    """You, Gitman and Ginsburg. Biases and scales take plain SGD steps, with no decay."""

    weight_decay = 1e-4

    name: str = "lars"
    trust: Positive = 0.02
    """The length of a matrix's step at rate 1, as a share of its own."""

    def default_rate(self, method_rate: float, batch_size: int) -> float:
        return 0.4 * batch_size / 256

    def start(self, weights: list[Tensor]) -> dict[str, list[Tensor]]:
        return {"velocity": zeros(weights)}

    def step(self, update: Update) -> None:
        weights, gradients, state, rate, momentum, decay = update
        for weight, gradient, velocity in zip(weights, gradients, state["velocity"], strict=True):
            if weight.ndim > 1:
                size, slope = weight.norm(), gradient.norm()
                ratio = self.trust * size / (slope + decay * size + 1e-8)
                scaled = (gradient + decay * weight) * ratio
                gradient = scaled.where((size > 0) & (slope > 0), gradient)
            weight.sub_(velocity.mul_(momentum).add_(gradient) * rate)


@dataclass(frozen=True)
class AdamW(Optimizer):
    """torch.optim.AdamW, with `momentum` as its first beta. Biases and scales do not decay."""

    weight_decay = 0.05

    name: str = "adamw"
    beta2: BelowOne = 0.999

    def default_rate(self, method_rate: float, batch_size: int) -> float:
        return 1e-3

    def start(self, weights: list[Tensor]) -> dict[str, list[Tensor]]:
        count = [weight.new_zeros(()) for weight in weights[:1]]
        return {"mean": zeros(weights), "square": zeros(weights), "count": count}

    def step(self, update: Update) -> None:
        import torch

        weights, gradients, state, rate, beta1, decay = update
        if not weights:
            return
        count = state["count"][0].add_(1)
        torch._foreach_lerp_(state["mean"], gradients, 1 - beta1)
        torch._foreach_lerp_(
            state["square"], torch._foreach_mul(gradients, gradients), 1 - self.beta2
        )
        spreads = torch._foreach_sqrt(torch._foreach_div(state["square"], 1 - self.beta2**count))
        moves = torch._foreach_div(state["mean"], torch._foreach_add(spreads, 1e-8))
        if matrices := update.where(matrices=True).weights:
            torch._foreach_mul_(matrices, 1 - rate * decay)
        torch._foreach_sub_(weights, torch._foreach_mul(moves, rate / (1 - beta1**count)))


@dataclass(frozen=True)
class Muon(Optimizer):
    """Jordan et al.: Nesterov momentum, made nearly orthogonal. Biases and scales take AdamW."""

    weight_decay = 0.05

    name: str = "muon"
    iterations: Annotated[int, Limits(ge=1, le=20)] = 3
    """Of Newton-Schulz."""
    vector_rate: Positive = 0.06
    """AdamW's rate, as a share of the matrices' rate."""

    def default_rate(self, method_rate: float, batch_size: int) -> float:
        return 0.02

    def start(self, weights: list[Tensor]) -> dict[str, list[Tensor]]:
        vectors = AdamW().start([weight for weight in weights if weight.ndim < 2])
        return {"velocity": zeros([weight for weight in weights if weight.ndim > 1]), **vectors}

    def step(self, update: Update) -> None:
        import torch

        weights, gradients, state, rate, momentum, decay = update.where(matrices=True)
        if weights:
            torch._foreach_lerp_(state["velocity"], gradients, 1 - momentum)
            ahead = torch._foreach_lerp(gradients, state["velocity"], momentum)
            rows = [one.movedim(1, -1) for one in ahead]  # Channels-last flattens with no copy.
            moves = orthogonalise([one.flatten(1) for one in rows], self.iterations, rate.is_cuda)
            torch._foreach_mul_(weights, 1 - rate * decay)
            for weight, move, one in zip(weights, moves, rows, strict=True):
                scale = max(1, move.shape[0] / move.shape[1]) ** 0.5
                weight.addcmul_(move.unflatten(1, one.shape[1:]).movedim(-1, 1), rate, value=-scale)
        vectors = update.where(matrices=False)
        AdamW(beta2=0.99).step(vectors._replace(rate=rate * self.vector_rate, momentum=0.9))


def orthogonalise(matrices: list[Tensor], iterations: int, together: bool) -> list[Tensor]:
    """Keeps the singular vectors, and drives the singular values to between 0.7 and 1.2.

    `together` pads them with zeros into one batch, unless that more than triples them. It changes
    no result, and takes more FLOPs in fewer kernels.
    """
    wide = [matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices]
    rows, columns = (max([matrix.shape[axis] for matrix in wide]) for axis in (0, 1))
    if together and len(wide) * rows * columns <= 3 * sum([matrix.numel() for matrix in wide]):
        batch = wide[0].new_zeros(len(wide), rows, columns)
        for slot, matrix in zip(batch, wide, strict=True):
            slot[: matrix.shape[0], : matrix.shape[1]] = matrix
        found = list(_newton_schulz(batch, iterations))
    else:
        found = [_newton_schulz(matrix[None], iterations)[0] for matrix in wide]
    return [
        (x.T if matrix.shape[0] > matrix.shape[1] else x)[: matrix.shape[0], : matrix.shape[1]]
        for x, matrix in zip(found, matrices, strict=True)
    ]


def _newton_schulz(x: Tensor, iterations: int) -> Tensor:
    """On a batch of wide matrices.

    The first scaling is by the 8-norm of the singular values, which is nearer to the largest one
    than the usual Frobenius norm and so saves iterations.
    """
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-30)  # Or its eighth powers could underflow.
    for iteration in range(iterations):
        gram = x @ x.mT
        if iteration == 0:
            norm = (gram @ gram).norm(dim=(1, 2), keepdim=True) ** 0.25 + 1e-7
            x, gram = x / norm, gram / norm**2
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
