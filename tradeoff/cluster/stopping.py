"""Ctrl-C, SIGTERM and `ray job stop` all end a run the same way."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ray import tune

from tradeoff.cluster.searcher import StepSearcher
from tradeoff.errors import StoreError

SAVE_SECONDS = 60
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
ECHO_SECONDS = 2  # `timeout` signals its child and then the whole group, which is one request.


@contextmanager
def signals_interrupt() -> Iterator[None]:
    """Both signals raise KeyboardInterrupt. On leaving, it undoes the handlers of Ray and Tune."""
    before = {number: signal.getsignal(number) for number in (*STOP_SIGNALS, signal.SIGUSR1)}
    interrupt_on_signals()
    try:
        yield
    except SystemExit:  # While Ray starts, SIGTERM is Ray's, and its handler exits.
        raise KeyboardInterrupt from None
    finally:
        for number, handler in before.items():
            _handle(number, signal.SIG_DFL if handler is None else handler)


def interrupt_on_signals() -> None:
    for number in STOP_SIGNALS:
        _handle(number, signal.default_int_handler)


def stop_on_signals(stop: Callable[[], None]) -> None:
    """The first signal asks for an orderly end. A later one does not wait for it."""
    times: list[float] = []

    def handler(*_: object) -> None:
        times.append(time.monotonic())
        if times[-1] - times[0] > ECHO_SECONDS:
            raise KeyboardInterrupt
        stop()

    for number in STOP_SIGNALS:
        _handle(number, handler)


def _handle(number: int, handler: Any) -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(number, handler)


class SearcherStopper(tune.Stopper):
    """Ends the trials once the searcher has stopped and the trainings have saved their state.

    Tune's own Ctrl-C handler goes unheard for ten minutes while Tune waits for a suggestion.
    """

    def __init__(self, searcher: StepSearcher) -> None:
        self.searcher = searcher
        self._saving: set[str] = set()
        self._deadline: float | None = None

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        if not self.searcher.stopped:
            return False
        if self._deadline is None:
            self._deadline = time.monotonic() + SAVE_SECONDS
            self._ask_to_save()
        return time.monotonic() > self._deadline or self._saving.isdisjoint(self.searcher.trials)

    def _ask_to_save(self) -> None:
        if trainings := self.searcher.trainings:
            with suppress(StoreError):  # They could not save either.
                self.searcher.leases.announce_stop()
                self._saving = trainings
                self.searcher.observer.say(
                    "Stopping once the trainings have saved a checkpoint. To stop at once, "
                    "interrupt again."
                )
