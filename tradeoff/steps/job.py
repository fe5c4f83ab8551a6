"""What a step's runner is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tradeoff.store.cache import Cache
from tradeoff.store.checkpoints import Checkpoints
from tradeoff.store.markers import Marker
from tradeoff.store.store import Store
from tradeoff.training.settings import Runtime


@dataclass(frozen=True)
class Job:
    settings: dict[str, Any]
    """The step's settings, with a digest for each input and a key for each parent."""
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
    use_gpu: bool
    threads: int

    def parent_file(self, key: str, name: str) -> Path:
        """A checked local path."""
        marker = self.parents[key]
        return self.cache.fetch(marker.folder, marker.files[name], self.store.markers.remedy(key))


@dataclass(frozen=True)
class Outcome:
    """All of it is JSON, with None for a missing number."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    info: dict[str, Any] = field(default_factory=dict)
    """Facts for children and for the report."""
    metrics: dict[str, Any] = field(default_factory=dict)
    """Reported to Tune once the step is in the store."""
    ran: dict[str, Any] = field(default_factory=dict)
    """How it ran: `device`, `precision`, and the `earlier_seconds` of attempts before this."""
