"""Timing rivals in alternation, so that a change in the machine's load falls on all of them."""

import gc
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import torch

from tradeoff.training.clock import CPU, seconds, wait_for
from tradeoff.training.hardware import release_freed_memory

USUAL_FLOPS_A_SECOND = {"cpu": 5e10, "cuda": 1e14}
"""Only to guess, before a timed run, whether it is long enough to compile."""


@dataclass(frozen=True)
class Side:
    work: Callable[[], int]
    """One round. Returns how many items it did."""
    lead_in: Callable[[], object] = lambda: None
    """Runs untimed before each round."""


@dataclass
class Rounds:
    """Items a second in each round."""

    rates: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return median(self.rates)

    def describe(self, prefix: str) -> dict[str, Any]:
        return {
            prefix: self.median,
            f"{prefix}_range": [min(self.rates), max(self.rates)],
        }


def alternate(
    sides: Mapping[str, Side], rounds: int, device: torch.device = CPU
) -> dict[str, Rounds]:
    """The sides must be warm already."""
    timed = {name: Rounds() for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            side.lead_in()
            wait_for(device)
            start = time.perf_counter()
            items = side.work()
            wait_for(device)
            timed[name].rates.append(items / (time.perf_counter() - start))
    return timed


def row(name: str, unit: str, ours: Rounds, baseline: Rounds, against: str) -> dict[str, Any]:
    found = {"name": name, "unit": unit, **ours.describe("ours"), **baseline.describe("baseline")}
    return found | {"speedup": ours.median / baseline.median, "baseline_is": against}


def matmul_flops(device: torch.device, dtype: torch.dtype) -> float:
    """The best of a few large square products."""
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    return 2 * size**3 / min(seconds(lambda: matrix @ matrix, device) for _ in range(6))


def peak_gb(work: Callable[[], object], device: torch.device) -> float | None:
    """The most memory that `work` adds: the device's on a GPU, and on Linux the resident set's."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return (torch.cuda.max_memory_allocated(device) - before) / 1e9
    try:
        release_freed_memory()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    except OSError:
        work()
        return None
    before = _high_water()
    work()
    return (_high_water() - before) / 1e9


def _high_water() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
