"""The device at hand, the number format that is fastest on it, and how it keeps memory."""

import ctypes
import gc
import platform
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

NVIDIA = "0x10de"
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -2, -3, -8
CONTEXT_BYTES = 6e8
"""What a process takes of a GPU outside torch's allocator."""
HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def detect(cls, use_gpu: bool, precision: str = "auto") -> "Hardware":
        """A GPU that exists only in Ray's books means the CPU. A broken one is an error."""
        usable = use_gpu and torch.cuda.is_available()
        if use_gpu and not usable and _has_nvidia_card():
            raise RuntimeError(
                "this node has a GPU, but torch cannot use it. Install the driver and a CUDA build "
                "of torch, or set `gpu: 0` under `resources`"
            )
        if usable:
            _check_kernels_exist()
        device = torch.device("cuda", 0) if usable else torch.device("cpu")
        return cls(device, _fastest_precision(device) if precision == "auto" else precision)

    @classmethod
    def best_available(cls) -> "Hardware":
        """A GPU that this torch has kernels for, or else the CPU."""
        try:
            return cls.detect(torch.cuda.is_available())
        except RuntimeError:
            return cls.detect(use_gpu=False)

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        info = Path("/proc/cpuinfo")
        model = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
        return f"CPU ({model[1] if model else platform.machine()})"

    def keep_to(self, share: float) -> None:
        """Frees what an earlier trial left on the GPU, and limits this process to its share.

        So a trial that needs too much is the one that fails, and not a neighbour on its card.
        """
        if self.device.type == "cuda":
            torch.compiler.reset()
            gc.collect()
            torch.cuda.empty_cache()
            total = torch.cuda.get_device_properties(self.device).total_memory
            limit = 1.0 if share == 1 else max(share / 2, share - CONTEXT_BYTES / total)
            torch.cuda.set_per_process_memory_fraction(limit, self.device)

    def autocast(self) -> AbstractContextManager[Any]:
        if self.precision == "fp32":
            return nullcontext()
        # The cache of cast weights cannot be captured in a CUDA graph.
        return torch.autocast(self.device.type, HALF_TYPES[self.precision], cache_enabled=False)

    @contextmanager
    def fast_products(self) -> Iterator[None]:
        """Beside half precision, a GPU multiplies float32 matrices in TF32, on tensor cores."""
        before = torch.backends.cuda.matmul.allow_tf32
        torch.backends.cuda.matmul.allow_tf32 = (
            self.device.type == "cuda" and self.precision != "fp32"
        )
        try:
            yield
        finally:
            torch.backends.cuda.matmul.allow_tf32 = before

    def mend_convolutions(self, model: nn.Module) -> None:
        """Works round a fault of torch 2.14 on CPUs, in half precision.

        A padded convolution whose input is narrower than its stride gets uninitialised memory as
        its weights' gradient. Small images meet that in the last stage of a ResNet.
        """
        if self.device.type == "cpu" and self.precision != "fp32":
            for layer in model.modules():
                if isinstance(layer, nn.Conv2d) and max(layer.stride) > 1 and any(layer.padding):
                    layer.register_forward_pre_hook(_widen_to_stride)


def _widen_to_stride(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> Tensor | None:
    """With the zeros that the layer's own padding would add, so its one output is the same."""
    down, right = (
        max(0, s - side) for s, side in zip(layer.stride, inputs[0].shape[2:], strict=True)
    )
    return nn.functional.pad(inputs[0], (0, right, 0, down)) if down or right else None


def _check_kernels_exist() -> None:
    major, minor = torch.cuda.get_device_capability(0)
    built = [int(n) for name in torch.cuda.get_arch_list() for n in re.findall(r"^sm_(\d+)", name)]
    if 10 * major + minor < min(built, default=0):
        raise RuntimeError(
            f"this build of torch has no kernels for the {torch.cuda.get_device_name(0)}. Install "
            "one for CUDA 12.6, which still supports it"
        )


def _has_nvidia_card() -> bool:
    """Asks the PCI bus, which answers even when the driver is missing."""
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    return any(vendor.read_text().strip() == NVIDIA for vendor in vendors)


def _fastest_precision(device: torch.device) -> str:
    """Emulated bf16 is slower than fp32, so only native support counts."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bf16" if major >= 8 else "fp16" if major == 7 else "fp32"
    in_use = torch.backends.cpu.get_cpu_capability() == "AVX512"  # A user can turn it off.
    return "bf16" if in_use and torch.cpu._is_avx512_bf16_supported() else "fp32"


def keep_freed_memory() -> None:
    """For the whole process, so only for processes of our own.

    By default glibc hands large blocks back to the kernel, and the next step faults every page in
    again. In a virtual machine that has made the views up to four times slower.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)  # The most that it accepts.
        libc.mallopt(M_TRIM_THRESHOLD, 2**28)
        libc.mallopt(M_TOP_PAD, 2**26)  # From 64 MiB, a thread's own heaps are kept too.
        libc.mallopt(M_ARENA_MAX, 1)  # Each trial is a new thread, which would keep its own.


def release_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def idle_cores() -> int:
    """The cores that other programs leave free, and at least one.

    On a busy machine more threads than that spend their time waiting for one another.
    """
    import psutil
    from joblib import cpu_count

    idle = sum(100 - percent for percent in psutil.cpu_percent(0.1, percpu=True)) / 100
    return max(1, min(cpu_count(), round(idle)))
