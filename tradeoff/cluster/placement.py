"""Keeping steps off sick nodes, and telling a node's fault from a step's."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from time import monotonic

from tradeoff.cluster.checkup import BROKEN_DISK_OR_LINK, BROKEN_GPU, FULL_DISK
from tradeoff.cluster.health import Health, Host, Hosts
from tradeoff.cluster.resources import Amount, Capacity
from tradeoff.errors import ClusterError
from tradeoff.observer import Observer
from tradeoff.store.outages import OUTAGE_SECONDS

PLACING_SECONDS = 3
"""How long Ray gets to place a trial before we change what it asks for."""
GPU_REST_SECONDS, DISK_REST_SECONDS = 300, 60
"""How long a node gets no work after a fault that its check does not show."""
MAX_TRIES = 3
"""Of a step whose error looks like a node's, on nodes that then pass their check."""


@dataclass
class Place:
    """What a trial has asked for, and where it runs."""

    key: str
    amount: Amount
    avoids: tuple[str, ...]
    """The ids of nodes."""
    host: Host | None = None
    """None until Ray has placed it."""
    asked_at: float = field(default_factory=lambda: monotonic())

    def suits(self, other: "Place") -> bool:
        """Says whether Tune would let the other trial take over this one's process."""
        return (self.amount, self.avoids) == (other.amount, other.avoids)


@dataclass(frozen=True)
class Ending:
    """How a trial ended."""

    place: Place
    cause: str | None
    """Its error. None if its process or its node was lost."""
    details: str = ""
    moved: bool = False
    """Whether we ended it, because its node is sick."""
    time: float = field(default_factory=lambda: monotonic())


class Placement:
    def __init__(self, hosts: Hosts, observer: Observer) -> None:
        self.health = Health(hosts, observer)
        self._failed_on: dict[str, list[str]] = defaultdict(list)
        """For a step, the nodes that seemed sound and yet failed it."""

    @property
    def all_sick(self) -> bool:
        return bool(self.health.sick) and not any(self._sound())

    def usable(self, capacity: Capacity) -> Capacity:
        """Returns the capacity without the sick nodes."""
        if not self.health.sick:
            return capacity
        return replace(capacity, nodes=[h.shape for h in self._sound()], seen=capacity.shapes)

    def place(self, key: str, amount: Amount, freed: Place | None = None) -> Place:
        """Returns what a new trial is to ask for.

        To take over a `freed` process on a node that suits it, it must ask as that trial did.
        """
        avoided = self._to_avoid(key, amount)
        if freed and freed.host and freed.amount == amount and freed.host.id not in avoided:
            return Place(key, amount, freed.avoids)
        return Place(key, amount, tuple(sorted(avoided)))

    def host(self, node: str | None) -> Host | None:
        if node not in self.health.records:  # It may just have joined.
            self.health.hosts.refresh()
            self.health.update()
        record = self.health.records.get(node or "")
        return record.host if record else None

    def is_outdated(self, place: Place) -> bool:
        """Says whether a trial that has yet to start should ask again, for other nodes."""
        avoided = self._to_avoid(place.key, place.amount)
        if place.host:
            return place.host.id in avoided or place.host.id not in self.health.records
        asked = self.health.records.keys() & place.avoids
        return asked != avoided and monotonic() - place.asked_at > PLACING_SECONDS

    def must_leave(self, place: Place, store_answers: Callable[[], bool]) -> bool:
        """Says whether a running trial is to go on elsewhere.

        Where every node has the fault, or the driver too, it stays and waits for the store.
        """
        record = self.health.records.get(place.host.id) if place.host else None
        if not record or not record.confirmed:
            return False
        elsewhere = self._has_room(place.amount) or self.health.hosts.can_grow
        return record.silent or (elsewhere and store_answers())

    def can_judge(self, ending: Ending) -> bool:
        """Says whether the trial's node has been examined since it failed, and has that done."""
        answered = [self.health.checked_since(node, ending.time) for node in self._suspects(ending)]
        return ending.moved or all(answered)

    def blame_node(self, ending: Ending) -> bool:
        """Says whether a trial's error was its node's fault, so that the step may go on."""
        place, records = ending.place, self.health.records
        if place.host and place.host.id not in records:
            return True
        sick = any(records[node].fault for node in self._suspects(ending))
        return sick or self._blame_by_words(place, ending.cause or "")

    def is_lost(self, ending: Ending) -> bool:
        """Says whether the trial's node has left, or does not answer."""
        return all(self.health.records[node].silent for node in self._suspects(ending))

    def dead_end(self, places: list[Place]) -> ClusterError | None:
        """Returns the error to stop with, once all trials have long had only sick nodes."""
        stranded = [self._is_stranded(place) for place in places]
        if not stranded or not all(stranded):
            return None
        if monotonic() - self.health.last_pass < OUTAGE_SECONDS:
            return None
        records = self.health.records
        faults = "".join(f"\n  {records[n].host.name} {p}" for n, p in self.health.sick.items())
        return ClusterError(
            f"For {OUTAGE_SECONDS / 60:.0f} minutes no node has been fit to run a step:{faults}\n"
            "Finished steps and checkpoints are kept: mend that and run it again."
        )

    def _blame_by_words(self, place: Place, cause: str) -> bool:
        """Judges an error on a node that has passed its check, as one with a small disk does."""
        gpu, full = BROKEN_GPU.search(cause), FULL_DISK.search(cause)
        if not place.host or not (gpu or full or BROKEN_DISK_OR_LINK.search(cause)):
            return False
        (failed_on := self._failed_on[place.key]).append(place.host.id)
        if len(failed_on) >= MAX_TRIES:
            for node in failed_on:  # The error follows the step, so they were not at fault.
                self.health.end_rest(node)
            return False
        elsewhere = self._has_room(place.amount, failed_on) or self.health.hosts.can_grow
        if gpu and elsewhere:
            self.health.rest(
                place.host.id, f"seems to have a broken GPU ({gpu[0]})", GPU_REST_SECONDS
            )
        elif full and elsewhere:
            self.health.rest(place.host.id, "is short of disk space", DISK_REST_SECONDS)
        return True

    def _to_avoid(self, key: str, amount: Amount) -> set[str]:
        """Returns the sick nodes, and those that failed the step if another could take it."""
        avoided = set(self.health.sick)
        if (failed_on := self._failed_on.get(key)) and self._has_room(amount, failed_on):
            avoided |= self.health.records.keys() & failed_on
        return avoided

    def _suspects(self, ending: Ending) -> set[str]:
        """Returns the trial's node if it is still up, or all that it could have been put on."""
        place, up = ending.place, self.health.records.keys()
        return up & {place.host.id} if place.host else up - set(place.avoids)

    def _is_stranded(self, place: Place) -> bool:
        sick = (self.health.records[node].host for node in self.health.sick)
        would_fit = any(place.amount.fits(host.shape) for host in sick)
        return not place.host and would_fit and not self._has_room(place.amount)

    def _has_room(self, amount: Amount, besides: Collection[str] = ()) -> bool:
        """Says whether a sound node is large enough, be it free or not."""
        return any(amount.fits(h.shape) for h in self._sound() if h.id not in besides)

    def _sound(self) -> Iterator[Host]:
        return (r.host for node, r in self.health.records.items() if node not in self.health.sick)
