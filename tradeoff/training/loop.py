"""The loop that every method, and fine-tuning, runs through."""

import math
import time
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from tradeoff.data.feed import Batch, to_device
from tradeoff.seeding import mix
from tradeoff.training.accelerate import FastStep
from tradeoff.training.checkpointing import BackgroundSaver, all_finite, decode, diverged
from tradeoff.training.pacing import Draws, Throttle
from tradeoff.training.recipe import Recipe

Record = dict[str, float]
Batches = Callable[[int, int], Iterable[Batch]]
"""The batches of steps `start` to `stop` - 1."""


class Checkpoints(Protocol):
    def newest(self) -> bytes | None: ...

    def save(self, step: int, data: bytes) -> None: ...


@dataclass
class Progress:
    """How far a run has come, over all its attempts."""

    step: int = 0
    seconds: float = 0.0
    history: list[Record] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    precisions: list[str] = field(default_factory=list)


def monitor_interval(num_steps: int) -> int:
    """Steps between records: about 20 records for a short run, and never more than 200."""
    return max(min(math.ceil(num_steps / 20), 100), math.ceil(num_steps / 200))


class Trainer:
    """Feeds a step its batches, draws and rates, and keeps its history and its checkpoints."""

    def __init__(self, fast_step: FastStep, recipe: Recipe, num_steps: int) -> None:
        self.fast_step, self.state = fast_step, fast_step.step
        self.recipe, self.num_steps, self.hardware = recipe, num_steps, fast_step.step.hardware
        self.warnings: list[str] = []
        self.progress = Progress()
        self.resumed = Progress()
        """Where this attempt began."""
        self.throttle = Throttle() if self.hardware.device.type == "cuda" else None
        self._draws: Draws | None = None

    def run(
        self,
        batches: Batches,
        report: Callable[[Record], None] = lambda record: None,
        checkpoints: Checkpoints | None = None,
        checkpoint_seconds: float = math.inf,
        save_now: Callable[[], bool] = lambda: False,
    ) -> Progress:
        """Trains to the end, from the newest checkpoint. `report` gets the whole history."""
        self._resume(None if checkpoints is None else checkpoints.newest())
        progress, interval = self.progress, monitor_interval(self.num_steps)
        for record in progress.history:
            report(record)
        save = (lambda step, data: None) if checkpoints is None else checkpoints.save
        last_tick = last_save = time.monotonic()
        with BackgroundSaver(save) as saver:
            for images, positions in batches(progress.step, self.num_steps):
                self.advance(images, positions)
                last = progress.step == self.num_steps
                means = self.state.monitors.take() if last or progress.step % interval == 0 else {}
                now = time.monotonic()
                progress.seconds, last_tick = progress.seconds + now - last_tick, now
                if means:
                    report(self._record(means))
                due = now - last_save >= checkpoint_seconds or save_now()
                if not saver.busy() and due and not last:
                    saver.submit(progress.step, self.state.state_dict(), asdict(progress))
                    last_save = now
        self.warnings = [*self.fast_step.fallbacks, *saver.warnings()]
        if progress.step == self.num_steps and not all_finite(self.state.state_dict()):
            raise diverged(progress.step)
        return progress

    def advance(self, images: Tensor, positions: Tensor) -> None:
        """One step, which a GPU finishes later."""
        recipe, step, device = self.recipe, self.progress.step, self.hardware.device
        if self._draws is None:
            shape = len(images), images.shape[-2]
            self._draws = Draws(partial(self.state.views.draw, *shape, recipe.seed))
        draws = self._draws.of(step)
        rates = [recipe.rate(step, self.num_steps), recipe.learning_rate, step / self.num_steps]
        schedule = np.array(rates, np.float32)
        _generator(device).manual_seed(mix(recipe.seed, "dropout", step))  # For users' own models.
        self.fast_step(images, positions, to_device(draws, device), to_device(schedule, device))
        self.progress.step += 1
        if self.throttle:
            self.throttle.after_step()

    def _resume(self, checkpoint: bytes | None) -> None:
        if checkpoint is not None:
            state, progress = decode(checkpoint)
            self.state.load_state_dict(state)
            self.progress, self.resumed = Progress(**progress), Progress(**deepcopy(progress))
        self.progress.devices = sorted({*self.progress.devices, self.hardware.name})
        self.progress.precisions = sorted({*self.progress.precisions, self.hardware.precision})

    def _record(self, means: Record) -> Record:
        progress = self.progress
        if not math.isfinite(means["loss"]):
            raise diverged(progress.step)
        before = progress.history[-1] if progress.history else {"step": 0, "seconds": 0.0}
        images = (progress.step - before["step"]) * self.recipe.batch_size
        record = {
            "step": progress.step,
            "progress": progress.step / self.num_steps,
            **means,
            "learning_rate": self.recipe.rate(progress.step - 1, self.num_steps),
            "images_per_second": images / (progress.seconds - before["seconds"]),
            "seconds": progress.seconds,
        }
        progress.history.append(record)
        return record


def _generator(device: torch.device) -> torch.Generator:
    if device.type == "cuda":
        return torch.cuda.default_generators[device.index]
    return torch.default_generator
