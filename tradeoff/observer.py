"""How long work tells whoever is watching. This base class says nothing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Snapshot:
    """A submission at one moment."""

    done: int
    failed: int
    """Blocked steps included."""
    total: int
    running: dict[str, tuple[float | None, str]]
    """By title: the share done, if the step reports one, and its latest monitors."""
    elsewhere: int
    """Steps that another run holds."""
    seconds_left: float | None


class Observer:
    def say(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    def count(self, what: str, done: int, total: int) -> None:
        """Progress of work on the driver, such as preparing."""

    def show(self, snapshot: Snapshot) -> None:
        pass
