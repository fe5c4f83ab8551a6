"""Asking a cluster what nodes it has, what nodes it could start, and what they can see."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tradeoff.cluster.autoscalers import EXAMPLE, OVERRIDE, declared_types, found_types
from tradeoff.cluster.resources import Amount, Capacity, NodeType
from tradeoff.cluster.trials import HEAD
from tradeoff.errors import InputError
from tradeoff.observer import Observer
from tradeoff.steps.execute import unseen_store
from tradeoff.store.store import FORMAT_FILE, Store

REFRESH_SECONDS = 1.0
ASK_SECONDS = 600  # A node may first have to install the job's runtime environment.
HOW_TO_DECLARE = f"If it can grow, list its worker types in {OVERRIDE}, as in {EXAMPLE}."


class Nodes:
    """Call it for the present capacity."""

    def __init__(self, types: list[NodeType]) -> None:
        self.types = types
        self._capacity: Capacity | None = None
        self._refreshed = 0.0

    def __call__(self) -> Capacity:
        if self._capacity is None or time.monotonic() - self._refreshed >= REFRESH_SECONDS:
            shapes = [Amount.of(node["Resources"]) for node in _alive()]
            self._capacity, self._refreshed = Capacity(shapes, self.types), time.monotonic()
        return self._capacity


def cluster_nodes(observer: Observer) -> Nodes:
    """Says what it found, so that a sweep never falls back to CPUs unannounced."""
    types, problem = declared_types(), None
    if types is None:
        types, problem = _on_head(found_types)
    if problem:
        observer.warn(f"Cannot read the autoscaler's configuration: {problem}")
    nodes = Nodes(types)
    offers = "; ".join(f"{kind.max_count} nodes of {kind.shape}" for kind in types)
    growth = f"It can grow to {offers}." if types else f"Found no autoscaler. {HOW_TO_DECLARE}"
    observer.say(f"The cluster has {nodes().present}. {growth}")
    return nodes


def check_store_is_shared(store: Store) -> None:
    """Asks the nodes that are up. One that comes later checks when its first trial starts."""
    if not store.files.is_folder:
        return
    here = ray.get_runtime_context().get_node_id()
    others = [
        node
        for node in _alive()
        if node["NodeID"] != here
        and (HEAD in node["Resources"] or Amount.of(node["Resources"]) != Amount())
    ]
    marker = store.files.path(FORMAT_FILE)
    answers = [_ask(node["NodeID"], lambda path: Path(path).exists(), marker) for node in others]
    for node, answer in zip(others, answers, strict=True):
        with suppress(ray.exceptions.RayError):  # It has just left.
            if not ray.get(answer, timeout=ASK_SECONDS):
                who = f"The node {node['NodeManagerHostname']}"
                raise InputError(unseen_store(who, store.location))


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _on_head(function: Callable[[str], Any]) -> Any:
    context = ray.get_runtime_context()
    port = context.gcs_address.rpartition(":")[2]
    head = next(node["NodeID"] for node in _alive() if HEAD in node["Resources"])
    if head == context.get_node_id():
        return function(port)
    return ray.get(_ask(head, function, port), timeout=ASK_SECONDS)


def _ask(node_id: str, function: Callable[[str], Any], argument: str) -> Any:
    there = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return ray.remote(function).options(num_cpus=0, scheduling_strategy=there).remote(argument)
