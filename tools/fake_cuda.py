"""CUDA tensors that have shapes and types but no memory, on a machine with no GPU.

Code that runs on them takes its CUDA branches and CUDA's own autocast, and raises if it reads a
value back or mixes in a CPU tensor. Every patch of torch that this takes is here, and is checked
against torch 2.14. One of them is a preloaded library, so they get a process of their own.
"""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock, patch

import torch
from torch import Tensor, nn
from torch._inductor import config
from torch._subclasses.fake_tensor import FakeTensorMode

DEVICE = torch.device("cuda", 0)
DRIVER = """
int num_devices;
signed char count(void) __asm__("_ZN3c104cuda12device_countEv");
signed char count(void) { return num_devices; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    return *flags = *active = 0;
}
"""
"""Autograd asks C++, not Python, how many devices there are and whether they have a context."""
H100 = SimpleNamespace(
    **{"name": "H100", "gcnArchName": "H100", "major": 9, "minor": 0, "warp_size": 32},
    **{"multi_processor_count": 132, "regs_per_multiprocessor": 2**16, "L2_cache_size": 50 << 20},
    **{"max_threads_per_multi_processor": 2048, "max_threads_per_block": 1024},
    **{"shared_memory_per_block": 48 << 10, "shared_memory_per_block_optin": 227 << 10},
    **{"shared_memory_per_multiprocessor": 228 << 10, "total_memory": 80 << 30},
)


@contextmanager
def fake_cuda_process() -> Iterator[Callable[..., Any]]:
    """Yields `call(function, *arguments)`, which runs it in a process that can use `faked`."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libcuda.so.1")
        command = f"cc -shared -fPIC -xc - -Wl,-soname,{library.name} -o".split()
        subprocess.run([*command, library], input=DRIVER, text=True, check=True)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            with patch.dict(os.environ, LD_PRELOAD=str(library), CUDA_VISIBLE_DEVICES=""):
                process.submit(int).result()
            yield lambda *call: process.submit(_plainly, *call).result()


def _plainly(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # It may hold one of torch's operators, which cannot be pickled.
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


@contextmanager
def faked() -> Iterator[FakeTensorMode]:
    """Inside it, modules can be moved to DEVICE and tensors made there."""
    stand_ins = {
        "torch._subclasses.fake_tensor.FakeTensorMode.avoid_device_init": True,
        "torch.cuda.amp.common.amp_definitely_not_available": lambda: False,
        "torch.cuda.is_bf16_supported": lambda *_, **__: True,
        "torch.nn.Module.to": _move,
        "torch.autograd.grad": _with_a_device(torch.autograd.grad),
    }
    with (
        _patched(stand_ins),
        torch.autograd.set_multithreading_enabled(False),
        FakeTensorMode(allow_non_fake_inputs=True) as mode,
    ):
        yield mode


def as_an_h100() -> AbstractContextManager[object]:
    """Answers Inductor's questions about the card, and turns off what would run on it."""
    interface = "torch._dynamo.device_interface.CudaInterface"
    answers = {
        "torch.cuda.get_device_properties": H100,
        "torch.cuda.get_device_capability": (H100.major, H100.minor),
        "torch.cuda.get_device_name": H100.name,
        "torch.cuda.current_device": 0,
        f"{interface}.get_device_properties": H100,
        f"{interface}.Worker.get_device_properties": H100,
        f"{interface}.get_compute_capability": 90,
        "torch.utils._triton.has_triton": True,
        "torch._inductor.scheduler.has_triton": True,
        "torch._inductor.fx_passes.joint_graph.lazy_init": None,
        "torch._inductor.fx_passes.post_grad.lazy_init": None,
    }
    off = "shape_padding", "pattern_matcher", "joint_graph_constant_folding"
    stand_ins = {target: Mock(return_value=answer) for target, answer in answers.items()}
    # Their decompositions make a real tensor on the GPU.
    lerps = {"torch._foreach_lerp": _lerp, "torch._foreach_lerp_": _lerp_in_place}
    stack = _patched(stand_ins | lerps)
    stack.enter_context(config.patch({"force_disable_caches": True} | dict.fromkeys(off, False)))
    return stack


def _lerp(starts: list[Tensor], ends: list[Tensor], share: float) -> list[Tensor]:
    return [start + share * (end - start) for start, end in zip(starts, ends, strict=True)]


def _lerp_in_place(starts: list[Tensor], ends: list[Tensor], share: float) -> None:
    torch._foreach_copy_(starts, _lerp(starts, ends, share))


def _patched(stand_ins: Mapping[str, object]) -> ExitStack:
    stack = ExitStack()
    for target, stand_in in stand_ins.items():
        stack.enter_context(patch(target, stand_in))
    return stack


def _move(model: nn.Module, device: torch.device, memory_format: Any = None) -> nn.Module:
    def moved(value: Tensor) -> Tensor:
        layout = memory_format if value.ndim == 4 else None
        fake = torch.empty(value.shape, dtype=value.dtype, device=device, memory_format=layout)
        return nn.Parameter(fake, value.requires_grad) if isinstance(value, nn.Parameter) else fake

    for module in model.modules():
        for name, value in [
            *module.named_parameters(recurse=False),
            *module.named_buffers("", False),
        ]:
            setattr(module, name, moved(value))
    return model


def _with_a_device(grad: Callable[..., Any]) -> Callable[..., Any]:
    """A device exists until the first node runs. A convolution that saw it would call cuDNN."""
    count = ctypes.c_int.in_dll(ctypes.CDLL(None), "num_devices")

    def patched(loss: Any, *arguments: Any, **options: Any) -> Any:
        first = loss[0] if isinstance(loss, tuple) else loss
        first.register_hook(lambda _: setattr(count, "value", 0))
        count.value = 8  # As many as the guard of fake tensors reports.
        return grad(loss, *arguments, **options)

    return patched
