"""The `pretrain` section: a grid of methods, backbones and recipes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import islice, product
from typing import Annotated, Any

from data_prep.catalog import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from tradeoff.data.settings import Augment
from tradeoff.fields import BelowOne, Count, Limits, NonNegative, Positive
from tradeoff.models.settings import BACKBONES, METHODS, MethodSettings, forward_flops
from tradeoff.sweep import spelling
from tradeoff.sweep.contrastive.plugins import read_plugin
from tradeoff.sweep.document import Document, Where
from tradeoff.sweep.graph import Input
from tradeoff.sweep.reading import (
    MAX_GRID,
    as_list,
    fields_of,
    hints,
    read,
    read_choice,
    read_grid,
    refuse_repeats,
)
from tradeoff.training.settings import Recipe

WHERE = ("pretrain",)
DEFAULT_EPOCHS, REFERENCE_BATCH = 800, 512


@dataclass(frozen=True)
class Rates:
    """Given for the whole grid or inside a method. Left out, they are the method's defaults."""

    learning_rate: Positive | None = None
    warmup: BelowOne | None = None


@dataclass(frozen=True)
class Schedule(Rates):
    epochs: Count | None = None
    steps: Count | None = None
    batch_size: Annotated[int, Limits(ge=2, le=2**16)] = 512
    image_size: Annotated[int, Limits(ge=MIN_IMAGE_SIZE, le=MAX_IMAGE_SIZE)] = 32
    momentum: BelowOne = 0.9
    weight_decay: NonNegative = 5e-4
    augment: Augment = field(default_factory=Augment)

    def __post_init__(self) -> None:
        if self.epochs and self.steps:
            raise ValueError("give `epochs` or `steps`, not both")


@dataclass(frozen=True)
class Backbone:
    name: str
    code: Input | None = None

    def keyed(self) -> dict[str, Any]:
        return {"name": self.name, "code": self.code}


@dataclass(frozen=True)
class Variant:
    """A method with one choice of its settings."""

    name: str
    label: str
    options: Mapping[str, Any]
    rates: Rates
    defaults: MethodSettings
    code: Input | None = None

    def keyed(self) -> dict[str, Any]:
        return {"name": self.name, "options": dict(self.options), "code": self.code}


@dataclass(frozen=True)
class Pretrain:
    """One point of the grid."""

    method: Variant
    backbone: Backbone
    schedule: Schedule
    axes: Mapping[str, Any]
    """Its place along every axis besides the method and the backbone."""

    def recipe(self, seed: int) -> Recipe:
        given, own, defaults = self.schedule, self.method.rates, self.method.defaults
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
        return forward_flops(self.backbone.name, self.schedule.image_size)


def read_pretrain(document: Document, raw: Any) -> tuple[Pretrain, ...]:
    given = fields_of(document, raw, ("method", "backbone", *hints(Schedule)), WHERE)
    methods = _read_methods(document, given.pop("method", "moco_v2"))
    backbones = _read_backbones(document, given.pop("backbone", "resnet18"))
    for name in hints(Rates):
        if name in given and any(getattr(method.rates, name) is not None for method in methods):
            raise document.error((*WHERE, name), "is also set inside a method. Set it in one place")
    schedules = read_grid(document, Schedule, given, WHERE)
    if len(methods) * len(backbones) * len(schedules) > MAX_GRID:
        raise document.error(WHERE, f"has over {MAX_GRID:,} combinations. Shorten its lists")
    return tuple(
        Pretrain(method, backbone, schedule.value, schedule.axes)
        for method, backbone, schedule in product(methods, backbones, schedules)
    )


def _entries(document: Document, raw: Any, where: Where) -> list[tuple[Any, Where]]:
    if raw == []:
        raise document.error(where, "is an empty list. Give a value")
    return [(item, (*where, index)) for index, item in enumerate(as_list(raw))]


def _read_backbones(document: Document, raw: Any) -> list[Backbone]:
    backbones = [
        Backbone(item, read_plugin(document, item, where))
        if isinstance(item, str) and ":" in item
        else Backbone(read_choice(document, item, BACKBONES, where))
        for item, where in _entries(document, raw, (*WHERE, "backbone"))
    ]
    refuse_repeats(document, [backbone.name for backbone in backbones], (*WHERE, "backbone"))
    return backbones


def _read_methods(document: Document, raw: Any) -> list[Variant]:
    section = (*WHERE, "method")
    entries = _entries(document, raw, section) if isinstance(raw, list) else [(raw, section)]
    variants = [found for item, where in entries for found in _variants(document, item, where)]
    counts = Counter(variant.label for variant in variants)
    labelled = [
        replace(variant, label=_distinct_label(variant, variants))
        if counts[variant.label] > 1
        else variant
        for variant in variants
    ]
    refuse_repeats(document, [variant.label for variant in labelled], section)
    return labelled


def _variants(document: Document, raw: Any, where: Where) -> Iterator[Variant]:
    given = dict(raw) if isinstance(raw, dict) else {"name": raw}
    text = read(document, str, given.get("name"), (*where, "name"))
    own = ":" in text
    name = text if own else read_choice(document, text, METHODS, (*where, "name"))
    if not own:
        known = ("name", "label", *hints(Rates), *hints(METHODS[name]))
        given = fields_of(document, given, known, where)
    label = read(document, str, given.pop("label", None) or name, (*where, "label"))
    del given["name"]
    rates = read_grid(document, Rates, {key: given.pop(key, None) for key in hints(Rates)}, where)
    if own:
        code = read_plugin(document, name, where)
        choices = [
            (dict(zip(given, values, strict=True)), MethodSettings())
            for values in _own_grid(document, given, where)
        ]
    else:
        grid = read_grid(document, METHODS[name], given, where)
        code, choices = None, [(asdict(point.value), point.value) for point in grid]
    for rate, (options, defaults) in product(rates, choices):
        yield Variant(name, label, options, rate.value, defaults, code)


def _own_grid(document: Document, given: Mapping[str, Any], where: Where) -> list[tuple[Any, ...]]:
    """Every list is an axis, so an option that is itself a list must be nested."""
    axes = [as_list(spelling.untyped(value)) for value in given.values()]
    grid = list(islice(product(*axes), MAX_GRID + 1))
    if not 0 < len(grid) <= MAX_GRID:
        raise document.error(where, f"must have from 1 to {MAX_GRID:,} combinations of options")
    return grid


def _distinct_label(variant: Variant, variants: list[Variant]) -> str:
    """Such as `moco_v2(temperature=0.2)`, with just the settings that tell it from the others."""
    mine, *rivals = (
        {"name": other.name, **other.options, **asdict(other.rates)}
        for other in [variant, *variants]
        if other.label == variant.label
    )
    differing = [name for name in mine if any(rival.get(name) != mine[name] for rival in rivals)]
    shown = [f"{name}={mine[name]}" for name in differing if mine[name] is not None]
    return f"{variant.label}({', '.join(shown)})" if shown else variant.label
