"""Keeping extracted features in the store while an unfinished step needs them."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from tradeoff.engine.graph import Step
from tradeoff.store.leases import Leases


class Needs:
    """Tells the trials of every run, through the leases, which features they may not trim."""

    def __init__(self, leases: Leases) -> None:
        self.leases = leases
        self._readers: dict[str, set[str]] = defaultdict(set)
        self._changed: set[str] = set()

    def add(self, unfinished: Iterable[Step], finished: Collection[str]) -> None:
        for step in unfinished:
            for need in step.needs:
                self._readers[need.key].add(step.key)
                if need.key in finished:
                    self._changed.add(need.key)

    def take_up(self, step: Step) -> None:
        """Protects a step's files before it writes them, if they are needed."""
        if self._readers.get(step.key):
            self._changed.add(step.key)
            self.publish()

    def finish(self, step: Step) -> None:
        for need in step.needs:
            self._readers[need.key].discard(step.key)
            if not self._readers[need.key]:
                self._changed.add(need.key)

    def publish(self) -> None:
        """Writes what has changed. If the store fails, it can be called again."""
        for key in list(self._changed):
            self.leases.mark_needed(key, bool(self._readers[key]))
            self._changed.remove(key)
