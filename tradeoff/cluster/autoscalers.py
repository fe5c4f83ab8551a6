"""Which workers an autoscaler could start. Ray has no call that tells a driver."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
import yaml

from tradeoff.cluster.ray_internals import autoscaler_view, read_raycluster
from tradeoff.cluster.resources import Amount, NodeType
from tradeoff.errors import InputError

OVERRIDE = "TRADEOFF_NODE_TYPES"
EXAMPLE = "[{cpu: 4, gpu: 1, max: 16}]"
CONFIG_FLAG = "--autoscaling-config="
POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
DEFAULT_MAX_WORKERS = 2  # As in Ray's defaults.


def declared_types() -> list[NodeType] | None:
    """What the user has stated, for an autoscaler that cannot be asked."""
    if not (text := os.environ.get(OVERRIDE)):
        return None
    try:
        return [_declared(**kind) for kind in yaml.safe_load(text)]
    except (yaml.YAMLError, TypeError, ValueError):
        raise InputError(
            f"{OVERRIDE} is `{text}`. Set it to a list of worker types, such as {EXAMPLE}."
        ) from None


def _declared(cpu: float, max: int, gpu: float = 0) -> NodeType:
    if not (0 < cpu < math.inf and 0 <= gpu < math.inf and isinstance(max, int) and max > 0):
        raise ValueError
    return NodeType(Amount(cpu, gpu), max)


def found_types(gcs_port: str) -> tuple[list[NodeType], str | None]:
    """On the head: the worker types, and what kept us from learning them, if anything did."""
    try:
        return node_types(_launcher_config(gcs_port) or _kuberay_config()), None
    except (OSError, ImportError, LookupError, ValueError, psutil.Error, yaml.YAMLError) as error:
        return [], f"{type(error).__name__}: {error}"


def node_types(config: Mapping[str, Any]) -> list[NodeType]:
    """The workers of an autoscaler's configuration."""
    overall = config.get("max_workers", DEFAULT_MAX_WORKERS)
    types = [
        NodeType(
            Amount.of(kind.get("resources") or {}), min(kind.get("max_workers", overall), overall)
        )
        for name, kind in config.get("available_node_types", {}).items()
        if name != config.get("head_node_type") or kind.get("max_workers")
    ]
    return [kind for kind in types if kind.max_count > 0 and kind.shape != Amount()]


def _launcher_config(gcs_port: str) -> dict[str, Any]:
    """The file that this cluster's monitor was started with, as by `ray up`."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        ours = any(w.startswith("--gcs-address=") and w.endswith(f":{gcs_port}") for w in words)
        if ours and (flag := next((w for w in words if w.startswith(CONFIG_FLAG)), None)):
            path = Path(flag.removeprefix(CONFIG_FLAG)).expanduser()
            return yaml.safe_load(
                (path if path.is_absolute() else process.cwd() / path).read_bytes()
            )
    return {}


def _kuberay_config() -> dict[str, Any]:
    """The autoscaler is in a sidecar, but shares the pod's right to read the RayCluster."""
    name = os.environ.get("RAY_CLUSTER_NAME")
    if not name or "KUBERNETES_SERVICE_HOST" not in os.environ:
        return {}
    namespace = os.environ.get("RAY_CLUSTER_NAMESPACE") or POD_NAMESPACE.read_text().strip()
    return kuberay_config(read_raycluster(namespace, name))


def kuberay_config(cluster: Mapping[str, Any]) -> dict[str, Any]:
    """A RayCluster as its autoscaler reads it. Suspended groups start no pods."""
    spec = cluster["spec"]
    if not spec.get("enableInTreeAutoscaling"):
        return {}
    groups = [group for group in spec.get("workerGroupSpecs", ()) if not group.get("suspend")]
    return autoscaler_view({**cluster, "spec": {**spec, "workerGroupSpecs": groups}})
