"""Each augmentation's setting, its random draw and its tensor code.

Draws are made on the host, so that the training step has fixed shapes and draws nothing itself.
Planning imports this module, so it imports torch only inside a function.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np

from tradeoff.fields import Fraction, Limits, Positive, Probability
from tradeoff.seeding import generator
from tradeoff.specs import later

if TYPE_CHECKING:
    from torch import Tensor

# One normalisation for every mixture, so that it cannot differ between the sides of a comparison.
MEAN = (0.4914, 0.4822, 0.4465)
STD = (0.2470, 0.2435, 0.2616)

# Columns of a view's draw. Brightness, contrast and saturation all have the form
# a * image + b * grey + c * mean(grey), and each image takes them and the hue shift in an order of
# its own. So there are three (a, b, c) slots on each side of the hue shift, and the unused ones
# are neutral. A column for each of EFFECTS follows.
BOX = slice(0, 4)  # top, left, height, width
FLIPS = slice(4, 6)  # Along each axis of the crop. The first is always 0.
FLIP, HUE, GREY = 5, 6, 7
BLENDS = slice(8, 26)
CROP_TRIES = 10
BLUR_SIGMAS = 0.1, 2.0
"""In pixels of a 224-pixel view, as in SimCLR."""


@dataclass(frozen=True)
class Augment:
    """How a view is made from an image, with torchvision's meaning for each number."""

    crop_area: tuple[Fraction, Fraction] = (0.2, 1.0)
    crop_aspect: tuple[Positive, Positive] = (3 / 4, 4 / 3)
    flip: Probability = 0.5
    jitter: Probability = 0.8
    brightness: Probability = 0.4
    contrast: Probability = 0.4
    saturation: Probability = 0.4
    hue: Annotated[float, Limits(ge=0, le=0.5)] = 0.1
    greyscale: Probability = 0.2
    blur: Probability = later(0.0)
    solarize: Probability = later(0.0)
    vertical_flip: Probability = later(0.0)
    quarter_turns: bool = later(False)

    def __post_init__(self) -> None:
        for name in ("crop_area", "crop_aspect"):
            low, high = getattr(self, name)
            if low > high:
                raise ValueError(f"write `{name}` with the smaller number first")


def blur_shape(size: int) -> tuple[int, float]:
    """The kernel's radius, for a kernel of a tenth of the view, and the scale of the sigmas.

    Under 56 pixels the sigmas stop shrinking, since they would blur nothing.
    """
    return max(1, size // 20), max(size / 224, 0.25)


def _blur(x: Tensor, strength: Tensor) -> Tensor:
    """A Gaussian with reflected edges, as one matrix product along each axis."""
    size = x.shape[-1]
    radius, scale = blur_shape(size)
    pixels, offsets = _count(x, size), _count(x, 2 * radius + 1) - radius
    sigma = scale * (BLUR_SIGMAS[0] + strength * (BLUR_SIGMAS[1] - BLUR_SIGMAS[0]))
    sigma = sigma.where(strength > 0, 1e-3).view(-1, 1)
    kernel = (-0.5 * (offsets / sigma).square()).softmax(dim=1)
    reflected = size - 1 - (size - 1 - (pixels + offsets[:, None]).abs()).abs()
    taps = (reflected[:, :, None] == pixels).to(x.dtype)
    matrix = (kernel @ taps.flatten(1)).view(-1, 1, size, size)
    return matrix @ x @ matrix.mT


def _solarize(x: Tensor, strength: Tensor) -> Tensor:
    return (1 - x).where((x >= 0.5) & (strength > 0), x)


def _vertical_flip(x: Tensor, strength: Tensor) -> Tensor:
    return x.flip(2).where(strength > 0, x)


def _quarter_turns(x: Tensor, strength: Tensor) -> Tensor:
    turns = (4 * strength).floor()
    x = x.rot90(1, (2, 3)).where(turns % 2 == 1, x)
    return x.rot90(2, (2, 3)).where(turns % 4 >= 2, x)


EFFECTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "blur": _blur,
    "solarize": _solarize,
    "vertical_flip": _vertical_flip,
    "quarter_turns": _quarter_turns,
}
"""What follows the crop and the colours, in order, by the field of Augment that holds its chance.

Each maps views [B, 3, S, S] in [0, 1], and a strength [B, 1, 1, 1], to new views. The strength is 0
for a view that is to be left alone, and otherwise uniform in (0, 1].
"""


class Jitter(NamedTuple):
    """The colour draws of n views."""

    factors: np.ndarray
    """[n, 3]: brightness, contrast and saturation."""
    hue: np.ndarray
    turns: np.ndarray
    """[n, 4]: when, from 0 to 3, brightness, contrast, saturation and hue apply."""
    grey: np.ndarray


