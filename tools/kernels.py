"""Compiling the training step for an H100 with no GPU: through Inductor, then through Triton."""

import re
import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
import triton
from torch import Tensor
from torch._inductor.compile_fx import compile_fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils.stateless import _reparametrize_module
from triton.backends.compiler import GPUTarget

from tools.fake_cuda import as_an_h100, faked
from tools.fake_step import fake_step, method_of
from tradeoff.bench.sides import Side

TARGET = GPUTarget("cuda", 90, 32)
KERNEL = re.compile(r"async_compile\.triton\('(\w+)', '''(.*?)'''", re.DOTALL)


class Generated(BaseException):
    """Carries Inductor's code out, before it would be loaded onto a GPU."""


def compile_step(side: Side) -> int:
    """Call it through `fake_cuda_process`. Returns the number of kernels that compiled."""
    here = SimpleNamespace(get_current_target=lambda: TARGET, get_current_device=lambda: 0)
    triton.runtime.driver.set_active(here)
    kernels = KERNEL.findall(_inductor_code(side))
    with tempfile.TemporaryDirectory() as folder:
        for name, source in kernels:
            _to_machine_code(name, source, Path(folder))
    return len(kernels)


def _inductor_code(side: Side) -> str:
    method = method_of(side)

    def stop(graph: Any) -> None:
        raise Generated(graph.codegen()[0].value)

    with faked() as mode, as_an_h100():
        step, inputs = fake_step(side, method, "bf16")
        state = dict([*step.named_parameters(), *step.named_buffers()])
        places = {id(value): len(inputs) + n for n, value in enumerate(state.values())}
        trained = [places[id(weight)] for weight in step.scheduled.weights]

        def whole(*tensors: Tensor) -> tuple[()]:
            step.scheduled.weights = [tensors[place] for place in trained]
            with _reparametrize_module(step, dict(zip(state, tensors[len(inputs) :], strict=True))):
                step(*tensors[: len(inputs)])
            return ()

        graph = make_fx(whole)(*inputs, *state.values())
        examples = [tensor.detach() for tensor in (*inputs, *state.values())]
    with mode, as_an_h100(), torch.no_grad():
        try:
            with patch("torch._inductor.graph.GraphLowering.compile_to_module", stop):
                compile_fx(graph, examples)
        except Generated as generated:
            return generated.args[0]
    raise RuntimeError("Inductor generated no code")


def _to_machine_code(name: str, source: str, folder: Path) -> None:
    """With one choice of the block sizes, which a GPU would tune."""
    signature = dict(
        re.findall(r"'(\w+)': '(.*?)'", source.split("'signature': {")[1].split("}")[0])
    )
    bare = re.sub(r"@triton_heuristics.*?(?=@triton\.jit)", "", source, flags=re.DOTALL)
    (path := folder / f"{name}.py").write_text(
        bare.replace("triton_helpers.set_driver_to_gpu()", "")
    )
    blocks = {n: 16 if "BLOCK" in n else 1 for n, kind in signature.items() if kind == "constexpr"}
    kernel = triton.compiler.ASTSource(runpy.run_path(str(path))[name], signature, blocks)
    triton.compile(kernel, target=TARGET)
