"""Training as it is usually written: PIL views in a DataLoader, torch's SGD, one op at a time."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import transforms

from tradeoff.data.augment import MEAN, STD, Augment
from tradeoff.models.method import Method
from tradeoff.training.hardware import HALF_TYPES, Hardware
from tradeoff.training.recipe import Recipe

PREFETCH = 2


def pil_view(augment: Augment, size: int) -> Callable[[Image.Image], Tensor]:
    colour = transforms.ColorJitter(
        augment.brightness, augment.contrast, augment.saturation, augment.hue
    )
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(size, augment.crop_area, augment.crop_aspect),
            transforms.RandomHorizontalFlip(augment.flip),
            transforms.RandomApply([colour], augment.jitter),
            transforms.RandomGrayscale(augment.greyscale),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )


class TwoViews(Dataset):
    def __init__(self, images: np.ndarray, view: Callable[[Image.Image], Tensor]) -> None:
        self.images, self.view = images, view

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> list[Tensor]:
        image = Image.fromarray(self.images[index])
        return [self.view(image), self.view(image)]


class PlainMethod(nn.Module):
    """One of our models, for a plain loop to train where lightly is missing."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method
        self._keys: Tensor | None = None

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        if self._keys is not None:
            with torch.no_grad():
                self.method.after_step(self._keys, first.new_zeros(()))
        output = self.method.loss([first, second])
        self._keys = output.keys
        return output.loss


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def endless_batches(views: TwoViews, batch_size: int, workers: int, pin: bool) -> Iterator[Any]:
    """One long pass, so that the baseline never pays for the start of an epoch."""
    sampler = RandomSampler(views, num_samples=10**9)
    prefetch = PREFETCH if workers else None
    return iter(
        DataLoader(
            views,
            batch_size,
            sampler=sampler,
            num_workers=workers,
            pin_memory=pin,
            prefetch_factor=prefetch,
        )
    )


class PlainLoop:
    """`model` maps two views to the loss."""

    def __init__(
        self,
        model: nn.Module,
        batches: Iterator[Any],
        recipe: Recipe,
        hardware: Hardware,
        channels_last: bool = False,
    ) -> None:
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        self.model = model.train().to(hardware.device, memory_format=self.layout)  # type: ignore[call-overload]
        self.batches, self.hardware = batches, hardware
        self.optimiser = torch.optim.SGD(
            [weight for weight in model.parameters() if weight.requires_grad],
            recipe.learning_rate,
            recipe.momentum,
            weight_decay=recipe.weight_decay,
        )
        fp16 = hardware.precision == "fp16"
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=fp16)

    def train(self, steps: int) -> int:
        """Returns the number of pairs."""
        pairs, device, half = 0, self.hardware.device, HALF_TYPES.get(self.hardware.precision)
        for _ in range(steps):
            views = [
                view.to(device, non_blocking=True, memory_format=self.layout)
                for view in next(self.batches)
            ]
            with torch.autocast(device.type, half, enabled=half is not None):
                loss = self.model(*views)
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimiser)
            self.scaler.update()
            self.optimiser.zero_grad()
            pairs += len(views[0])
        return pairs
