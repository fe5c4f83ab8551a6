"""Turns the searcher's events into progress and an estimate of the time left."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from tradeoff.cluster.resources import Amount, Capacity
from tradeoff.engine.graph import Step
from tradeoff.observer import Observer, Running, Snapshot
from tradeoff.store.markers import Marker

SHOW_EVERY_SECONDS = 0.5
MONITORS = {
    "loss": "loss {:.3f}",
    "spread": "spread {:.2f}",
    "images_per_second": "{:,.0f} images/s",
}


class Tracker:
    def __init__(
        self, steps: Mapping[str, Step], markers: Mapping[str, Marker], observer: Observer
    ) -> None:
        self.steps, self.markers, self.observer = steps, markers, observer
        self.demands: dict[str, Amount] = {}
        self._left: set[str] = set()
        self.failed: set[str] = set()
        """Blocked steps included."""
        self._queued: set[str] = set()
        self._latest: dict[str, Mapping[str, Any]] = {}
        """Each running step's last record."""
        self._losses: Counter[str] = Counter()
        self._shown = 0.0

    def add(self, demands: Mapping[str, Amount]) -> None:
        self.demands |= demands
        self._left |= demands.keys()

    def queue(self, key: str) -> None:
        self._queued.add(key)

    def start(self, key: str) -> None:
        self._queued.discard(key)
        self._latest[key] = {}

    def put_back(self, key: str) -> None:
        self._queued.discard(key)
        self._latest.pop(key, None)

    def advance(self, key: str, result: Mapping[str, Any]) -> None:
        self._latest[key] = result

    def finish(self, key: str, elsewhere: bool = False) -> None:
        self._left.discard(key)
        self.put_back(key)
        ran, title = self.markers[key].ran, self.steps[key].title
        took = "by another run" if elsewhere else f"in {ran['seconds']:.0f} s"
        self.observer.say(f"[{len(self.markers)}/{len(self.steps)}] {title}: done {took}")
        for warning in ran.get("warnings", ()):
            self.observer.warn(f"{title}: {warning}")

    def lose(self, key: str) -> None:
        self._losses[key] += 1
        times = f" ({self._losses[key]} times now)" if self._losses[key] > 1 else ""
        title = self.steps[key].title
        self.observer.warn(f"{title} lost its process or node{times}, and will resume.")

    def fail(self, key: str, cause: str, blocked: Collection[str]) -> None:
        self.put_back(key)
        self.failed |= {key, *blocked}
        self._left -= self.failed
        self.observer.warn(f"{self.steps[key].title} failed: {cause}")

    def show(self, capacity: Capacity, elsewhere: int) -> None:
        if time.monotonic() - self._shown < SHOW_EVERY_SECONDS + 1e-4 * len(self.steps):
            return
        self._shown = time.monotonic()
        running = [_running(self.steps[key], result) for key, result in self._latest.items()]
        counts = len(self.markers), len(self.failed), len(self.steps)
        starting = self._count_starting(capacity.present)
        others = starting, len(self._queued) - starting, elsewhere
        self.observer.show(Snapshot(*counts, running, *others, self.seconds_left(capacity.present)))

    def _count_starting(self, present: Amount) -> int:
        """Of the queued steps, those for which the nodes that are up have room."""
        room, count = sum((self.demands[key] * -1 for key in self._latest), present), 0
        for key in self._queued:
            if self.demands[key].fits(room):
                room, count = room + self.demands[key] * -1, count + 1
        return count

    def seconds_left(self, present: Amount) -> float | None:
        """Each kind at the pace that it has shown, spread over the nodes that are up."""
        pace, overall = self._paces()
        if overall is None or not self._left:
            return None
        load, longest = Amount(), 0.0
        for key in self._left:
            step, done = self.steps[key], self._latest.get(key, {}).get("progress", 0)
            seconds = step.work * (1 - done) * pace.get(step.kind, overall)
            load, longest = load + self.demands[key] * seconds, max(longest, seconds)
        if (load.cpus and not present.cpus) or (load.gpus and not present.gpus):
            return None
        return max(longest, load.cpus / (present.cpus or 1), load.gpus / (present.gpus or 1))

    def _paces(self) -> tuple[dict[str, float], float | None]:
        """Seconds for a unit of work: by kind, and in the kind with the most work left."""
        seconds: dict[str, float] = defaultdict(float)
        work: dict[str, float] = defaultdict(float)
        seen = [(key, marker.ran["seconds"], 1) for key, marker in self.markers.items()]
        seen += [(key, r["seconds"], r["progress"]) for key, r in self._latest.items() if r]
        largest = {s.kind: s.work for s in sorted(self.steps.values(), key=lambda s: s.work)}
        for key, spent, share in seen:
            step = self.steps[key]
            if step.work >= largest[step.kind] / 100:  # A tiny step's time is all overhead.
                seconds[step.kind] += spent
                work[step.kind] += share * step.work
        pace = {kind: seconds[kind] / work[kind] for kind in work if work[kind]}
        heaviest = max((self.steps[key] for key in self._left), key=lambda s: s.work, default=None)
        return pace, pace.get(heaviest.kind) if heaviest else None


def _running(step: Step, result: Mapping[str, Any]) -> Running:
    if not result:
        return Running(step.title)
    share = result["progress"]
    words = [f"update {result['step']:,} of {round(result['step'] / share):,}"]
    words += [text.format(result[name]) for name, text in MONITORS.items() if name in result]
    return Running(step.title, share, ", ".join(words), result["seconds"] * (1 - share) / share)
