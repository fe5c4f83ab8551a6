"""The random numbers behind each view, drawn on the host so that the step itself draws none."""

import numpy as np

from tradeoff.data.settings import Augment
from tradeoff.seeding import generator

# Columns of a view's draw. Brightness, contrast and saturation all have the form
# a * image + b * grey + c * mean(grey), and each image takes them and the hue shift in an order of
# its own. So there are three (a, b, c) slots on each side of the hue shift.
# The unused ones are neutral.
BOX = slice(0, 4)  # top, left, height, width
FLIP, HUE, GREY = 4, 5, 6
BLENDS = slice(7, 25)
NUM_COLUMNS = 25
CROP_TRIES = 10


def draw_views(
    augment: Augment, shape: tuple[int, int], image_size: int, seed: int, step: int
) -> np.ndarray:
    """float32 [views, images, NUM_COLUMNS] for `shape` = (views, images)."""
    rng, count = generator(seed, "views", step), shape[0] * shape[1]
    strength = np.array([augment.brightness, augment.contrast, augment.saturation, augment.hue])
    jitter = (2 * rng.random((count, 4)) - 1) * strength * (rng.random((count, 1)) < augment.jitter)
    draws = pack(
        boxes=_boxes(rng, count, image_size, augment),
        flip=rng.random(count) < augment.flip,
        factors=1 + jitter[:, :3],
        hue=jitter[:, 3],
        turns=rng.random((count, 4)).argsort(axis=1),
        grey=rng.random(count) < augment.greyscale,
    )
    return draws.reshape(*shape, NUM_COLUMNS)


def pack(
    boxes: np.ndarray,
    flip: np.ndarray,
    factors: np.ndarray,
    hue: np.ndarray,
    turns: np.ndarray,
    grey: np.ndarray,
) -> np.ndarray:
    """One row a view. `turns` says when (0 to 3) brightness, contrast, saturation and hue apply."""
    rows = np.arange(len(boxes))
    slots = np.where(turns[:, :3] < turns[:, 3:], turns[:, :3], turns[:, :3] + 2)
    blends = np.zeros((len(boxes), 6, 3))
    blends[:, :, 0] = 1
    blends[rows[:, None], slots, 0] = factors
    blends[rows, slots[:, 1], 2] = 1 - factors[:, 1]
    blends[rows, slots[:, 2], 1] = 1 - factors[:, 2]
    return np.column_stack([boxes, flip, hue, grey, blends.reshape(-1, 18)]).astype(np.float32)


def _boxes(rng: np.random.Generator, count: int, size: int, augment: Augment) -> np.ndarray:
    """As torchvision's RandomResizedCrop: the first of ten tries that fits, else a centre crop."""
    area = size * size * rng.uniform(*augment.crop_area, (count, CROP_TRIES))
    narrowest, widest = np.log(augment.crop_aspect)
    aspect = np.exp(rng.uniform(narrowest, widest, (count, CROP_TRIES)))
    heights, widths = np.rint(np.sqrt(area / aspect)), np.rint(np.sqrt(area * aspect))
    fits = (heights >= 1) & (heights <= size) & (widths >= 1) & (widths <= size)
    first = np.arange(count), fits.argmax(axis=1)
    sides = np.column_stack([heights[first], widths[first]])
    corners = np.floor(rng.random((count, 2)) * (size - sides + 1))

    nearest = float(np.clip(1.0, *augment.crop_aspect))
    centre = np.rint([size / max(nearest, 1), size * min(nearest, 1)]).clip(min=1)
    fallback = np.concatenate([(size - centre) // 2, centre])
    return np.where(fits.any(axis=1, keepdims=True), np.hstack([corners, sides]), fallback)
