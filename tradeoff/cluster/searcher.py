"""The Tune searcher: hands out a step when its parents are finished and there is room for it."""

import json
import random
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ray.tune.search import Searcher

from tradeoff.cluster.resources import Amount, Capacity, demand
from tradeoff.cluster.schedule import Schedule
from tradeoff.cluster.tracker import Tracker
from tradeoff.errors import StoreError
from tradeoff.observer import Observer
from tradeoff.steps.execute import Order
from tradeoff.store.checkpoints import saved_updates
from tradeoff.store.leases import Leases
from tradeoff.store.markers import choose
from tradeoff.sweep.survey import Survey, parent_digests

MAX_REPLAYS = 2
MAX_LOSSES = 10
"""In a row, with no new checkpoint between them. A step that advances is retried for ever."""
LEASE_POLL_SECONDS = 1.0


class StepSearcher(Searcher):
    """All that it knows comes from the store, so a new one can always take over."""

    def __init__(
        self, survey: Survey, leases: Leases, capacity: Callable[[], Capacity], observer: Observer
    ) -> None:
        super().__init__()
        self.sweep, self.store, self.markers = survey.sweep, survey.store, dict(survey.markers)
        self.leases, self.capacity, self.observer = leases, capacity, observer
        self.steps = {step.key or "": step for step in reversed(survey.graph.steps)}
        found = capacity()
        todo = {key: step for key, step in self.steps.items() if key not in self.markers}
        demands = {key: demand(step, self.sweep, found) for key, step in todo.items()}
        self.schedule = Schedule(survey.graph.steps, self.markers, demands)
        self.tracker = Tracker(self.steps, self.markers, demands, observer)
        self._to_replay = deque(self.markers)
        self._trials: dict[str, Order] = {}
        self._elsewhere: set[str] = set()
        self._next_poll = 0.0
        self._losses: dict[str, tuple[int, int]] = {}

    def suggest(self, trial_id: str) -> Any:
        order = self._next_step() or self._next_replay()
        self.tracker.show(self.capacity().present, len(self._elsewhere))
        if order is None:
            return Searcher.FINISHED if self._nothing_to_hand_out() else None
        self._trials[trial_id] = order
        labels = self.steps[order.key].labels
        readable = {**order.settings.get("recipe", {}), **labels}
        return {
            **readable,
            "kind": order.kind,
            "key": order.key,
            "order": json.dumps(asdict(order)),
        }

    @property
    def ended(self) -> bool:
        """False after Tune returns means that it was interrupted."""
        return self._nothing_to_hand_out() and not self._trials

    def _nothing_to_hand_out(self) -> bool:
        """FINISHED cannot be taken back, so not while a running step may yet need a retry."""
        return self.schedule.idle and not (self._elsewhere or self._to_replay)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        order = self._trials.get(trial_id)
        if order and not order.replay:
            self.tracker.advance(order.key, result)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Tune tells a searcher nothing about an error, so `on_trial_error` deals with those."""
        if not error:
            self.on_trial_error(trial_id, None, "it ended without finishing its step")

    def on_trial_error(self, trial_id: str, cause: str | None, details: str) -> None:
        """`cause` is the step's own error. None means that its process or its node was lost."""
        order = self._trials.pop(trial_id)
        key = order.key
        if order.replay:
            if cause:
                self.observer.warn(f"Cannot replay {self.steps[key].title}: {cause}")
            return
        if self._adopt(key):
            self.tracker.finish(key)
        elif cause is None and self._count_loss(key) < MAX_LOSSES:
            self.schedule.put_back(key)
            self.tracker.lose(key)
        else:
            last = details.strip().splitlines()[-1] if details.strip() else ""
            cause = cause or f"its process or node was lost {MAX_LOSSES} times in a row: {last}"
            self.schedule.drop(key)
            self.tracker.fail(key, cause, self.schedule.descendants(key))
            with suppress(StoreError):  # A full store may be the very cause, which is now shown.
                self.store.failures.record(key, cause, details)
        with suppress(StoreError):
            self.leases.release(key)

    def _next_step(self) -> Order | None:
        self._poll_leases()
        budget = self.capacity().budget(self.sweep.resources.max_gpus)
        while key := self.schedule.take(budget):
            if not self.leases.claim(key):
                self.schedule.drop(key)
                self._elsewhere.add(key)
            elif self._adopt(key):  # Another run has finished it since our survey.
                self.leases.release(key)
                self.tracker.finish(key, elsewhere=True)
                self._to_replay.append(key)
            else:
                self.store.failures.clear(key)
                self.tracker.start(key)
                return self._order(key, self.schedule.demands[key])
        return None

    def _next_replay(self) -> Order | None:
        replaying = sum(order.replay is not None for order in self._trials.values())
        if self._to_replay and replaying < MAX_REPLAYS:
            return self._order(self._to_replay.popleft(), Amount())
        return None

    def _order(self, key: str, amount: Amount) -> Order:
        return Order.of(self.steps[key], self.markers, amount.cpus, amount.gpus)

    def _adopt(self, key: str) -> bool:
        """Whether the store holds the step as finished. If so its children become ready."""
        parents = parent_digests(self.steps[key], self.markers)
        if marker := choose(self.store.markers.of(key), parents):
            self.markers[key] = marker
            self.schedule.finish(key)
        return marker is not None

    def _poll_leases(self) -> None:
        if self._elsewhere and time.monotonic() >= self._next_poll:
            # Two runs that backed off from each other must not come back in step.
            self._next_poll = time.monotonic() + LEASE_POLL_SECONDS * random.uniform(0.5, 1.5)
            for key in self._elsewhere - self.leases.elsewhere():
                self._elsewhere.remove(key)
                self.schedule.put_back(key)

    def _count_loss(self, key: str) -> int:
        updates, (before, losses) = (
            saved_updates(self.store.files, key),
            self._losses.get(key, (0, 0)),
        )
        self._losses[key] = updates, 1 if updates > before else losses + 1
        return self._losses[key][1]

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """There is nothing to restore."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its configuration into the experiment folder."""
        return {}
