"""From stored images to a network's input: augmented views in training, and plain ones after."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.data.augment import (
    MEAN,
    STD,
    Augment,
    Colours,
    draw_views,
    flipped,
    recolour,
    resized_crops,
)

ONE_BY_ONE_FROM = 128
"""A CPU makes views this large one at a time, so that each stays in its cache."""
CACHED_PIXELS = 2**17
"""For the same reason, it joins batches of smaller views only up to this many pixels."""


@dataclass(frozen=True)
class Crops:
    """Some views of each image that share a size and an augmentation."""

    count: int
    size: int
    augment: Augment


@dataclass(frozen=True)
class Views:
    """All the views that a training step makes of each image."""

    crops: tuple[Crops, ...]
    mean: Sequence[float] = MEAN
    std: Sequence[float] = STD
    are_cut: bool = False
    """Whether the feed has cropped them already, and gives [B, views, S, S, 3]."""

    def draw(self, num_images: int, image_size: int, seed: int, step: int) -> np.ndarray:
        """The step's random numbers, as float32 [views, images, columns]."""
        purposes = ["views", *(f"views {index}" for index in range(1, len(self.crops)))]
        return np.concatenate(
            [
                draw_views(
                    crops.augment, (crops.count, num_images), image_size, seed, step, purpose
                )
                for crops, purpose in zip(self.crops, purposes, strict=True)
            ]
        )

    def colour_table(self) -> Tensor:
        return torch.from_numpy(Colours.table(self.mean, self.std))

    def make(self, images: Tensor, draws: Tensor, table: Tensor | None = None) -> list[Tensor]:
        """uint8 [B, S, S, 3] to normalised, channels-last views [B, 3, size, size].

        Off the CPU it needs its `colour_table` on that device.
        """
        colours = Colours.of(self.colour_table() if table is None else table)
        views: list[Tensor] = []
        for crops, drawn in zip(
            self.crops, draws.split([c.count for c in self.crops]), strict=True
        ):
            if self.are_cut:
                for own in drawn:
                    cut = images[:, len(views), : crops.size, : crops.size]
                    views.append(_from_cut(crops.augment, cut, own, colours))
                continue
            fitting = max(1, CACHED_PIXELS // (len(images) * crops.size**2))
            for some in drawn.split(fitting if _is_eager_cpu(images) else crops.count):
                x = resized_crops(images, some.flatten(0, 1), crops.size)
                views += _finish(crops.augment, x, some.flatten(0, 1), colours).split(len(images))
        return views


def _from_cut(augment: Augment, cut: Tensor, draws: Tensor, colours: Colours) -> Tensor:
    if cut.shape[1] < ONE_BY_ONE_FROM or not _is_eager_cpu(cut):
        return _finish(augment, flipped(cut, draws), draws, colours)
    views = torch.empty(cut.shape).permute(0, 3, 1, 2)
    for n, own in enumerate(draws.split(1)):
        views[n : n + 1] = _finish(augment, flipped(cut[n : n + 1], own), own, colours, peek=True)
    return views


def _finish(
    augment: Augment, x: Tensor, draws: Tensor, colours: Colours, peek: bool = False
) -> Tensor:
    x = colours.shift.addcmul(recolour(augment, x, draws, colours, peek), colours.scale)
    return torch.stack(x.unbind(1), dim=-1).permute(0, 3, 1, 2)


def _is_eager_cpu(x: Tensor) -> bool:
    return not x.is_cuda and not torch.compiler.is_compiling()


def plain_view(images: Tensor, mean: Sequence[float] = MEAN, std: Sequence[float] = STD) -> Tensor:
    """Normalises [B, S, S, 3], from 0 to 255, to the encoder's input [B, 3, S, S]."""
    x = images.permute(0, 3, 1, 2) / 255
    channels = [(x[:, index] - mean[index]).mul_(1 / std[index]) for index in range(3)]
    return torch.stack(channels, dim=-1).permute(0, 3, 1, 2)


def resize(images: Tensor, size: int) -> Tensor:
    """uint8 [B, H, W, 3] on the CPU to [B, size, size, 3], by the antialiased bilinear filter."""
    if images.shape[1:3] == (size, size):
        return images
    planar = F.interpolate(images.permute(0, 3, 1, 2), size, mode="bilinear", antialias=True)
    return planar.permute(0, 2, 3, 1).contiguous()
