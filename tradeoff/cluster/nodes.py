"""Asking a cluster what nodes it has, what nodes it could start, and what they can see."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tradeoff.cluster.resources import Amount, Capacity, NodeType
from tradeoff.cluster.trials import HEAD
from tradeoff.errors import InputError
from tradeoff.steps.execute import unseen_store
from tradeoff.store.store import FORMAT_FILE, Store

REFRESH_SECONDS = 1.0
ASK_SECONDS = 600  # A node may first have to install the job's runtime environment.
CONFIG_FLAG = "--autoscaling-config="


class Nodes:
    """Call it for the present capacity."""

    def __init__(self, on_cluster: bool) -> None:
        self.types = node_types(_on_head(autoscaler_config)) if on_cluster else []
        self._capacity, self._refreshed = Capacity([]), -REFRESH_SECONDS

    def __call__(self) -> Capacity:
        if time.monotonic() - self._refreshed >= REFRESH_SECONDS:
            shapes = [_amount(node["Resources"]) for node in ray.nodes() if node["Alive"]]
            self._capacity, self._refreshed = Capacity(shapes, self.types), time.monotonic()
        return self._capacity


def node_types(config: Mapping[str, Any]) -> list[NodeType]:
    """The workers of an autoscaler's configuration."""
    overall = config.get("max_workers", 2)
    types = [
        NodeType(_amount(kind.get("resources", {})), min(kind.get("max_workers", overall), overall))
        for name, kind in config.get("available_node_types", {}).items()
        if name != config.get("head_node_type") or kind.get("max_workers")
    ]
    return [kind for kind in types if kind.max_count > 0]


def autoscaler_config(gcs_port: str) -> dict[str, Any]:
    """On the head: the file that this cluster's autoscaler was started with, or {} with none.

    Ray has no call that tells a driver which node types are on offer.
    """
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        ours = any(w.startswith("--gcs-address=") and w.endswith(f":{gcs_port}") for w in words)
        if ours and (flag := next((w for w in words if w.startswith(CONFIG_FLAG)), None)):
            path = Path(process.cwd(), Path(flag.removeprefix(CONFIG_FLAG)).expanduser())
            config = yaml.safe_load(path.read_bytes())
            return {
                k: config[k]
                for k in ("available_node_types", "head_node_type", "max_workers")
                if k in config
            }
    return {}


def check_store_is_shared(store: Store) -> None:
    """Asks the nodes that are up. One that comes later checks when its first trial starts."""
    if not store.files.is_folder:
        return
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    marker = store.files.path(FORMAT_FILE)
    answers = [_ask(node["NodeID"], lambda path: Path(path).exists(), marker) for node in others]
    for node, answer in zip(others, answers, strict=True):
        with suppress(ray.exceptions.RayError):  # It has just left.
            if not ray.get(answer, timeout=ASK_SECONDS):
                raise InputError(
                    unseen_store(f"The node {node['NodeManagerHostname']}", store.location)
                )


def _on_head(function: Any) -> Any:
    context = ray.get_runtime_context()
    port = context.gcs_address.rpartition(":")[2]
    head = next(
        node["NodeID"] for node in ray.nodes() if node["Alive"] and HEAD in node["Resources"]
    )
    if head == context.get_node_id():
        return function(port)
    return ray.get(_ask(head, function, port), timeout=ASK_SECONDS)


def _ask(node_id: str, function: Any, argument: str) -> Any:
    there = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return ray.remote(num_cpus=0, scheduling_strategy=there)(function).remote(argument)


def _amount(resources: Mapping[str, float]) -> Amount:
    return Amount(resources.get("CPU", 0), resources.get("GPU", 0))
