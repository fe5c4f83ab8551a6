"""Asking a cluster what nodes it has, what nodes it could start, and what they can see."""

import math
import os
import socket
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tradeoff.cluster.autoscalers import EXAMPLE, OVERRIDE, declared_types, found_types
from tradeoff.cluster.checkup import examine
from tradeoff.cluster.health import Host, Hosts
from tradeoff.cluster.ray_internals import free_resources, launch_failure
from tradeoff.cluster.resources import Amount, Capacity, NodeType
from tradeoff.engine.execute import UnseenStore
from tradeoff.errors import ClusterError
from tradeoff.observer import Observer
from tradeoff.store.credentials import redact
from tradeoff.store.store import FORMAT_FILE, Store

HEAD = "node:__internal_head__"
DAEMONS = ("raylet", "gcs_server")
REFRESH_SECONDS = 1.0
PING_TIMEOUT_SECONDS, PINGS_AT_ONCE = 4.0, 32
ASK_SECONDS = 600  # A node may first have to install the job's runtime environment.
NAMES_SHOWN = 16
HOW_TO_DECLARE = f"If it can grow, list its worker types in {OVERRIDE}, as in {EXAMPLE}."


class Nodes(Hosts):
    """Call it for the present capacity. Raises ClusterError once the driver's own node is lost."""

    def __init__(
        self, types: list[NodeType], store: Store, observer: Observer, on_cluster: bool = True
    ) -> None:
        self.types, self.store, self.observer = types, store, observer
        self.can_grow, self._on_cluster = bool(types), on_cluster
        self._open = on_cluster and "SLURM_JOB_ID" not in os.environ  # An allocation never grows.
        children = [] if on_cluster else psutil.Process().children()
        self._daemons = {child.name(): child for child in children if _is_daemon(child)}
        self._here = ray.get_runtime_context().get_node_id()
        self._capacity = Capacity([])
        self._refreshed = -math.inf
        self._hosts: dict[str, Host] = {}
        self._raylets: dict[str, tuple[str, int]] = {}
        self._busy: set[str] = set()
        self._pings = ThreadPoolExecutor(PINGS_AT_ONCE, "ping")

    def __call__(self) -> Capacity:
        if time.monotonic() - self._refreshed >= REFRESH_SECONDS:
            alive = self._checked()
            shapes = [Amount.of(node["Resources"]) for node in alive]
            self._capacity = Capacity(shapes, self.types, self._capacity.shapes, self._open)
            if self._on_cluster:
                self._follow(alive)
            self._refreshed = time.monotonic()
        return self._capacity

    def refresh(self) -> None:
        if self._on_cluster:
            self._follow(self._checked())

    def hosts(self) -> Sequence[Host]:
        return list(self._hosts.values())

    def busy(self) -> Collection[str]:
        return self._busy

    def ping(self, host: Host) -> Future[bool]:
        """Tries the port of its raylet. Ray itself takes over a minute to give a host up."""
        return self._pings.submit(_accepts, self._raylets[host.id])

    def examine(self, host: Host) -> Future[str | None]:
        task, answer = _ask(host.id, examine, self.store.location), Future[str | None]()

        def relay(done: Future[str | None]) -> None:
            error = done.exception()
            with suppress(InvalidStateError):  # It has been given up.
                answer.set_result(_failed_check(error) if error else done.result())

        task.future().add_done_callback(relay)
        answer.add_done_callback(lambda _: answer.cancelled() and ray.cancel(task, force=True))
        return answer

    def _follow(self, alive: list[dict[str, Any]]) -> None:
        """Notes which workers are up and at work, and names those that have joined or left."""
        before, self._hosts, free = self._hosts, {}, free_resources()
        for node in alive:
            host = Host(node["NodeID"], node["NodeManagerHostname"], Amount.of(node["Resources"]))
            if host.shape != Amount():
                self._hosts[host.id] = host
                self._raylets[host.id] = node["NodeManagerAddress"], node["NodeManagerPort"]
                if host.id not in before and self._refreshed > -math.inf:
                    self.observer.say(f"The node {host.name} has joined, with {host.shape}.")
        for node_id in before.keys() - self._hosts.keys():
            self.observer.say(f"The node {before[node_id].name} has left.")
        self._busy = {
            host.id for host in self.hosts() if Amount.of(free.get(host.id, {})) != host.shape
        }

    def why_none_come(self) -> str:
        with suppress(ray.exceptions.RayError):
            if failure := _on_head(launch_failure, _head()["RayletSocketName"]):
                return f"The autoscaler's last error: {redact(failure)}"
        if not self.types:
            return "No autoscaler is known, so a node must join or other work must end."
        return "The autoscaler reports no error. `ray status -v` on the head shows its state."

    def _checked(self) -> list[dict[str, Any]]:
        for name, process in self._daemons.items():  # First, since Ray would not answer.
            if not _is_daemon(process):
                raise _lost(f"its process `{name}` ended")
        nodes = ray.nodes()
        for node in nodes:
            if node["NodeID"] == self._here and not node["Alive"]:
                raise _lost(node.get("DeathReasonMessage") or "it stopped answering")
        return [node for node in nodes if node["Alive"]]


