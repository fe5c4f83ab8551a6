"""How long the driver bears with lost trials and with a store that does not answer."""

import time
from collections.abc import Callable
from typing import TypeVar

from tradeoff.errors import StoreError
from tradeoff.observer import Observer

T = TypeVar("T")
MAX_LOSSES = 10
"""In a row, with no new checkpoint between them. A step that advances is retried for ever."""
RETRY_SECONDS, OUTAGE_SECONDS = 2.0, 60.0


class Losses:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, int]] = {}

    def allow_retry(self, key: str, saved_updates: int = 0) -> bool:
        """Counts one more loss of the step's process or node."""
        before, losses = self._seen.get(key, (0, 0))
        losses = 1 if saved_updates > before else losses + 1
        self._seen[key] = max(before, saved_updates), losses
        return losses < MAX_LOSSES


class Outage:
    """An exception in a searcher would end every running trial, so a store's errors stop here."""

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
                self.observer.warn(f"The store failed, and will be tried again. {error}")
            self._error, self._next_try = error, time.monotonic() + RETRY_SECONDS
            return None
        self._error = None
        return result

    @property
    def lasting(self) -> StoreError | None:
        return self._error if time.monotonic() - self._began >= OUTAGE_SECONDS else None
