"""What a training needs of a node, estimated without torch: GPU memory, and cores to decode."""

from collections.abc import Sequence

from tradeoff.models.backbones import Backbone
from tradeoff.models.methods.base import MethodSettings
from tradeoff.training.recipe import Recipe

BYTES_A_WEIGHT = 24
"""In float32: itself, its gradient, two moments, a momentum copy and a temporary."""
HEAD_WEIGHTS = 12e6
BYTES_AN_ACTIVATION = 3
"""Half precision, with the indices and the gradients that stand beside it."""
BYTES_A_PIXEL = 80
"""Of a view, while it is made."""
DECODED_PIXELS_A_SECOND, CUT_PIXELS_A_SECOND = 7e7, 1.4e8
"""On one core, of a photograph's central square and of a view."""


def view_sides(recipe: Recipe, method: MethodSettings) -> list[int]:
    small = method.small_crops(recipe.side)
    extra = [small.size] * small.count if small else []
    return [recipe.side] * (recipe.views or method.num_views) + extra


def backbone_gb(backbone: Backbone, sides: Sequence[int], batch: float) -> float:
    """The most that training it under a usual head takes on a GPU. It errs on the high side."""
    an_image = sum(
        BYTES_AN_ACTIVATION * backbone.footprint(side).activations + BYTES_A_PIXEL * side**2
        for side in sides
    )
    weights = backbone.footprint(sides[0]).weights + HEAD_WEIGHTS
    return (BYTES_A_WEIGHT * weights + batch * an_image) / 1e9


def training_gb(
    recipe: Recipe, backbone: Backbone, method: MethodSettings, num_images: int
) -> float:
    sides, batch = view_sides(recipe, method), recipe.batch_size
    passes = max(1, method.passes / method.num_views / 4)  # Rotation shows each view four times.
    loss = 16 * (batch * len(sides)) ** 2
    if method.needs_num_images:  # Its head has a class for every image.
        loss = (BYTES_A_WEIGHT * 2048 + 16 * batch) * num_images
    return backbone_gb(backbone, sides, passes * batch) + loss / 1e9


def decoding_seconds(stored_size: int, sides: Sequence[int]) -> float:
    """What one core takes to decode one photograph, and to cut views of these sides from it.

    A `stored_size` of 0 stands for images that are stored raw.
    """
    cut = sum(side**2 for side in sides)
    return (
        stored_size**2 / DECODED_PIXELS_A_SECOND + cut / CUT_PIXELS_A_SECOND if stored_size else 0
    )


def batch_for_a_gpu(num_images: int) -> int:
    """For `fast`, whose own 64 leaves a card idle. An epoch still has 40 updates or more."""
    return next((batch for batch in (512, 256, 128) if num_images >= 40 * batch), 64)
