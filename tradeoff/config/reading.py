"""From a document's text to settings dataclasses, one at a time or as a grid."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from tradeoff.config import spelling
from tradeoff.config.document import Document, Where
from tradeoff.fields import INLINE
from tradeoff.specs import bare, hints

T = TypeVar("T")
MAX_GRID = 10_000


@dataclasses.dataclass(frozen=True)
class Combination(Generic[T]):
    """One choice of a value along each axis of a grid."""

    value: T = dataclasses.field(metadata=INLINE)
    axes: dict[str, Any] = dataclasses.field(repr=False)
    """Its value along each axis that has more than one."""


def read(document: Document, hint: Any, raw: Any, where: Where) -> Any:
    """A value of type `hint`, or an InputError that names the field."""
    typed = _typed(document, hint, raw, where)
    try:
        return _adapter(hint).validate_python(typed)
    except ValidationError as failure:
        error = failure.errors()[0]
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if error["type"] == "missing":
            problem = "is missing. Add it"
        elif error["type"] != "value_error":
            problem += f", not {error['input']}"
        share = error["type"] == "less_than_equal" and error["ctx"]["le"] == 1
        if share and error["input"] <= 100 and "gpu" not in error["loc"]:
            problem += f". For a percentage write {error['input']:g}%"
        fields = [part for part in error["loc"] if not str(part).startswith("constrained-")]
        raise document.error((*where, *fields), problem) from None


def read_grid(document: Document, cls: type[T], raw: Any, where: Where) -> list[Combination[T]]:
    """Every combination. A list is an axis, unless the field's own value is a list."""
    axes = list(_axes(document, cls, fields_of(document, raw, hints(cls), where), where, ()))
    if math.prod(len(values) for _, values in axes) > MAX_GRID:
        raise document.error(where, f"has over {MAX_GRID:,} combinations. Shorten its lists")
    paths = [path for path, values in axes if len(values) > 1]
    leaves = [path[-1] for path in paths]
    # An axis is named by its last part, unless another shares that.
    names = {".".join(path) if leaves.count(path[-1]) > 1 else path[-1]: path for path in paths}
    grid = []
    for items in product(*(values for _, values in axes)):
        chosen = raw
        for (path, _), item in zip(axes, items, strict=True):
            chosen = _with(chosen, path, item)
        value = read(document, cls, chosen, where)
        grid.append(Combination(value, {name: shown(value, path) for name, path in names.items()}))
    refuse_repeats(document, [combination.axes for combination in grid], where)
    return grid


def fields_of(document: Document, raw: Any, known: Iterable[str], where: Where) -> dict[str, Any]:
    """A mapping with only known keys. A key with no value counts as absent."""
    known = list(known)
    if not isinstance(raw, dict | None):
        raise document.error(where, f"must be a mapping, with keys from: {', '.join(known)}")
    for name in raw or {}:
        if name not in known:
            space = "Put a space after the colon. " if ":" in name else ""
            raise document.error(
                (*where, name), f"unknown key. {space}{spelling.suggest(name, known)}"
            )
    return {name: value for name, value in (raw or {}).items() if value is not None}


def read_name(document: Document, raw: Any, where: Where) -> str:
    name = spelling.one_spelling(raw) if isinstance(raw, str) else ""
    if not spelling.NAME.fullmatch(name):
        raise document.error(where, f"`{raw}` will not do: {spelling.NAME_RULE}")
    return name


def read_choice(document: Document, raw: Any, choices: Iterable[str], where: Where) -> str:
    choices, text = list(choices), read(document, str, raw, where)
    if found := spelling.match(text, choices):
        return found
    raise document.error(where, f"`{text}` is unknown. {spelling.suggest(text, choices)}")


def read_list(document: Document, hint: Any, raw: Any, where: Where) -> tuple[Any, ...]:
    """One value or several different ones."""
    if raw is None or raw == []:
        raise document.error(where, "needs at least one value")
    values = read(document, tuple[hint, ...], raw, where)
    refuse_repeats(document, values, where)
    return values


def refuse_repeats(document: Document, values: Sequence[Any], where: Where) -> None:
    seen = set()
    for value in values:
        if repr(value) in seen:
            raise document.error(where, f"lists {value} twice. Remove one")
        seen.add(repr(value))


def as_list(raw: Any) -> list[Any]:
    return raw if isinstance(raw, list) else [raw]


@cache
def _adapter(hint: Any) -> TypeAdapter:
    return TypeAdapter(hint)


def _typed(document: Document, hint: Any, raw: Any, where: Where) -> Any:
    """Text to the Python types that `hint` names. pydantic checks the rest."""
    hint = bare(hint)
    if dataclasses.is_dataclass(hint):
        given = fields_of(document, raw, hints(hint), where).items()
        for name, value in (raw or {}).items():
            if value is None and "none" in _words(hints(hint)[name]):
                raise document.error((*where, name), "is empty. Write `none`, or remove it")
        return {name: _typed(document, hints(hint)[name], v, (*where, name)) for name, v in given}
    if get_origin(hint) is tuple:
        items = [_typed(document, get_args(hint)[0], item, where) for item in as_list(raw)]
        if get_args(hint)[-1] is not ... and len(items) != len(get_args(hint)):
            raise document.error(where, f"must be a list of {len(get_args(hint))} numbers")
        return items
    if not isinstance(raw, str):
        problem = "needs a value" if raw is None else "takes one value, not a list or a mapping"
        raise document.error(where, problem)
    words = _words(hint)
    number = next(
        (kind for kind in map(bare, (hint, *get_args(hint))) if kind in (int, float)), None
    )
    if number and not spelling.match(raw, words):
        try:
            return spelling.number(raw, number)
        except ValueError as error:
            other = "".join(f", or write `{word}`" for word in words)
            raise document.error(where, f"{error}{other and '. Give a number' + other}") from None
    return words[read_choice(document, raw, words, where)] if words else raw


def _words(hint: Any) -> Mapping[str, Any]:
    """The spellings of a Literal, a bool, or a union of them."""
    if hint is bool:
        return spelling.TRUTHS
    if get_origin(hint) is Literal:
        return {str(value): value for value in get_args(hint)}
    return {word: value for option in get_args(hint) for word, value in _words(option).items()}


def _axes(
    document: Document, cls: Any, raw: Mapping[str, Any], where: Where, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    for name, value in raw.items():
        hint, here = bare(hints(cls)[name]), (*where, name)
        if dataclasses.is_dataclass(hint) and not isinstance(value, list):
            inner = fields_of(document, value, hints(hint), here)
            yield from _axes(document, hint, inner, here, (*path, name))
        elif value == [] and get_origin(hint) is not tuple:
            raise document.error(here, "is an empty list. Give a value")
        elif isinstance(value, list) and (get_origin(hint) is not tuple or _is_nested(value)):
            yield (*path, name), value


def _is_nested(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], list)


def _with(raw: Mapping[str, Any], path: tuple[str, ...], item: Any) -> dict[str, Any]:
    return {**raw, path[0]: _with(raw[path[0]], path[1:], item) if path[1:] else item}


def shown(value: Any, path: tuple[str, ...]) -> Any:
    """The field at `path`, as it appears in a column: a number, or text."""
    for name in path:
        value = getattr(value, name)
    if dataclasses.is_dataclass(value):
        changed = [f for f in dataclasses.fields(value) if getattr(value, f.name) != f.default]
        return ", ".join(f"{f.name}={shown(value, (f.name,))}" for f in changed) or "default"
    return str(list(value)) if isinstance(value, tuple) else value
