"""A run's state as safetensors bytes, and a thread that saves them while training goes on."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from tradeoff.errors import DivergedError, StoreError

MAX_REFUSALS = 5
PROGRESS = "progress.json"


def host_copy(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Contiguous copies on the CPU, as safetensors wants them."""
    return {
        name: value.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, value in state.items()
    }


def all_finite(state: Mapping[str, Tensor]) -> bool:
    return all(value.isfinite().all() for value in state.values())


def encode(state: Mapping[str, Tensor], progress: Mapping[str, Any]) -> bytes:
    text = torch.frombuffer(bytearray(json.dumps(progress).encode()), dtype=torch.uint8)
    return safetensors.torch.save({**state, PROGRESS: text})


def decode(data: bytes) -> tuple[dict[str, Tensor], dict[str, Any]]:
    state = safetensors.torch.load(data)
    progress = json.loads(state.pop(PROGRESS).numpy().tobytes())
    return state, progress


class BackgroundSaver:
    """One save at a time. One that the store refuses is only counted, since the next may pass.

    Any other error, and a run of refusals, surfaces at the next `busy` or at the end.
    """

    def __init__(self, save: Callable[[int, bytes], None]) -> None:
        self._save = save
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._pending: Future[None] | None = None
        self._refusals: list[str] = []
        self._in_a_row = 0

    def warnings(self) -> list[str]:
        count = len(self._refusals)
        return [f"{count} of its checkpoints could not be saved. {e}" for e in self._refusals[-1:]]

    def busy(self) -> bool:
        if self._pending is not None and self._pending.done():
            finished, self._pending = self._pending, None
            finished.result()
        return self._pending is not None

    def submit(self, step: int, state: Mapping[str, Tensor], progress: Mapping[str, Any]) -> None:
        self._pending = self._thread.submit(self._write, step, host_copy(state), progress)

    def _write(self, step: int, state: Mapping[str, Tensor], progress: Mapping[str, Any]) -> None:
        if not all_finite(state):  # It would push out the last good checkpoint.
            raise diverged(step)
        try:
            self._save(step, encode(state, progress))
        except StoreError as error:
            self._refusals.append(str(error))
            self._in_a_row += 1
            if self._in_a_row == MAX_REFUSALS:
                raise StoreError(f"{MAX_REFUSALS} checkpoints in a row failed. {error}") from error
        else:
            self._in_a_row = 0

    def __enter__(self) -> "BackgroundSaver":
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._thread.shutdown()
        if error_type is None:
            self.busy()


def diverged(step: int) -> DivergedError:
    return DivergedError(
        f"the loss or the weights became NaN or infinite by step {step}. Lower `learning_rate`"
    )
