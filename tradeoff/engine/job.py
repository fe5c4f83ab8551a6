"""What a step's runner is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tradeoff.engine.sweep import Runtime
from tradeoff.specs import Ref
from tradeoff.store.cache import Cache
from tradeoff.store.checkpoints import Checkpoints
from tradeoff.store.markers import Marker
from tradeoff.store.store import Store


@dataclass(frozen=True)
class Job:
    """All that a runner needs besides its spec: where things are, and what it may use."""

    key: str
    out: Path
    """An empty folder. Files written here are kept with the finished step."""
    parents: Mapping[str, Marker]
    """By key."""
    inputs: Mapping[str, Mapping[str, Any]]
    """Each input's location, by digest."""
    report: Callable[[dict[str, Any]], None]
    """Sends a record to Tune and adds it to the history. Every record must have the same keys."""
    store: Store
    cache: Cache
    checkpoints: Checkpoints
    runtime: Runtime
    gpu_share: float
    """0 for a trial that holds no GPU."""
    threads: int
    rate_key: str
    shared_work: float
    """Of all the sweep's steps with that rate key, which can share one compilation."""
    hints: Mapping[str, Any]
    needs: Mapping[str, Mapping[str, Any]]
    """The spec of each disposable step that it reads, by key."""

    def parent(self, ref: Ref) -> Marker:
        return self.parents[ref.key]

    def location(self, ref: Ref) -> Mapping[str, Any]:
        return self.inputs[ref.key]

    def file(self, marker: Marker, name: str) -> Path:
        """A checked local path for a file of a finished step."""
        remedy = self.store.markers.remedy(marker.key)
        return self.cache.fetch(marker.folder, marker.files[name], remedy)


@dataclass(frozen=True)
class Outcome:
    """What a runner returns. All of it is JSON, with None for a missing number."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    info: dict[str, Any] = field(default_factory=dict)
    """What children and the report need to know."""
    metrics: dict[str, Any] = field(default_factory=dict)
    """Reported to Tune once the step is in the store."""
    ran: dict[str, Any] = field(default_factory=dict)
    """How it ran: `device`, `precision`, and the `earlier_seconds` of attempts before this."""
