"""Keeping the host a few steps ahead of the device: never behind it, and never far ahead."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

STEPS_AHEAD = 3


class Draws:
    """Makes the random numbers of the next steps in a thread, so that no step waits for its own."""

    def __init__(self, draw: Callable[[int], np.ndarray]) -> None:
        self._draw, self._thread = draw, ThreadPoolExecutor(1, "draws")
        self._coming: dict[int, Future[np.ndarray]] = {}

    def of(self, step: int) -> np.ndarray:
        self._coming = {
            number: self._coming.get(number) or self._thread.submit(self._draw, number)
            for number in range(step, step + STEPS_AHEAD)
        }
        return self._coming[step].result()


class Throttle:
    """Waits for the step of STEPS_AHEAD ago.

    The driver's own queue would let a hundred steps wait, each with its batch in pinned memory,
    and a checkpoint behind them all.
    """

    def __init__(self) -> None:
        self._queued: deque[torch.cuda.Event] = deque()

    def after_step(self) -> None:
        self._queued.append(done := torch.cuda.Event(blocking=True))
        done.record()
        if len(self._queued) > STEPS_AHEAD:
            self._queued.popleft().synchronize()
