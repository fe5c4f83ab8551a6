"""Reading the three named parts of `pretrain`: its method, its backbone and its optimiser."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import islice, product
from typing import Any

from tradeoff.config import spelling
from tradeoff.config.document import Document, Where
from tradeoff.config.reading import (
    MAX_GRID,
    as_list,
    fields_of,
    read,
    read_choice,
    read_grid,
    refuse_repeats,
)
from tradeoff.fields import INLINE, BelowOne, NonNegative, Positive
from tradeoff.models.backbones import Backbone, built_in
from tradeoff.models.backbones.timm import timm_model
from tradeoff.models.methods import METHODS, MethodSpec
from tradeoff.specs import hints, to_json
from tradeoff.study.sections.plugins import read_plugin
from tradeoff.training.optimizers import Optimizer, optimizers


@dataclass(frozen=True)
class Rates:
    """The rates of an optimiser that depend on the method.

    Given for the whole grid or inside a method. Left out, they take their defaults.
    """

    learning_rate: Positive | None = None
    warmup: BelowOne | None = None


@dataclass(frozen=True)
class OptimizerRates(Rates):
    """The rates of an optimiser.

    Given for the whole grid or inside an optimiser.
    """

    momentum: BelowOne | None = None
    weight_decay: NonNegative | None = None


@dataclass(frozen=True)
class MethodChoice:
    """A method with one choice of its settings, and its name in the results."""

    name: str
    label: str
    options: Mapping[str, Any] = field(metadata=INLINE)
    rates: Rates = field(repr=False)
    code: Any = None

    @property
    def spec(self) -> MethodSpec:
        return MethodSpec(self.name, dict(self.options), self.code)


@dataclass(frozen=True)
class OptimizerChoice:
    """An optimiser with one choice of its settings, and its name in the results."""

    spec: Optimizer = field(metadata=INLINE)
    rates: OptimizerRates = field(repr=False)
    label: str = field(repr=False)


def _entries(document: Document, raw: Any, where: Where) -> Iterator[tuple[str, dict, Where]]:
    """The name and the other fields of each item, and where it stands."""
    if raw == []:
        raise document.error(where, "is an empty list. Give a value")
    for index, item in enumerate(as_list(raw)):
        here = (*where, index) if isinstance(raw, list) else where
        given = dict(item) if isinstance(item, dict) else {"name": item}
        named = (*here, "name") if isinstance(item, dict) else here
        yield read(document, str, given.pop("name", None), named), given, here


def _is_own(name: str) -> bool:
    """Tells whether a name stands for the user's own code.

    No built-in name has a dot, so that is an import path with the wrong mark.
    """
    return ":" in name or "." in name


def read_backbones(document: Document, raw: Any, section: Where) -> list[Backbone]:
    backbones: list[Backbone] = []
    for name, given, where in _entries(document, raw, section):
        code = None
        if "/" in name and not timm_model(name):
            remedy = f"Write `timm/NAME`. To start from those weights, write `init: {name}`"
            raise document.error(where, f"`{name}` is no backbone. {remedy}")
        if not timm_model(name) and _is_own(name):
            code = read_plugin(document, name, where)
        elif not timm_model(name):
            name = read_choice(document, name, built_in(), where)
        family = Backbone.class_for(name)
        settings = [n for n in hints(family) if n not in ("code", "keep_blocks", "arguments")]
        given = fields_of(document, given, settings, where)
        grid = read_grid(document, family, given | {"name": name}, where)
        backbones += [replace(combination.value, code=code) for combination in grid]
    refuse_repeats(document, [backbone.label for backbone in backbones], section)
    return backbones


def read_optimizers(document: Document, raw: Any, section: Where) -> list[OptimizerChoice]:
    choices = []
    for name, given, where in _entries(document, raw, section):
        name = read_choice(document, name, optimizers(), where)
        cls = Optimizer.class_for(name)
        given = fields_of(document, given, [*hints(cls), *hints(OptimizerRates)], where)
        shared = {key: given.pop(key, None) for key in hints(OptimizerRates)}
        grids = (
            read_grid(document, cls, given, where),
            read_grid(document, OptimizerRates, shared, where),
        )
        for own, rates in product(*grids):
            defaults, values = asdict(cls(name)), asdict(own.value) | asdict(rates.value)
            changed = [f"{n}={v}" for n, v in values.items() if v != defaults.get(n)]
            label = f"{name}({', '.join(changed)})" if changed else name
            choices.append(OptimizerChoice(own.value, rates.value, label))
    refuse_repeats(document, [choice.label for choice in choices], section)
    return choices


def read_methods(document: Document, raw: Any, section: Where) -> list[MethodChoice]:
    choices = [
        choice
        for entry in _entries(document, raw, section)
        for choice in _method_choices(document, *entry)
    ]
    counts = Counter(choice.label for choice in choices)
    labelled = [
        replace(choice, label=_distinct_label(choice, choices))
        if counts[choice.label] > 1
        else choice
        for choice in choices
    ]
    refuse_repeats(document, [choice.label for choice in labelled], section)
    return labelled


def _method_choices(
    document: Document, text: str, given: dict[str, Any], where: Where
) -> Iterator[MethodChoice]:
    own = _is_own(text)
    name = text if own else read_choice(document, text, METHODS, (*where, "name"))
    if not own:
        fields_of(document, given, ("name", "label", *hints(Rates), *hints(METHODS[name])), where)
    label = read(document, str, given.pop("label", None) or name, (*where, "label"))
    rates = read_grid(document, Rates, {key: given.pop(key, None) for key in hints(Rates)}, where)
    if own:
        grid = [dict(zip(given, row, strict=True)) for row in _own_grid(document, given, where)]
        code = read_plugin(document, name, where, ("backbone", "num_features"), given)
    else:
        combinations = read_grid(document, METHODS[name], given, where)
        code, grid = None, [to_json(combination.value) for combination in combinations]
    for rate, options in product(rates, grid):
        yield MethodChoice(name, label, options, rate.value, code)


def _own_grid(document: Document, given: Mapping[str, Any], where: Where) -> list[tuple[Any, ...]]:
    """Expands the options of the user's own method to a grid.

    Every list is an axis, so an option that is itself a list must be nested.
    """
    for name in given:
        if not name.isidentifier():
            remedy = "Put a space after each colon, and use a point for decimals"
            raise document.error(where, f"`{name}` is no option's name. {remedy}")
    axes = [as_list(spelling.untyped(value)) for value in given.values()]
    grid = list(islice(product(*axes), MAX_GRID + 1))
    if not 0 < len(grid) <= MAX_GRID:
        raise document.error(where, f"must have from 1 to {MAX_GRID:,} combinations of options")
    return grid


def _distinct_label(choice: MethodChoice, choices: list[MethodChoice]) -> str:
    """Labels it as `moco_v2(temperature=0.2)`, with just the settings that tell it from others."""
    mine, *rivals = (
        {"name": other.name, **other.options, **asdict(other.rates)}
        for other in [choice, *choices]
        if other.label == choice.label
    )
    differing = [name for name in mine if any(rival.get(name) != mine[name] for rival in rivals)]
    shown = [f"{name}={mine[name]}" for name in differing if mine[name] is not None]
    return f"{choice.label}({', '.join(shown)})" if shown else choice.label
