"""What every kind of sweep has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from tradeoff.fields import INLINE, Limits, Positive, Seed
from tradeoff.store.shelves import Dataset
from tradeoff.store.store import Store
from tradeoff.sweep.document import Document
from tradeoff.sweep.graph import Graph, Input
from tradeoff.sweep.reading import fields_of, read, read_list, read_name
from tradeoff.training.settings import Runtime

MAX_STEPS = 50_000
COMMON_KEYS = ("kind", "name", "seeds", "resources", "runtime")


@dataclass(frozen=True)
class Request:
    """What one trial asks Ray for. A field left out takes its default."""

    gpu: Annotated[float, Limits(ge=0, le=1)] | None = None
    cpu: Positive | None = None


@dataclass(frozen=True)
class Resources:
    requests: Mapping[str, Request] = field(default_factory=dict, metadata=INLINE)
    """By kind of step."""
    max_gpus: float | None = None


@dataclass(frozen=True)
class Pins:
    """The versions that a submission starts with, by name. What the store lacks is absent."""

    datasets: Mapping[str, Dataset] = field(default_factory=dict)
    weights: Mapping[str, Input] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """A validated sweep file. A kind of sweep is a subclass, listed in `sweep.load.KINDS`."""

    kind: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]
    """Its top-level keys, besides COMMON_KEYS."""
    step_kinds: ClassVar[tuple[str, ...]]
    result_columns: ClassVar[tuple[str, ...]]
    """The columns that its results always have, even before any step is done."""
    rivals: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Pairs of fields of which only one may be given."""

    name: str
    seeds: tuple[int, ...]
    resources: Resources
    runtime: Runtime
    document: Document = field(repr=False, compare=False)

    @classmethod
    def read(cls, document: Document) -> "Sweep":
        raw = fields_of(document, document.tree, (*COMMON_KEYS, *cls.keys), ())
        sweep = cls(
            name=read_name(document, raw.get("name", document.path.stem), ("name",)),
            seeds=read_list(document, Seed, raw.get("seeds", "0"), ("seeds",)),
            resources=_read_resources(document, raw.get("resources"), cls.step_kinds),
            runtime=read(document, Runtime, raw.get("runtime"), ("runtime",)),
            document=document,
            **cls.read_own(document, raw),
        )
        if sweep.max_steps() > MAX_STEPS:
            raise document.error(
                (),
                f"expands to {sweep.max_steps():,} steps, and the limit is {MAX_STEPS:,}. "
                "Split it into several sweeps on one store",
            )
        return sweep

    @classmethod
    def read_own(cls, document: Document, raw: Mapping[str, Any]) -> dict[str, Any]:
        """The subclass's fields."""
        raise NotImplementedError

    def max_steps(self) -> int:
        """A bound that is quick to compute."""
        raise NotImplementedError

    def pin(self, store: Store) -> Pins:
        return Pins()

    def expand(self, pins: Pins) -> Graph:
        """A pure function. Raises InputError for settings that the data cannot meet."""
        raise NotImplementedError


def _read_resources(document: Document, raw: Any, kinds: tuple[str, ...]) -> Resources:
    given = fields_of(document, raw, (*kinds, "max_gpus"), ("resources",))
    cap = given.pop("max_gpus", None)
    return Resources(
        {kind: read(document, Request, raw, ("resources", kind)) for kind, raw in given.items()},
        None if cap is None else read(document, Positive, cap, ("resources", "max_gpus")),
    )
