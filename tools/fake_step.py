"""What a GPU would be asked to do in one uncompiled training step, counted with no GPU."""

import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from tools.fake_cuda import DEVICE, faked
from tradeoff.bench.sides import Side
from tradeoff.models.build import build_backbone, build_method
from tradeoff.models.method import Method
from tradeoff.training.hardware import Hardware
from tradeoff.training.needs import training_gb
from tradeoff.training.step import TrainStep, views_of

NUM_IMAGES = 50_000
NO_KERNEL = ("empty", "new_empty", "_unsafe_view", "detach")


class Tally(TorchDispatchMode):
    """Counts the operations that launch a kernel, their FLOPs, and the most memory held at once."""

    def __init__(self) -> None:
        super().__init__()
        self.part = "views"
        self.operations: Counter[str] = Counter()
        self.flops: Counter[str] = Counter()
        self.peak_bytes = 0
        self._held: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def hold(self, tensors: Sequence[Tensor]) -> None:
        self._held.update({t.untyped_storage(): t.untyped_storage().nbytes() for t in tensors})
        self.peak_bytes = max(self.peak_bytes, sum(self._held.values()))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if op.namespace == "prim" or op.is_view or op.__name__.startswith(NO_KERNEL):
            return result
        tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, Tensor)]
        if any(not x.is_cuda for x in tensors):  # A CUDA graph would keep its first value.
            raise RuntimeError(f"{op} was given a tensor on the CPU")
        self.hold(tensors)
        self.operations[self.part] += 1
        if count := flop_registry.get(op._overloadpacket):
            kind = str(tensors[0].dtype).removeprefix("torch.")
            kind = "tf32" if kind == "float32" and torch.backends.cuda.matmul.allow_tf32 else kind
            self.flops[kind] += count(*args, **(kwargs or {}), out_val=result)
        return result


def method_of(side: Side) -> Method:
    return build_method(side.method, build_backbone(side.backbone, 0), side.recipe, NUM_IMAGES)


def fake_step(side: Side, method: Method, precision: str) -> tuple[TrainStep, list[Tensor]]:
    """Inside `faked`: the step and its inputs."""
    recipe, batch, size = side.recipe, side.recipe.batch_size, side.recipe.image_size
    views = views_of(recipe, method.num_views, side.method.settings.small_crops(recipe.side))
    shapes = [(batch, size, size, 3), (batch,), views.draw(batch, size, 0, 0).shape, (3,)]
    types = torch.uint8, torch.int64, torch.float32, torch.float32
    inputs = [torch.empty(s, dtype=t, device=DEVICE) for s, t in zip(shapes, types, strict=True)]
    return TrainStep(method, recipe, Hardware(DEVICE, precision), views), inputs


def count(
    side: Side, precision: str, build: Callable[[Side], Method] = method_of
) -> dict[str, Any]:
    """Call it through `fake_cuda_process`. It raises for a step that no graph could replay."""
    method, tally = build(side), Tally()
    with faked():
        step, inputs = fake_step(side, method, precision)
        method.register_forward_pre_hook(lambda *_: setattr(tally, "part", "model"))
        step.scheduled.register_forward_pre_hook(lambda *_: setattr(tally, "part", "update"))
        tally.hold([*step.parameters(), *step.buffers()])
        with tally:
            step(*inputs)
    return {
        "operations": dict(tally.operations),
        "flops": dict(tally.flops),
        "peak_gb": tally.peak_bytes / 1e9,
        "planned_gb": training_gb(side.recipe, side.backbone, side.method.settings, NUM_IMAGES),
    }
