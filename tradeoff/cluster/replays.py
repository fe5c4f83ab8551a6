"""The finished steps that Tune has yet to hear of, and what it is to hear."""

import json
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from tradeoff.engine.execute import Order
from tradeoff.engine.graph import Step
from tradeoff.engine.outcomes import last_records
from tradeoff.errors import DamagedError
from tradeoff.observer import Observer
from tradeoff.store.checkpoints import clear_checkpoints
from tradeoff.store.markers import Marker
from tradeoff.store.store import Store

TURN_SECONDS = 0.05
Records = list[dict[str, Any]]


def trial_config(step: Step, order: Order) -> dict[str, Any]:
    """Returns a trial's config: the step's settings for people to read, and its order."""
    readable = {**step.spec.config(), **step.labels}
    return readable | {"kind": order.kind, "key": order.key, "order": json.dumps(asdict(order))}


class Replays:
    def __init__(self, store: Store, markers: Mapping[str, Marker], observer: Observer) -> None:
        self.store, self.markers, self.observer = store, markers, observer
        self.keys = deque(markers)
        self._with_checkpoints: set[str] | None = None
        self._turn_ends: float | None = None

    def due(self, trials_live: bool) -> bool:
        """Tune hears no live trial while it replays, so the two take turns."""
        now = time.monotonic()
        self._turn_ends = self._turn_ends or now + TURN_SECONDS
        if not self.keys or (trials_live and now > self._turn_ends):
            self._turn_ends = None
        return self._turn_ends is not None

    def take(self, steps: Mapping[str, Step]) -> tuple[str, Records]:
        """If the store fails, the step stays the next one."""
        step, marker = steps[self.keys[0]], self.markers[self.keys[0]]
        if self._with_checkpoints is None:
            self._with_checkpoints = set(self.store.files.names("checkpoints"))
        if marker.key in self._with_checkpoints:  # Its trial died just after it had finished.
            clear_checkpoints(self.store.files, marker.key)
        parents, records = [self.markers[key] for key in marker.parents], []
        try:
            records += self.store.markers.history(marker)
        except DamagedError as error:
            self.observer.warn(f"Tune will lack the history of {step.title}: {error}")
        with suppress(DamagedError):  # The report will name it.
            records += last_records(self.store, marker, parents, step.metric_names, step.scorer)
        return self.keys.popleft(), records
