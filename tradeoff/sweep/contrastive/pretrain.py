"""The `pretrain` section: a grid of methods, backbones and recipes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Annotated, Any

from data_prep.catalog import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from tradeoff.data.settings import Augment
from tradeoff.fields import INLINE, BatchSize, BelowOne, Count, Limits, NonNegative
from tradeoff.models.settings import forward_flops
from tradeoff.sweep.contrastive.models import (
    WHERE,
    Backbone,
    Rates,
    Variant,
    read_backbones,
    read_methods,
)
from tradeoff.sweep.document import Document
from tradeoff.sweep.reading import (
    MAX_GRID,
    fields_of,
    hints,
    read_grid,
)
from tradeoff.training.settings import Recipe

DEFAULT_EPOCHS, REFERENCE_BATCH = 800, 512


@dataclass(frozen=True)
class RecipeFields(Rates):
    """A recipe as the file gives it, before a method's defaults and a seed fill it in."""

    epochs: Count | None = None
    steps: Count | None = None
    batch_size: BatchSize = 512
    image_size: Annotated[int, Limits(ge=MIN_IMAGE_SIZE, le=MAX_IMAGE_SIZE)] = 32
    momentum: BelowOne = 0.9
    weight_decay: NonNegative = 5e-4
    augment: Augment = field(default_factory=Augment)

    def __post_init__(self) -> None:
        if self.epochs and self.steps:
            raise ValueError("give `epochs` or `steps`, not both")


@dataclass(frozen=True)
class Pretrain:
    """One point of the grid."""

    method: Variant
    backbone: Backbone
    given: RecipeFields = field(metadata=INLINE)
    axes: Mapping[str, Any] = field(repr=False)
    """Its place along every axis besides the method and the backbone."""

    def recipe(self, seed: int) -> Recipe:
        given, own, defaults = self.given, self.method.rates, self.method.defaults
        default_rate = defaults.learning_rate * given.batch_size / REFERENCE_BATCH
        return Recipe(
            batch_size=given.batch_size,
            image_size=given.image_size,
            learning_rate=own.learning_rate or given.learning_rate or default_rate,
            warmup=next(w for w in (own.warmup, given.warmup, defaults.warmup) if w is not None),
            momentum=given.momentum,
            weight_decay=given.weight_decay,
            augment=given.augment,
            seed=seed,
            epochs=None if given.steps else given.epochs or DEFAULT_EPOCHS,
            steps=given.steps,
        )

    @property
    def forward_flops(self) -> float:
        return forward_flops(self.backbone.name, self.given.image_size)


def read_pretrain(document: Document, raw: Any) -> tuple[Pretrain, ...]:
    given = fields_of(document, raw, ("method", "backbone", *hints(RecipeFields)), WHERE)
    methods = read_methods(document, given.pop("method", "moco_v2"))
    backbones = read_backbones(document, given.pop("backbone", "resnet18"))
    for name in hints(Rates):
        if name in given and any(getattr(method.rates, name) is not None for method in methods):
            raise document.error((*WHERE, name), "is also set inside a method. Set it in one place")
    recipes = read_grid(document, RecipeFields, given, WHERE)
    if len(methods) * len(backbones) * len(recipes) > MAX_GRID:
        raise document.error(WHERE, f"has over {MAX_GRID:,} combinations. Shorten its lists")
    return tuple(
        Pretrain(method, backbone, recipe.value, recipe.axes)
        for method, backbone, recipe in product(methods, backbones, recipes)
    )
