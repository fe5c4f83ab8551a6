"""Turns the searcher's events into lines for the log, and into progress for whoever watches."""

import platform
from collections import Counter
from collections.abc import Collection, Mapping
from time import monotonic
from typing import Any

from tradeoff.cluster.resources import Amount, Capacity
from tradeoff.cluster.time_left import Attempt, TimeLeft
from tradeoff.engine.cost import Waits
from tradeoff.engine.graph import Step
from tradeoff.observer import Observer, Running, Snapshot, time_left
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
        self.failed: set[str] = set()
        """Blocked steps included."""
        self._forecast: Waits = {}
        self._clock = TimeLeft()
        self._queued: set[str] = set()
        self._running: dict[str, Attempt] = {}
        self._losses: Counter[str] = Counter()
        self._shown = 0.0
        self._seconds_left: float | None = None

    def add(
        self, demands: Mapping[str, Amount], forecast: Waits, for_forecast: Mapping[str, Amount]
    ) -> None:
        """Takes in new steps, and the stand-ins for those that a search has yet to choose."""
        self.demands |= {**for_forecast, **demands}
        self._forecast = forecast
        for key, marker in self.markers.items():
            self._clock.learn(self.steps[key], marker.ran)

    def queue(self, key: str) -> None:
        self._queued.add(key)

    def start(self, key: str, host: str | None = None) -> None:
        self._queued.discard(key)
        self._running[key] = Attempt(monotonic(), host)

    def put_back(self, key: str) -> None:
        self._queued.discard(key)
        self._running.pop(key, None)

    def advance(self, key: str, result: Mapping[str, Any]) -> None:
        self._running[key].report(result, monotonic())

    def finish(self, key: str, elsewhere: bool = False) -> None:
        step, ran = self.steps[key], self.markers[key].ran
        attempt = self._running.get(key)
        self._clock.learn(step, ran, monotonic() - attempt.started if attempt else None)
        took = f"in {ran['seconds']:.0f} s{self._where(key)}"
        if elsewhere and not self._losses[key]:  # A trial that was given up may yet finish.
            took = "by another run"
        left = time_left(self._seconds_left if len(self.markers) < self._total else None)
        self.observer.log(f"[{len(self.markers)}/{self._total}] {step.title}: done {took}{left}")
        self.put_back(key)
        for warning in ran.get("warnings", ()):
            self.observer.warn(f"{step.title}: {warning}")

    def retry(self, key: str, cause: str | None, moved: bool = False) -> None:
        """Says that a step will run again. It was moved, or failed by its node, or else lost."""
        self._losses[key] += 1
        times = f" ({self._losses[key]} times now)" if self._losses[key] > 1 else ""
        what = "was stopped" if moved else "failed" if cause else "lost its process or node"
        because = f" Its error was: {cause}" if cause else ""
        title, where = self.steps[key].title, self._where(key)
        self.observer.warn(f"{title} {what}{where}{times}, and will resume.{because}")

    def fail(self, key: str, cause: str, blocked: Collection[str]) -> None:
        self.observer.warn(f"{self.steps[key].title} failed{self._where(key)}: {cause}")
        self.put_back(key)
        self.failed |= {key, *blocked}

    def show(self, capacity: Capacity, elsewhere: int) -> dict[str, Any] | None:
        """Shows the progress if that is due, and then also returns it as JSON, for `status`."""
        now = monotonic()
        if now - self._shown < SHOW_EVERY_SECONDS + 1e-4 * len(self.steps):
            return None
        self._shown = now
        ended = self.markers.keys() | self.failed
        left = [step for key, step in self.steps.items() if key not in ended]
        each = self._clock.of_steps([*left, *self._forecast], self.demands, self._running, now)
        self._seconds_left = self._clock.of_run(each, self.demands, self._forecast, capacity)
        running = {
            key: _running(self.steps[key], attempt, each.get(self.steps[key]))
            for key, attempt in self._running.items()
        }
        counts = len(self.markers), len(self.failed), self._total
        starting = self._count_starting(capacity.present)
        others = starting, len(self._queued) - starting, elsewhere
        self.observer.show(Snapshot(*counts, [*running.values()], *others, self._seconds_left))
        steps = {
            key: {"host": r.host or platform.node(), "progress": r.share}
            | {"seconds_left": r.seconds_left}
            for key, r in running.items()
        }
        return {"steps": steps}

    @property
    def _total(self) -> int:
        return len(self.steps) + len(self._forecast)

    def _where(self, key: str) -> str:
        attempt = self._running.get(key)
        return f" on {attempt.host}" if attempt and attempt.host else ""

    def _count_starting(self, present: Amount) -> int:
        """Counts the queued steps for which the nodes that are up have room."""
        room, count = sum((self.demands[key] * -1 for key in self._running), present), 0
        for key in self._queued:
            if self.demands[key].fits(room):
                room, count = room + self.demands[key] * -1, count + 1
        return count


def _running(step: Step, attempt: Attempt, seconds_left: float | None) -> Running:
    if not (record := attempt.record):
        return Running(step.title, seconds_left=seconds_left, host=attempt.host)
    share = record["progress"]
    words = [f"update {record['step']:,} of {round(record['step'] / share):,}"]
    words += [text.format(record[name]) for name, text in MONITORS.items() if name in record]
    return Running(step.title, share, ", ".join(words), seconds_left, attempt.host)
