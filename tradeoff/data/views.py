"""Augmentation as batched tensor code: fixed shapes, no branch on a value, no random draw."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.data.draws import BLENDS, BOX, FLIP, GREY, HUE
from tradeoff.data.settings import MEAN, STD


def make_view(images: Tensor, draws: Tensor) -> Tensor:
    """uint8 [B, S, S, 3] and draws [B, NUM_COLUMNS] to a normalised, channels-last [B, 3, S, S]."""
    return normalise(augment(images, draws))


def augment(images: Tensor, draws: Tensor) -> Tensor:
    """The view in [0, 1], as float32 [B, 3, S, S]."""
    x = _resized_crop(images, draws[:, BOX], draws[:, FLIP])
    columns = draws[:, :, None, None, None]
    blends = columns[:, BLENDS].unflatten(1, (6, 3))
    for slot in range(3):
        x = _blend(x, *blends[:, slot].unbind(1))
    x = _shift_hue(x, columns[:, HUE])
    for slot in range(3, 6):
        x = _blend(x, *blends[:, slot].unbind(1))
    return torch.lerp(x, _grey(x), columns[:, GREY])


def plain_view(images: Tensor, mean: Sequence[float] = MEAN, std: Sequence[float] = STD) -> Tensor:
    """uint8 [B, S, S, 3] to the encoder's input, with no augmentation."""
    return normalise(images.permute(0, 3, 1, 2) / 255, mean, std)


def normalise(x: Tensor, mean: Sequence[float] = MEAN, std: Sequence[float] = STD) -> Tensor:
    channels = [(x[:, index] - mean[index]).mul_(1 / std[index]) for index in range(3)]
    return torch.stack(channels, dim=-1).permute(0, 3, 1, 2)


def resize(images: Tensor, size: int) -> Tensor:
    """uint8 [B, H, W, 3] on the CPU to [B, size, size, 3], by the antialiased bilinear filter."""
    if images.shape[1:3] == (size, size):
        return images
    planar = F.interpolate(images.permute(0, 3, 1, 2), size, mode="bilinear", antialias=True)
    return planar.permute(0, 2, 3, 1).contiguous()


def _resized_crop(images: Tensor, boxes: Tensor, flip: Tensor) -> Tensor:
    """Bilinear resizing is separable, so a crop is one matrix product along each axis."""
    count, size = images.shape[:2]
    top, left, height, width = boxes[:, :, None].unbind(1)
    pixels = torch.arange(size, device=images.device, dtype=torch.float32)
    mirrored = torch.lerp(pixels, size - 1 - pixels, flip[:, None])
    vertical = _interpolation(pixels, top, height, pixels) * (1 / 255)
    horizontal = _interpolation(mirrored, left, width, pixels)
    x = (vertical @ images.flatten(2).float()).view(count, size, size, 3)
    x = x.permute(0, 3, 1, 2).reshape(count, 3 * size, size)
    return (x @ horizontal.mT).view(count, 3, size, size)


def _interpolation(outputs: Tensor, start: Tensor, length: Tensor, pixels: Tensor) -> Tensor:
    """[B, S, S]: the weight of each input pixel in each output pixel, clamped to the box."""
    inside = ((outputs + 0.5) * (length / len(pixels)) - 0.5).clamp_(min=0).minimum(length - 1)
    return ((start + inside)[:, :, None] - pixels).abs_().neg_().add_(1).clamp_(min=0)


def _grey(x: Tensor) -> Tensor:
    red, green, blue = x.split(1, dim=1)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _blend(x: Tensor, of_image: Tensor, of_grey: Tensor, of_mean: Tensor) -> Tensor:
    grey = _grey(x)
    offset = of_mean * grey.mean(dim=(2, 3), keepdim=True)
    return x.mul_(of_image).add_(grey.mul_(of_grey).add_(offset)).clamp_(0, 1)


def _shift_hue(x: Tensor, shift: Tensor) -> Tensor:
    """Turns the HSV hexagon by `shift` of a circle, without the usual six-way branch.

    A colour lies 1 + (g + b - r - min) / chroma sixths from red, towards green when g > b. A
    channel is at its maximum within one sixth of its own hue, and at its minimum beyond two.
    """
    red, green, blue = x.split(1, dim=1)
    high, low = red.maximum(green).maximum(blue), red.minimum(green).minimum(blue)
    chroma = high - low
    from_red = (
        (green + blue).sub_(red).sub_(low).div_(chroma.clamp(min=1e-12)).clamp_(-1, 2).add_(1)
    )
    hue = from_red.copysign_(green - blue).mul_(1 / 6).add_(shift)
    away = hue - torch.arange(3, device=x.device).view(3, 1, 1) / 3
    fade = away.sub_(away.round()).abs_().sub_(1 / 6).clamp_(0, 1 / 6)
    return torch.addcmul(high, fade, chroma, value=-6)
