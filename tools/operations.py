"""Counts what a GPU would be asked to do in one training step. It needs no GPU.

    python -m tools.operations [--triton]

`--triton` also compiles the kernels of `fast` for an H100. It needs Linux and a C compiler.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tools.fake_cuda import fake_cuda_process
from tools.fake_step import count
from tradeoff.bench.sides import fast_side, released_side, strong_side
from tradeoff.models.methods import MethodSpec


def rows(with_triton: bool) -> Iterator[dict[str, Any]]:
    moco = MethodSpec("moco_v2", {"symmetric": True})
    sides = {
        "fast": fast_side(on_gpu=False),
        "fast, batch 512, width 4": fast_side(on_gpu=True),
        "strong, sized for 6.7 PFLOP": strong_side(True, 6.7e15),
        "moco_v2": replace(released_side(on_gpu=True), method=moco),
    }
    with fake_cuda_process() as call:
        for name, side in sides.items():
            row = {"name": name, **call(count, side, "bf16")}
            if with_triton and name == "fast":
                from tools.kernels import compile_step  # Triton is optional.

                row["triton_kernels"] = call(compile_step, side)
            yield row


def as_text(row: dict[str, Any]) -> str:
    parts = ", ".join(f"{part} {number}" for part, number in row["operations"].items())
    flops = ", ".join(f"{number / 1e9:,.1f} in {kind}" for kind, number in row["flops"].items())
    kernels = row.get("triton_kernels")
    return (
        f"{row['name']}: {sum(row['operations'].values()):,} a step on a GPU ({parts})\n"
        f"  GFLOP: {flops}; peak {row['peak_gb']:.2f} GB, planned for {row['planned_gb']:.2f}"
    ) + (f"\n  {kernels} Triton kernels compiled for sm_90" if kernels else "")


if __name__ == "__main__":
    print(*map(as_text, rows("--triton" in sys.argv)), sep="\n")
