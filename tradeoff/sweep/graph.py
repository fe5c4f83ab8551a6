"""Steps, their keys, and the graph that they form."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tradeoff.store.keys import canonical, digest_of


@dataclass(frozen=True, eq=False)
class Input:
    """Something from outside the graph: a split of a data set, given weights, a user's code."""

    name: str
    digest: str | None
    """None until it is in the store."""
    location: Mapping[str, Any] | None = None
    """JSON that tells a trial where it is."""


class Unordered(tuple):
    """A list in a step's settings whose order must not matter."""


@dataclass(frozen=True, eq=False)
class Step:
    kind: str
    version: int
    """Raise it when the same settings come to give another result."""
    runner: str
    """`module:function` that takes a Job and returns an Outcome."""
    settings: Mapping[str, Any]
    """All that defines the result, and nothing else: JSON, in which an Input may stand for its
    digest and a Step, which is then a parent, for its key."""
    labels: Mapping[str, Any] = field(default_factory=dict)
    """Flat and readable, for Tune's config and for messages. Not keyed."""
    work: float = 1.0
    """Roughly its FLOPs. Longer chains start first."""
    gpus: float = 0.0
    """The share of a GPU that it takes by default, where there is one."""
    metric_names: Mapping[str, str] = field(default_factory=dict)
    """Tune's name for each final metric, by the runner's name. Empty: the runner's names."""
    alike: Any = None
    """JSON. Steps of one kind that agree in it take the same time for a unit of work."""

    @cached_property
    def pace(self) -> str:
        """Names the measured rate that prices it."""
        return digest_of([self.kind, _resolve(self.alike, "id")])

    @cached_property
    def id(self) -> str:
        """A hash like the key, but of the inputs' names, so that it needs no data."""
        return digest_of([self.kind, self.version, _resolve(self.settings, "id")])

    @cached_property
    def key(self) -> str | None:
        if any(not found.digest for found in self.inputs) or any(not p.key for p in self.parents):
            return None
        return digest_of([self.kind, self.version, self.resolved_settings])

    @property
    def resolved_settings(self) -> dict[str, Any]:
        """The plain JSON that is hashed, and that the runner gets."""
        return _resolve(self.settings, "key")

    @cached_property
    def parents(self) -> tuple["Step", ...]:
        return tuple({step.id: step for step in _find(self.settings, Step)}.values())

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(_find(self.settings, Input))

    @property
    def title(self) -> str:
        """Such as `probe plus-svhn moco_v2 resnet18 seed=0 cifar10`."""
        words = [
            value if isinstance(value, str) else f"{name}={value}"
            for name, value in self.labels.items()
            if value is not None
        ]
        return " ".join([self.kind, *words])


def _resolve(value: Any, by: str) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Step):
        return value.id if by == "id" else value.key
    if isinstance(value, Input):
        return value.name if by == "id" else value.digest
    if isinstance(value, Mapping):
        return {name: _resolve(item, by) for name, item in value.items()}
    items = [_resolve(item, by) for item in value]
    return sorted(items, key=canonical) if isinstance(value, Unordered) else items


def _find(value: Any, wanted: type) -> Iterator[Any]:
    if isinstance(value, wanted):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find(item, wanted)


class Graph:
    def __init__(self) -> None:
        self._steps: dict[str, Step] = {}
        self.results: list[tuple[Step, Mapping[str, Any]]] = []
        """The steps whose rows enter the results, each with the columns that go in front."""

    @property
    def steps(self) -> list[Step]:
        """Parents before their children."""
        return list(self._steps.values())

    def add(self, step: Step, columns: Mapping[str, Any] | None = None) -> Step:
        """Adds the step and its ancestors, once each. With `columns`, its rows are results."""
        if step.id not in self._steps:
            for parent in step.parents:
                self.add(parent)
            self._steps[step.id] = step
        if columns is not None:
            self.results.append((self._steps[step.id], columns))
        return self._steps[step.id]
