"""How long work tells whoever is watching. This base class says nothing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Running:
    """A trial that has started. One that has reported no update has only a title."""

    title: str
    share: float | None = None
    monitors: str = ""
    seconds_left: float | None = None
    host: str | None = None
    """None in a run on one machine."""


@dataclass(frozen=True)
class Snapshot:
    """A submission at one moment."""

    done: int
    failed: int
    """Blocked steps included."""
    total: int
    running: list[Running]
    starting: int
    waiting: int
    """Trials for which no node has room."""
    elsewhere: int
    """Steps that another run holds."""
    seconds_left: float | None


class Observer:
    def say(self, message: str) -> None:
        pass

    def log(self, message: str) -> None:
        """A detail that belongs in a log, and that a terminal's live view stands in for."""

    def warn(self, message: str) -> None:
        pass

    def count(self, what: str, done: int, total: int) -> None:
        """Progress of work on the driver, such as preparing."""

    def show(self, snapshot: Snapshot) -> None:
        pass

    def begin(self, activity: str) -> None:
        """Names what is being done from now on, for work that has no progress to count."""


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def time_left(seconds: float | None) -> str:
    """Returns the end of a line of progress."""
    return "" if seconds is None else f", about {duration(seconds)} left"
