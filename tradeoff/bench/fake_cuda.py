"""CUDA tensors that have shapes and types but no memory, on a machine with no GPU.

Code that runs on them takes its CUDA branches and CUDA's own autocast, and raises if it reads a
value back or mixes in a CPU tensor. Every patch of torch that this takes is here, and is checked
against torch 2.14. The patches last, so they get a process of their own.
"""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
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
            yield lambda function, *arguments: process.submit(function, *arguments).result()


@contextmanager
def faked() -> Iterator[FakeTensorMode]:
    """Inside it, modules can be moved to DEVICE and tensors made there."""
    with ExitStack() as stack:
        for target, stand_in in {
            "torch._subclasses.fake_tensor.FakeTensorMode.avoid_device_init": True,
            "torch.cuda.amp.common.amp_definitely_not_available": lambda: False,
            "torch.cuda.is_bf16_supported": lambda *_, **__: True,
            "torch.nn.Module.to": _move,
            "torch.autograd.grad": _with_a_device(torch.autograd.grad),
        }.items():
            stack.enter_context(patch(target, stand_in))
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))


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
