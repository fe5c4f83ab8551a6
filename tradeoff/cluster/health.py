"""Which of a cluster's nodes are sick. It knows nothing of steps, and never waits for a node.

A node that is at work is pinged every few seconds, and examined less often by a small task that
tries the store and its disks. An idle node is left alone, or no autoscaler would ever remove it.
"""

import math
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from time import monotonic

from tradeoff.cluster.resources import Amount
from tradeoff.observer import Observer

PING_SECONDS, MISSED_PINGS = 2.0, 2
CHECK_SECONDS, RECHECK_SECONDS, ANSWER_SECONDS = 20.0, 5.0, 60.0
LONGEST_PAUSE_SECONDS = 900.0
SILENT = "does not answer"


@dataclass(frozen=True)
class Host:
    """A node that is up, and has a CPU or a GPU."""

    id: str
    name: str
    shape: Amount


class Hosts:
    """The nodes, and the ways to ask them. This base class has none, which suits a local run."""

    can_grow = False

    def hosts(self) -> Sequence[Host]:
        return ()

    def refresh(self) -> None:
        """Asks at once which nodes are up."""

    def busy(self) -> Collection[str]:
        """Returns the ids of those on which something is reserved."""
        return ()

    def ping(self, host: Host) -> Future[bool]:
        raise NotImplementedError

    def examine(self, host: Host) -> Future[str | None]:
        """Starts the node's check. Its result is the node's fault, if it has one."""
        raise NotImplementedError


@dataclass
class Record:
    """What is known of one node. Its times are those of `monotonic`."""

    host: Host
    fault: str | None = None
    """What its last check found."""
    failures: int = 0
    """Checks in a row that it has failed."""
    sick_since: float = math.inf
    checked: float = -math.inf
    """When its last finished check began."""
    next_check: float = math.inf
    wanted: float = -math.inf
    """Someone waits for a check that begins after this."""
    check: tuple[float, Future[str | None]] | None = None
    ping: Future[bool] | None = None
    next_ping: float = -math.inf
    missed: int | None = None
    """Pings in a row. None until it has answered one, since a firewall may stop them all."""
    rest: tuple[float, str] = (-math.inf, "")
    """Until when it gets no work, and why."""

    @property
    def problem(self) -> str | None:
        return self.fault or (self.rest[1] if monotonic() < self.rest[0] else None)

    @property
    def silent(self) -> bool:
        return (self.missed or 0) >= MISSED_PINGS

    @property
    def confirmed(self) -> bool:
        """Whether its fault has lasted, so that its trials should leave."""
        return self.failures > 1


class Health:
    def __init__(self, hosts: Hosts, observer: Observer) -> None:
        self.hosts, self.observer = hosts, observer
        self.records: dict[str, Record] = {}
        self.sick: dict[str, str] = {}
        """The problem of each node that is to get no work, by its id."""
        self.last_pass = monotonic()
        """When a node last passed a check, or none was sick."""

    def update(self) -> None:
        """Collects the answers that have come, asks what is due, and names each change."""
        old, busy = self.records, self.hosts.busy()
        self.records = {host.id: old.get(host.id) or Record(host) for host in self.hosts.hosts()}
        for node, record in self.records.items():
            self._ping(record, node in busy)
            self._collect(record)
            self._ask(record, node in busy)
        sick = {node: r.problem for node, r in self.records.items() if r.problem}
        for node, record in self.records.items():
            if node in sick and node not in self.sick:
                name = record.host.name
                self.observer.warn(f"The node {name} {sick[node]}. It gets no work for now.")
            elif node in self.sick and node not in sick:
                self.observer.say(f"The node {record.host.name} gets work again.")
        if not sick and not self.sick:
            self.last_pass = monotonic()
        self.sick = sick

    def checked_since(self, node: str, moment: float) -> bool:
        """Says whether the node's state is known as of that moment. If not, it will be examined."""
        record = self.records[node]
        record.wanted = max(record.wanted, moment)
        return record.checked >= moment or record.silent

    def rest(self, node: str, reason: str, seconds: float) -> None:
        """Counts a node as sick for a while, whatever its checks say."""
        self.records[node].rest = monotonic() + seconds, reason
        self.update()

    def end_rest(self, node: str) -> None:
        if node in self.records:
            self.records[node].rest = -math.inf, ""

    def _ping(self, record: Record, busy: bool) -> None:
        if record.ping and record.ping.done():
            answered, record.ping = record.ping.result(), None
            if answered and record.silent:
                record.next_check = monotonic()
            if answered or record.missed is not None:
                record.missed = 0 if answered else (record.missed or 0) + 1
            if record.silent:
                self._conclude(record, SILENT, monotonic(), certain=True)
        watched = busy or record.missed != 0 or record.check
        if watched and not record.ping and monotonic() >= record.next_ping:
            record.ping, record.next_ping = self.hosts.ping(record.host), monotonic() + PING_SECONDS

    def _collect(self, record: Record) -> None:
        if record.check is None:
            return
        began, answer = record.check
        if answer.done():
            self._conclude(record, answer.result(), began)
        elif monotonic() - began > ANSWER_SECONDS:
            problem = f"has not finished a check of its disks and the store in {ANSWER_SECONDS:g} s"
            self._conclude(record, problem, began, certain=True)

    def _ask(self, record: Record, busy: bool) -> None:
        now = monotonic()
        if not record.fault:
            record.next_check = min(record.next_check, now + CHECK_SECONDS) if busy else math.inf
        due = now >= record.next_check or record.wanted > record.checked
        if due and not record.check and not record.silent:
            record.check = now, self.hosts.examine(record.host)

    def _conclude(
        self, record: Record, fault: str | None, began: float, certain: bool = False
    ) -> None:
        now = monotonic()
        if record.check:
            record.check[1].cancel()
        record.check, record.checked, record.fault = None, began, fault
        if fault is None:
            record.failures, record.sick_since, record.next_check = 0, math.inf, math.inf
            self.last_pass = now
            return
        record.failures += 1 + certain
        record.sick_since = min(record.sick_since, now)
        # Each check ends a node's idleness. So where an autoscaler could replace it, they thin out.
        longest = LONGEST_PAUSE_SECONDS if self.hosts.can_grow else CHECK_SECONDS
        pause = min(max(RECHECK_SECONDS, now - record.sick_since), longest)
        record.next_check = now + (pause if record.confirmed else 0)
