"""What every kind of sweep has."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np

from tradeoff.config.document import Document, Where
from tradeoff.config.reading import fields_of, read, read_list, read_name
from tradeoff.engine.graph import Graph, Input, Spec, Step
from tradeoff.evaluation.task import Task
from tradeoff.fields import INLINE, Limits, NonNegative, Positive, Seed
from tradeoff.observer import Observer
from tradeoff.store.datasets import Dataset
from tradeoff.store.markers import Marker
from tradeoff.store.store import Store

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
class Runtime:
    """How a run is carried out. None of it enters a key."""

    checkpoint_seconds: Positive = 120.0
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    compile: Literal["auto"] | bool = "auto"
    capture: bool = True
    """Whether a GPU replays the step as a CUDA graph."""
    features_gb: NonNegative = 10.0
    """The most that the store keeps of extracted features."""


@dataclass(frozen=True)
class Pins:
    """The versions of a sweep's inputs that a run starts with and keeps to."""

    datasets: Mapping[str, Dataset] = field(default_factory=dict)
    """By name. Those that are not prepared are absent."""
    weights: Mapping[str, Input] = field(default_factory=dict)
    """By source."""
    tasks: Mapping[str, Task] = field(default_factory=dict)
    """The labels of those data sets that are scored on."""
    copies: Mapping[tuple[str, str], np.ndarray] = field(default_factory=dict)
    """What `study.copies` has found."""
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Of the training and then the unlabeled images, for each source that holds such a copy."""


@dataclass(frozen=True)
class Ended:
    """The steps that have ended, from which a graph may grow."""

    markers: Mapping[str, Marker] = field(default_factory=dict)
    failed: Collection[str] = ()
    """The keys of failed steps, and of those that they block."""

    def covers(self, steps: Sequence[Step]) -> bool:
        """Whether there are steps, and all have ended."""
        return bool(steps) and all(s.key in self.markers or s.key in self.failed for s in steps)


NOTHING_ENDED = Ended()


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """A validated sweep file. A kind of sweep is a subclass, listed in `workflow.load.KINDS`."""

    kind: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]
    """Its top-level keys, besides COMMON_KEYS."""
    step_kinds: ClassVar[tuple[type[Spec], ...]]
    result_columns: ClassVar[tuple[str, ...]]
    """The columns that its results always have, even before any step is done."""
    findings: ClassVar[str]
    """`module:function` that takes a Survey and the results, and returns the report's Findings."""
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

    @property
    def datasets(self) -> list[str]:
        """Names all the data sets that it reads."""
        return []

    @property
    def tasks(self) -> tuple[str, ...]:
        """The data sets whose labels it uses."""
        return ()

    @property
    def outside_weights(self) -> dict[str, Where]:
        """The timm models and exported folders that it reads, with the field that names each."""
        return {}

    def pin(
        self,
        store: Store,
        observer: Observer | None = None,
        versions: Mapping[str, Dataset] | None = None,
    ) -> Pins:
        """The versions of its inputs that the store holds now, or else those `versions`."""
        return Pins()

    def completed(self, pins: Pins) -> Self:
        """Returns a copy with the defaults that follow from its inputs filled in."""
        return self

    def expand(self, pins: Pins, ended: Ended = NOTHING_ENDED) -> Graph:
        """A pure function. Raises InputError for settings that the data cannot meet.

        A graph that `awaits` steps is contained in the one that their ends give.
        """
        raise NotImplementedError


def _read_resources(document: Document, raw: Any, specs: tuple[type[Spec], ...]) -> Resources:
    given = fields_of(document, raw, [*(spec.kind for spec in specs), "max_gpus"], ("resources",))
    cap = given.pop("max_gpus", None)
    return Resources(
        {kind: read(document, Request, raw, ("resources", kind)) for kind, raw in given.items()},
        None if cap is None else read(document, Positive, cap, ("resources", "max_gpus")),
    )
