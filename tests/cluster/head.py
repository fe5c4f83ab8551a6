"""A head on loopback, with token authentication, whose autoscaler starts workers beside it."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import yaml

from tests.cluster.processes import LEAN, free_ports, machine, wait_for
from tests.store.s3 import AWS
from tradeoff.cluster.connect import OBJECT_STORE_BYTES, OFFLINE

HEAD_ID, HEAD_TYPE = "f" * 51 + "00000", "ray.head.default"
FAKE_NODES = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "1",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
    # As `ray up` sets it. An autoscaler that comes up after the raylet has no other way to know.
    "RAY_NODE_TYPE_NAME": HEAD_TYPE,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
}
START_HEAD = (
    *("ray", "start", "--head", "--block", "--num-cpus=0", "--num-gpus=0"),
    *("--min-worker-port=0", "--max-worker-port=0", "--node-ip-address=127.0.0.1"),
    *("--include-dashboard=false", "--dashboard-agent-listen-port=0"),
    f"--object-store-memory={OBJECT_STORE_BYTES}",
)
COMMANDS = ("initialization", "setup", "head_setup", "worker_setup")


def autoscaler_config(port):
    """Its workers are processes of this machine, each with one CPU and a logical GPU."""
    worker = {"CPU": 1, "GPU": 1}
    return {
        "cluster_name": "tests",
        "max_workers": 4,
        "upscaling_speed": 100,
        "idle_timeout_minutes": 0.05,
        "provider": {
            "type": "external",
            "module": "tests.cluster.provider.SeparateNodes",
            "gcs_address": f"127.0.0.1:{port}",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
            "head_node_id": HEAD_ID,
        },
        "head_node_type": HEAD_TYPE,
        "available_node_types": {
            HEAD_TYPE: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 4},
        },
        "cluster_synced_files": [],
        **{name: {} for name in ("auth", "docker", "file_mounts")},
        **{f"{name}_commands": [] for name in (*COMMANDS, "head_start_ray", "worker_start_ray")},
    }


def offline(host):
    """Sets a machine up for a `ray start` that reaches nothing outside it."""
    home, token = host.folder / "home", secrets.token_hex(32)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (home / ".ray").mkdir(0o700)
    (home / ".ray/auth_token").touch(0o600)
    (home / ".ray/auth_token").write_text(token)
    host.env |= OFFLINE | AWS | LEAN | {"RAY_AUTH_MODE": "token", "RAY_worker_niceness": "0"}


class Head:
    def __init__(self, host):
        offline(host)
        port, client_port = free_ports(2)
        self.host, self.address = host, f"127.0.0.1:{port}"
        config = host.folder / "autoscaler.yaml"
        config.write_text(yaml.safe_dump(autoscaler_config(port)))
        self.set_quota(0)
        self.process = host.start(
            *(*START_HEAD, f"--port={port}", f"--ray-client-server-port={client_port}"),
            *(f"--autoscaling-config={config}", f"--temp-dir={host.folder / 'ray'}"),
            **FAKE_NODES,
        )
        wait_for((host.folder / "ray/ray_current_cluster").exists, "the head start", self.process)

    def set_quota(self, workers):
        (self.host.folder / "quota").write_text(str(workers))

    def run_sweep(self, sweep, store, **variables):
        return self.host.run_sweep(sweep, store, "--address", self.address, **variables)

    def workers(self):
        """Their raylets, which the autoscaler's process starts."""
        found = []
        for process in self.process.family():
            with suppress(psutil.NoSuchProcess):
                if process.name() == "raylet" and process.ppid() != self.process.popen.pid:
                    found.append(process)
        return found

    @contextmanager
    def counting_workers(self):
        """Yields a list that gains the number of workers whenever that changes."""
        counts, stop = [len(self.workers())], threading.Event()

        def watch():
            while not stop.wait(0.5):
                if (count := len(self.workers())) != counts[-1]:
                    counts.append(count)

        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(watch)
            try:
                yield counts
            finally:
                stop.set()
            watching.result()


@contextmanager
def autoscaling_head():
    with machine() as host:
        yield Head(host)
