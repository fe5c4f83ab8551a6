"""Compiling the step and replaying it as a CUDA graph, with a way back to eager for each."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Protocol

import torch
from torch import Tensor

from tradeoff.training.hardware import Hardware
from tradeoff.training.step import TrainStep

# The training FLOPs at which compiling has paid for itself. See docs/performance.md.
FIRST_COMPILE_FLOPS = {"cpu": 5e13, "cuda": 2e16}
CACHED_SHARE = 0.15
"""What a compile costs when the node's cache holds it, as a share of the first."""
STEPS_BEFORE_CAPTURE = 3


def worth_compiling(hardware: Hardware, run_flops: float, shared_flops: float) -> bool:
    """`shared_flops` covers all the sweep's runs of the same step, which compile once a node.

    It is asked of whole runs, not of what is left, so that a resumed run answers the same.
    """
    on = hardware.device.type
    if on == "cpu" and hardware.precision == "fp32":  # Its time goes to kernels that stay the same.
        return False
    first = FIRST_COMPILE_FLOPS[on]
    cached = CACHED_SHARE * first  # Which every run pays.
    return run_flops > cached and shared_flops * (1 - cached / run_flops) >= first - cached


class Recorder(Protocol):
    """Records a call once and replays it."""

    def warming_up(self) -> AbstractContextManager[None]: ...

    def record(self, call: Callable[[], None]) -> Callable[[], None]: ...


class CudaRecorder:
    def __init__(self, device: torch.device) -> None:
        self.device, self.stream = device, torch.cuda.Stream(device)

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """Capture wants the calls before it on a side stream."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            yield
        torch.cuda.current_stream().wait_stream(self.stream)

    def record(self, call: Callable[[], None]) -> Callable[[], None]:
        graph, memory = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
        stream, generator = torch.cuda.current_stream(), torch.cuda.default_generators[0]
        state = generator.clone_state()
        try:
            # "thread_local" lets the feed and the checkpoint writer go on using the device.
            with torch.cuda.graph(graph, memory, self.stream, capture_error_mode="thread_local"):
                call()
        except Exception:
            # When ending a capture raises, torch 2.11 and 2.12 leave its stream current, the
            # generator marked as capturing, and the allocator drawing from the graph's pool.
            torch.cuda.set_stream(stream)
            generator.graphsafe_set_state(state)
            with suppress(RuntimeError):  # Later versions have done it.
                torch._C._cuda_endAllocateToPool(self.device.index, memory)
            raise
        return graph.replay


class FastStep:
    """Calls a TrainStep. Every call is a real step, the ones that compile and capture included."""

    def __init__(
        self,
        step: TrainStep,
        compiled: bool = False,
        capture: bool = True,
        backend: str | Callable = "inductor",
        compiling: AbstractContextManager[object] | None = None,
    ) -> None:
        """`compiling` is held around the call that compiles."""
        self.step, self.compiled, self._compiling = step, compiled, compiling or nullcontext()
        self.replay: Callable[[], None] | None = None
        self.fallbacks: list[str] = []
        self.compile_seconds = 0.0
        self._inputs: list[Tensor] = []
        self._calls = 0
        step.set_compiled(compiled, backend)
        device = step.hardware.device
        cuda = torch.backends.cudnn.benchmark = device.type == "cuda"
        self.recorder: Recorder | None = CudaRecorder(device) if cuda and capture else None

    def __call__(self, *inputs: Tensor) -> None:
        if self.recorder and self._calls == STEPS_BEFORE_CAPTURE:
            self._capture(self.recorder, inputs)
        if self.replay:
            for static, value in zip(self._inputs, inputs, strict=True):
                static.copy_(value)
            self.replay()
        else:
            with self.recorder.warming_up() if self.recorder else nullcontext():
                self._compile(inputs) if self.compiled and not self._calls else self.step(*inputs)
        self._calls += 1

    def _compile(self, inputs: tuple[Tensor, ...]) -> None:
        # The backward pass compiles after the forward pass has moved the batch-norm statistics.
        before = {name: value.clone() for name, value in self.step.state_dict().items()}
        started = time.monotonic()
        try:
            with self._compiling:
                self.step(*inputs)
        except Exception as error:
            self._warn("Compiling the training step", "compile", error)
            self.compiled = False
            self.step.set_compiled(False)
            self.step.load_state_dict(before)
            self.step(*inputs)
        self.compile_seconds = time.monotonic() - started

    def _capture(self, recorder: Recorder, inputs: tuple[Tensor, ...]) -> None:
        """Records the step without running it."""
        self._inputs = [value.clone() for value in inputs]
        try:
            self.replay = recorder.record(lambda: self.step(*self._inputs))
        except Exception as error:
            self.recorder = None
            self._warn("Capturing the CUDA graph", "capture", error)

    def _warn(self, what: str, switch: str, error: BaseException) -> None:
        """Names the first error: ending a broken capture raises another, which says nothing."""
        while error.__context__ and not error.__suppress_context__:
            error = error.__context__
        reason = next(iter(str(error).strip().splitlines()), "")
        message = (
            f"{what} failed, so it runs eagerly ({type(error).__name__}: {reason}). "
            f"`runtime.{switch}: false` skips the attempt."
        )
        self.fallbacks.append(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