def draw_views(
    augment: Augment,
    shape: tuple[int, int],
    image_size: int,
    seed: int,
    step: int,
    purpose: str = "views",
) -> np.ndarray:
    """float32 [views, images, columns] for `shape` = (views, images)."""
    rng, count = generator(seed, purpose, step), shape[0] * shape[1]
    strength = np.array([augment.brightness, augment.contrast, augment.saturation, augment.hue])
    shifts = (2 * rng.random((count, 4)) - 1) * strength * (rng.random((count, 1)) < augment.jitter)
    boxes = draw_boxes(rng, np.full((count, 2), image_size), augment)
    flip, turns = rng.random(count) < augment.flip, rng.random((count, 4)).argsort(axis=1)
    jitter = Jitter(1 + shifts[:, :3], shifts[:, 3], turns, rng.random(count) < augment.greyscale)
    effects = np.zeros((count, len(EFFECTS)))
    for column, name in enumerate(EFFECTS):
        if chance := getattr(augment, name):  # Its own stream, so that it moves no other draw.
            happens, how_much = generator(seed, f"{purpose} {name}", step).random((2, count))
            effects[:, column] = (happens < chance) * (1 - how_much)
    return pack(boxes, flip, jitter, effects).reshape(*shape, -1)


def pack(boxes: np.ndarray, flip: np.ndarray, jitter: Jitter, effects: np.ndarray) -> np.ndarray:
    """One row for each view, in the columns above."""
    factors, hue, turns, grey = jitter
    rows = np.zeros((len(boxes), BLENDS.stop + len(EFFECTS)), np.float32)
    rows[:, BOX], rows[:, FLIP], rows[:, HUE], rows[:, GREY] = boxes, flip, hue, grey
    rows[:, BLENDS.start : BLENDS.stop : 3], rows[:, BLENDS.stop :] = 1, effects
    slots = turns[:, :3] + 2 * (turns[:, :3] > turns[:, 3:])
    places = np.arange(BLENDS.start, rows.size, rows.shape[1])[:, None] + 3 * slots
    flat = rows.reshape(-1)
    flat[places] = factors
    flat[places[:, 1] + 2], flat[places[:, 2] + 1] = 1 - factors[:, 1], 1 - factors[:, 2]
    return rows


