"""Lost trials, a store that is down and nodes that do not come: how long the driver waits."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from tradeoff.cluster.resources import Capacity
from tradeoff.errors import InputError, StoreError
from tradeoff.observer import Observer
from tradeoff.store.outages import OUTAGE_SECONDS, outage_notice

T = TypeVar("T")
MAX_LOSSES = 10
"""In a row, with no new checkpoint between them. A step that advances is retried for ever."""
RETRY_SECONDS = 5.0
NODE_WAIT, NODE_WAIT_SECONDS = "TRADEOFF_NODE_WAIT_S", 300


class LostTrials:
    """Counts the losses of each step since its last new checkpoint."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, int]] = {}

    def allow_retry(self, key: str, saved_updates: int = 0) -> bool:
        """Counts one more loss of the step's process or node."""
        before, losses = self._seen.get(key, (0, 0))
        losses = 1 if saved_updates > before else losses + 1
        self._seen[key] = max(before, saved_updates), losses
        return losses < MAX_LOSSES


class StoreOutage:
    """Retries what the store refuses, since an exception in a searcher would end every trial."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self._error: StoreError | None = None
        self._began = self._next_try = 0.0

    def attempt(self, action: Callable[[], T]) -> T | None:
        """None if the action failed or is not due. It must be safe to repeat."""
        if time.monotonic() < self._next_try:
            return None
        try:
            result = action()
        except StoreError as error:
            if self._error is None:
                self._began = time.monotonic()
                self.observer.warn(f"{outage_notice(OUTAGE_SECONDS)} {error}")
            self._error, self._next_try = error, time.monotonic() + RETRY_SECONDS
            return None
        self._error = None
        return result

    @property
    def lasting(self) -> StoreError | None:
        return self._error if time.monotonic() - self._began >= OUTAGE_SECONDS else None


class NodeShortage:
    """Notices that trials have waited long for a node. It lasts until one comes."""

    def __init__(self, observer: Observer, reason: Callable[[], str]) -> None:
        self.observer, self.reason, self.seconds = observer, reason, node_wait_seconds()
        self.waiting: dict[str, float] = {}
        """Since when, for each trial that has not started."""
        self.lasting = False
        self._num_nodes, self._checked, self._said = 0, 0.0, ""

    def update(self, capacity: Capacity) -> None:
        now = time.monotonic()
        if len(capacity.nodes) > self._num_nodes:
            self.lasting, self._checked = False, now
        self._num_nodes = len(capacity.nodes)
        if now - max(next(iter(self.waiting.values()), math.inf), self._checked) < self.seconds:
            return
        self.lasting, self._checked = True, now
        if (reason := self.reason()) != self._said:
            self._said = reason
            self.observer.warn(f"Trials have waited over {self.seconds:g} s for a node. {reason}")

    @property
    def nodes_ahead(self) -> int | None:
        """In a shortage one waiting trial keeps the autoscaler trying, and no queue builds up."""
        return int(not self.waiting) if self.lasting else None


def node_wait_seconds() -> float:
    text = os.environ.get(NODE_WAIT) or str(NODE_WAIT_SECONDS)
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise InputError(f"{NODE_WAIT} is `{text}`. Set it to a number of seconds, such as 300.")
