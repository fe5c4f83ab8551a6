"""Reading `pretrain.method` and `pretrain.backbone`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import islice, product
from typing import Any

from tradeoff.fields import INLINE, BelowOne, Positive
from tradeoff.models.settings import BACKBONES, METHODS, MethodSettings, timm_model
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

WHERE = ("pretrain",)


@dataclass(frozen=True)
class Rates:
    """Given for the whole grid or inside a method. Left out, they are the method's defaults."""

    learning_rate: Positive | None = None
    warmup: BelowOne | None = None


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
    options: Mapping[str, Any] = field(metadata=INLINE)
    rates: Rates = field(metadata=INLINE)
    defaults: MethodSettings = field(repr=False)
    code: Input | None = None

    def keyed(self) -> dict[str, Any]:
        return {"name": self.name, "options": dict(self.options), "code": self.code}


def _entries(document: Document, raw: Any, where: Where) -> list[tuple[Any, Where]]:
    if raw == []:
        raise document.error(where, "is an empty list. Give a value")
    return [(item, (*where, index)) for index, item in enumerate(as_list(raw))]


def read_backbones(document: Document, raw: Any) -> list[Backbone]:
    entries = _entries(document, raw, (*WHERE, "backbone"))
    backbones = [_backbone(document, item, where) for item, where in entries]
    refuse_repeats(document, [backbone.name for backbone in backbones], (*WHERE, "backbone"))
    return backbones


def _backbone(document: Document, raw: Any, where: Where) -> Backbone:
    text = read(document, str, raw, where)
    if timm_model(text):
        raise document.error(where, f"`{text}` cannot be pre-trained. To probe it, use `encoders`")
    if _is_own(text):
        return Backbone(text, read_plugin(document, text, where))
    return Backbone(read_choice(document, text, BACKBONES, where))


def _is_own(name: str) -> bool:
    """No built-in name has a dot, so that is an import path with the wrong mark."""
    return ":" in name or "." in name


def read_methods(document: Document, raw: Any) -> list[Variant]:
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
    own = _is_own(text)
    name = text if own else read_choice(document, text, METHODS, (*where, "name"))
    if not own:
        known = ("name", "label", *hints(Rates), *hints(METHODS[name]))
        fields_of(document, given, known, where)
    label = read(document, str, given.pop("label", None) or name, (*where, "label"))
    del given["name"]
    rates = read_grid(document, Rates, {key: given.pop(key, None) for key in hints(Rates)}, where)
    if own:
        choices = [
            (dict(zip(given, values, strict=True)), MethodSettings())
            for values in _own_grid(document, given, where)
        ]
        code = read_plugin(document, name, where, ("backbone", "num_features"), given)
    else:
        grid = read_grid(document, METHODS[name], given, where)
        code, choices = None, [(asdict(point.value), point.value) for point in grid]
    for rate, (options, defaults) in product(rates, choices):
        yield Variant(name, label, options, rate.value, defaults, code)


def _own_grid(document: Document, given: Mapping[str, Any], where: Where) -> list[tuple[Any, ...]]:
    """Every list is an axis, so an option that is itself a list must be nested."""
    for name in given:
        if not name.isidentifier():
            remedy = "Put a space after each colon, and use a point for decimals"
            raise document.error(where, f"`{name}` is no option's name. {remedy}")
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