def draw_boxes(rng: np.random.Generator, shapes: np.ndarray, augment: Augment) -> np.ndarray:
    """A crop of each (height, width), as torchvision's RandomResizedCrop draws it.

    That is the first of ten tries that fits, or else the centre.
    """
    count, (narrowest, widest) = len(shapes), np.log(augment.crop_aspect)
    areas = rng.uniform(*augment.crop_area, (count, CROP_TRIES))
    aspects = rng.uniform(narrowest, widest, (count, CROP_TRIES))
    boxes, left = np.empty((count, 4)), np.arange(count)
    for attempt in range(CROP_TRIES):
        (tall, wide), aspect = shapes[left].T, np.exp(aspects[left, attempt])
        area = tall * wide * areas[left, attempt]
        height, width = np.rint(np.sqrt(area / aspect)), np.rint(np.sqrt(area * aspect))
        boxes[left, 2], boxes[left, 3] = height, width
        left = left[(height < 1) | (height > tall) | (width < 1) | (width > wide)]
        if not len(left):
            break
    boxes[:, :2] = np.floor(rng.random((count, 2)) * (shapes - boxes[:, 2:] + 1))
    if len(left):
        tall, wide = shapes[left].T
        nearest = np.clip(wide / tall, *augment.crop_aspect)
        sides = np.minimum(shapes[left], np.column_stack([wide / nearest, tall * nearest]))
        sides = np.rint(sides).clip(min=1)
        boxes[left] = np.hstack([(shapes[left] - sides) // 2, sides])
    return boxes


class Colours(NamedTuple):
    """The constants of the colour arithmetic. A step keeps them on its device, as one table."""

    identity: Tensor
    luma: Tensor
    """[1, 3]: each channel's share of grey."""
    hues: Tensor
    """[3, 1]: each channel's place on the circle."""
    scale: Tensor
    shift: Tensor
    """[3, 1, 1], as is `scale`: together they normalise."""

    @staticmethod
    def table(mean: Sequence[float], std: Sequence[float]) -> np.ndarray:
        rows = [0.2989, 0.587, 0.114], [0, 1 / 3, 2 / 3], np.divide(1, std), -np.divide(mean, std)
        return np.vstack([np.eye(3), *rows]).astype(np.float32)

    @classmethod
    def of(cls, table: Tensor) -> Colours:
        return cls(table[:3], table[3:4], table[4, :, None], *table[5:, :, None, None].unbind())


def flipped(crops: Tensor, draws: Tensor) -> Tensor:
    """What stands in for the crop when the feed has cut it: uint8 [B, S, S, 3] to [B, 3, S, S]."""
    x = crops.permute(0, 3, 1, 2).contiguous().float().mul_(1 / 255)
    return x.flip(3).where(draws[:, FLIP, None, None, None] > 0, x)


def recolour(
    augment: Augment, x: Tensor, draws: Tensor, colours: Colours, peek: bool = False
) -> Tensor:
    """All that follows the crop, on views [B, 3, S, S] in [0, 1].

    With `peek` it reads the draws, and skips what does nothing.
    """
    columns, shape, x = draws[:, :, None, None], x.shape, x.flatten(2)

    def matters(amount: Tensor, neutral: float = 0) -> bool:
        return not peek or bool((amount != neutral).any())

    if augment.jitter:
        blends = columns[:, BLENDS].unflatten(1, (6, 3))
        of_grey, of_mean = (blends[:, :, 1:] * colours.luma).unbind(2)
        matrices = of_grey.addcmul(blends[:, :, 0], colours.identity)
        for slot in range(6):
            if slot == 3 and augment.hue and matters(columns[:, HUE]):
                x = _shift_hue(x, columns[:, HUE] - colours.hues)
            if matters(blends[:, slot, 0], 1):
                offset = of_mean[:, slot] @ x.mean(dim=2, keepdim=True)
                x = offset.baddbmm(matrices[:, slot], x).clamp_(0, 1)
    if augment.greyscale and matters(columns[:, GREY]):
        x = x.lerp(colours.luma.expand(len(x), 1, 3) @ x, columns[:, GREY])
    x = x.view(shape)
    for column, (name, effect) in enumerate(EFFECTS.items(), BLENDS.stop):
        if getattr(augment, name) and matters(columns[:, column]):
            x = effect(x, columns[:, column, None])
    return x


def _count(like: Tensor, length: int) -> Tensor:
    """0, 1, 2 and so on, on the tensor's device."""
    return like.new_ones(length).cumsum(0) - 1


def resized_crops(images: Tensor, draws: Tensor, size: int) -> Tensor:
    """uint8 [B, S, S, 3] and draws [views x B, columns] to views [views x B, 3, size, size].

    Bilinear resizing is separable, so a crop is one matrix product along each axis.
    """
    count, side = len(draws), images.shape[1]
    vertical, horizontal = _interpolation(draws, side, size).unbind(1)
    copies = images.flatten(2).expand(count // len(images), -1, -1, -1).float().flatten(0, 1)
    x = (vertical @ copies).view(count, size, side, 3).permute(0, 3, 1, 2).flatten(1, 2)
    unused = draws[:, :1, None]
    return unused.baddbmm(x, horizontal.mT, beta=0, alpha=1 / 255).view(count, 3, size, size)


def _interpolation(draws: Tensor, side: int, size: int) -> Tensor:
    """[n, 2, size, side]: along each axis, the weight of each input pixel in each output pixel.

    It falls from the output's centre to zero at one pixel's distance, or one output's if that is
    larger. Pixels outside the box have none.
    """
    import torch

    start, length = draws[:, BOX, None, None].split(2, dim=1)
    outputs = torch.linspace(0.5 / size - 0.5, 0.5 - 0.5 / size, size, device=draws.device)
    to_middle = start.add(length, alpha=0.5) - torch.arange(0.5, side, device=draws.device)
    reach = length.clamp(min=size) * (length.sub(to_middle.abs(), alpha=2) > 0)
    span = length.addcmul(length, draws[:, FLIPS, None, None], value=-2)
    distances = to_middle.addcmul(span, outputs[:, None]).abs_()
    weights = reach.sub(distances, alpha=size).clamp_(min=0)
    return weights.div_(weights.sum(dim=3, keepdim=True))


def _shift_hue(x: Tensor, shifts: Tensor) -> Tensor:
    """Turns the HSV hexagon of x [B, 3, pixels], without the usual six-way branch.

    A colour lies 1 + (g + b - r - min) / chroma sixths from red, towards green when g > b. A
    channel is at its maximum within one sixth of its own hue, and at its minimum beyond two.
    `shifts` [B, 3, 1] is the turn, as a share of a circle, less each channel's own hue.
    """
    red, green, blue = x.split(1, dim=1)
    high, low = x.amax(dim=1, keepdim=True), x.amin(dim=1, keepdim=True)
    chroma = high - low
    from_red = (green + blue).sub_(red).sub_(low).div_(chroma.clamp(min=1e-12)).add_(1)
    away = shifts.add(from_red.copysign_(green - blue), alpha=1 / 6)
    fade = away.sub_(away.round()).abs_().sub_(1 / 6).clamp_(0, 1 / 6)
    return high.addcmul(fade, chroma, value=-6)
