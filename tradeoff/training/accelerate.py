"""Compiling the step and replaying it as a CUDA graph, with a way back to eager for each."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from tradeoff.training.step import TrainStep

# Runs below these sizes end before compiling has paid for itself. See docs/performance.md.
WORTH_COMPILING_FLOPS = {"cpu": 5e13, "cuda": 2e16}
STEPS_BEFORE_CAPTURE = 3


def worth_compiling(run_flops: float, device: torch.device) -> bool:
    """Asked of the whole run, not of what is left, so that a resumed run answers the same."""
    return run_flops >= WORTH_COMPILING_FLOPS[device.type]


class FastStep:
    """Calls a TrainStep. Every call is a real step, the ones that compile and capture included."""

    def __init__(
        self, step: TrainStep, compiled: bool, backend: str | Callable = "inductor"
    ) -> None:
        self.step, self.compiled = step, compiled
        self.graph: torch.cuda.CUDAGraph | None = None
        self.fallbacks: list[str] = []
        self._inputs: list[Tensor] = []
        self._calls = 0
        step.set_compiled(compiled, backend)
        cuda = step.hardware.device.type == "cuda"
        self._side_stream = torch.cuda.Stream() if cuda else None
        torch.backends.cudnn.benchmark = cuda

    def __call__(self, *inputs: Tensor) -> None:
        if self._side_stream is not None and self._calls == STEPS_BEFORE_CAPTURE:
            self._capture(inputs)
        if self.graph is not None:
            for static, value in zip(self._inputs, inputs, strict=True):
                static.copy_(value)
            self.graph.replay()
        elif self._side_stream is not None and self._calls < STEPS_BEFORE_CAPTURE:
            self._side_stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(
                self._side_stream
            ):  # Capture wants its warm-up on a side stream.
                self._run(inputs)
            torch.cuda.current_stream().wait_stream(self._side_stream)
        else:
            self._run(inputs)
        self._calls += 1

    def _run(self, inputs: tuple[Tensor, ...]) -> None:
        if self._calls or not self.compiled:
            self.step(*inputs)
            return
        # The backward pass compiles after the forward pass has moved the batch-norm statistics.
        before = {name: value.clone() for name, value in self.step.state_dict().items()}
        try:
            self.step(*inputs)
        except Exception as error:
            self._warn("Compiling the training step", error)
            self.compiled = False
            self.step.set_compiled(False)
            self.step.load_state_dict(before)
            self.step(*inputs)

    def _capture(self, inputs: tuple[Tensor, ...]) -> None:
        """Records the step without running it."""
        self._inputs = [value.clone() for value in inputs]
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            # "thread_local" lets the feed and the checkpoint writer go on using the device.
            with torch.cuda.graph(
                graph, stream=self._side_stream, capture_error_mode="thread_local"
            ):
                self.step(*self._inputs)
        except Exception as error:
            torch.cuda.set_stream(stream)  # A failed capture can leave its own stream current.
            self._warn("Capturing the CUDA graph", error)
        else:
            self.graph = graph

    def _warn(self, what: str, error: Exception) -> None:
        reason = next(iter(str(error).strip().splitlines()), "")
        message = f"{what} failed, so it runs eagerly ({type(error).__name__}: {reason})"
        self.fallbacks.append(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