def _accepts(address: tuple[str, int]) -> bool:
    with suppress(OSError), socket.create_connection(address, PING_TIMEOUT_SECONDS):
        return True
    return False


def _failed_check(error: BaseException) -> str:
    if isinstance(error, ray.exceptions.WorkerCrashedError):
        return "cannot start a process, as happens when its disk or its memory is full"
    last_line = str(error).strip().rpartition("\n")[2]
    return f"cannot run a task ({type(error).__name__}: {redact(last_line)})"


def _is_daemon(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE and process.name() in DAEMONS
    return False


def _lost(cause: str) -> ClusterError:
    return ClusterError(
        f"The Ray node of this run died: {cause}. A lack of memory is the usual reason. Finished "
        "steps and checkpoints are kept: run it again to go on."
    )


def cluster_nodes(store: Store, observer: Observer) -> Nodes:
    """Says what it found, so that a sweep never falls back to CPUs unannounced."""
    types, problem = declared_types(), None
    if types is None:
        port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
        types, problem = _on_head(found_types, port)
    if problem:
        observer.warn(f"Cannot read the autoscaler's configuration: {problem}")
    nodes = Nodes(types, store, observer)
    offers = "; ".join(f"{kind.max_count} nodes of {kind.shape}" for kind in types)
    growth = f"It can grow to {offers}." if types else f"Found no autoscaler. {HOW_TO_DECLARE}"
    present, names = nodes().present, sorted(host.name for host in nodes.hosts())
    where = f" on {', '.join(names)}" if 0 < len(names) <= NAMES_SHOWN else ""
    observer.say(f"The cluster has {present}{where}. {growth}")
    return nodes


def check_store_is_shared(store: Store) -> None:
    """Asks the nodes that are up. One that comes later checks when its first trial starts."""
    if not store.files.is_folder:
        return
    here = ray.get_runtime_context().get_node_id()
    others = [
        node
        for node in _alive()
        if node["NodeID"] != here and Amount.of(node["Resources"]) != Amount()
    ]
    marker = store.files.path(FORMAT_FILE)
    answers = [_ask(node["NodeID"], lambda path: Path(path).exists(), marker) for node in others]
    for node, answer in zip(others, answers, strict=True):
        with suppress(ray.exceptions.RayError):  # It has just left.
            if not ray.get(answer, timeout=ASK_SECONDS):
                raise UnseenStore.on(node["NodeManagerHostname"], store.location)


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _head() -> dict[str, Any]:
    return next(node for node in _alive() if HEAD in node["Resources"])


def _on_head(function: Callable[[str], Any], argument: str) -> Any:
    head = _head()["NodeID"]
    if head == ray.get_runtime_context().get_node_id():
        return function(argument)
    return ray.get(_ask(head, function, argument), timeout=ASK_SECONDS)


def _ask(node_id: str, function: Callable[[str], Any], argument: str) -> Any:
    there = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return ray.remote(function).options(num_cpus=0, scheduling_strategy=there).remote(argument)
