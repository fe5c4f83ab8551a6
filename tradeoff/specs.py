"""Specs as JSON, and back. A spec is a frozen dataclass whose fields enter a key."""

import hashlib
import json
import types
import typing
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

T = TypeVar("T")
LATER, KEY_LENGTH = "later", 20
PLAIN = (str, int, float, bool, types.NoneType)


def later(default: T) -> T:
    """Declares a field that was added after a release: at `default` it is absent from the JSON.

    So `default` must give the behaviour from before the field, and may never change.
    """
    return field(default=default, metadata={LATER: True})


class Ref:
    """Stands in a spec for something that has a key of its own: a parent step, or an input."""

    key: str
    """A digest of what defines it."""
    id: str
    """Like the key, but made from names, so that it needs no data."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: Any) -> dict[str, Any]:
        return {"type": "any"}


@dataclass(frozen=True)
class Stored(Ref):
    """A Ref as a trial gets it."""

    key: str


class Unordered(tuple[T, ...]):
    """A list in a spec whose order must not change the key."""


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def to_json(value: Any, by: Literal["key", "id"] = "key") -> Any:
    """Plain JSON, with each Ref as its key or its id."""
    if isinstance(value, PLAIN):
        return value
    if isinstance(value, Ref):
        return getattr(value, by)
    if (present := _present(value)) is not None:
        return {
            n: item if type(item) in PLAIN else to_json(item, by) for n, item in present.items()
        }
    if isinstance(value, Mapping):
        return {name: to_json(item, by) for name, item in value.items()}
    items = [to_json(item, by) for item in value]
    return sorted(items, key=canonical) if isinstance(value, Unordered) else items


def from_json(hint: Any, raw: Any) -> Any:
    """Undoes `to_json`. A base class with several subclasses picks one in its `class_for`."""
    hint = bare(hint)
    if raw is None:
        return None
    if hint is Ref:
        return Stored(raw)
    if get_origin(hint) in (tuple, Unordered):
        return get_origin(hint)(from_json(get_args(hint)[0], item) for item in raw)
    if not is_dataclass(hint):
        return raw
    cls: Any = hint.class_for(raw["name"]) if hasattr(hint, "class_for") else hint
    return cls(**{name: from_json(hints(cls)[name], item) for name, item in raw.items()})


def refs(value: Any) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
        return
    for item in value if isinstance(value, (list, tuple)) else (_present(value) or {}).values():
        if type(item) not in PLAIN:
            yield from refs(item)


def hints(cls: Any) -> dict[str, Any]:
    """A dataclass's field types, by name."""
    return _hints(cls)


def bare(hint: Any) -> Any:
    """A type without its limits and without `| None`."""
    if get_origin(hint) is Annotated:
        return bare(get_args(hint)[0])
    options = [option for option in get_args(hint) if option is not types.NoneType]
    union = get_origin(hint) in (typing.Union, types.UnionType)
    return bare(options[0]) if union and len(options) == 1 else hint


def _present(spec: Any) -> dict[str, Any] | None:
    """None for what is no dataclass."""
    if (absent_at := _absent_at(type(spec))) is None:  # type: ignore[arg-type]
        return None
    return {n: getattr(spec, n) for n, at in absent_at if at is MISSING or getattr(spec, n) != at}


@cache
def _absent_at(cls: Any) -> list[tuple[str, Any]] | None:
    if not is_dataclass(cls):
        return None
    return [(f.name, f.default if LATER in f.metadata else MISSING) for f in fields(cls)]


@cache
def _hints(cls: Any) -> dict[str, Any]:
    found = typing.get_type_hints(cls, include_extras=True)
    return {f.name: found[f.name] for f in fields(cls)}


def digest_of(value: Any) -> str:
    """The hash of plain JSON that every key is made with."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:KEY_LENGTH]
