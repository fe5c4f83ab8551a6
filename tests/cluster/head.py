"""Heads on loopback, with token authentication: a plain one, and one with jobs and autoscaling."""

import json
import secrets
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import yaml

from tests.cluster.processes import free_ports, machine, wait_for
from tests.store.s3 import AWS
from tradeoff.cluster.connect import OBJECT_STORE_BYTES, OFFLINE

HEAD_ID = "f" * 51 + "00000"
FAKE_NODES = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "1",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "600",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "600",
}
LEAN = {
    "RAY_health_check_period_ms": "1000",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
START_HEAD = (
    *("ray", "start", "--head", "--block", "--num-cpus=0", "--num-gpus=0"),
    *("--min-worker-port=0", "--max-worker-port=0", "--node-ip-address=127.0.0.1"),
    f"--object-store-memory={OBJECT_STORE_BYTES}",
)
PORTS = ("dashboard-agent-listen-port", "dashboard-port", "port", "ray-client-server-port")
COMMANDS = ("initialization", "setup", "head_setup", "worker_setup")


def autoscaler_config(port):
    """Its workers are processes of this machine, each with one CPU and a logical GPU."""
    worker = {"CPU": 1, "GPU": 1}
    return {
        "cluster_name": "tests",
        "max_workers": 4,
        "upscaling_speed": 100,
        "idle_timeout_minutes": 0.1,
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
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 4},
        },
        "cluster_synced_files": [],
        **{name: {} for name in ("auth", "docker", "file_mounts")},
        **{f"{name}_commands": [] for name in (*COMMANDS, "head_start_ray", "worker_start_ray")},
    }


def offline(host):
    """Sets a machine up for a `ray start` that reaches nothing outside it. Returns its token."""
    home, token = host.folder / "home", secrets.token_hex(32)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (home / ".ray").mkdir(0o700)
    (home / ".ray/auth_token").touch(0o600)
    (home / ".ray/auth_token").write_text(token)
    host.env |= OFFLINE | AWS | LEAN | {"RAY_AUTH_MODE": "token"}
    return token


class PlainHead:
    """Workers are added by hand."""

    def __init__(self, host):
        offline(host)
        port, client_port = free_ports(2)
        self.host, self.address = host, f"127.0.0.1:{port}"
        process = host.start(
            *(*START_HEAD, f"--port={port}", f"--temp-dir={host.folder / 'ray'}"),
            *("--include-dashboard=false", "--dashboard-agent-listen-port=0"),
            f"--ray-client-server-port={client_port}",
        )
        wait_for((host.folder / "ray/ray_current_cluster").exists, "the head start", process)

    def add_worker(self, cpus=1, gpus=0, under=()):
        command = sys.executable, "-m", "tests.cluster.provider", self.address, cpus, gpus
        worker = self.host.start(*under, *command)
        wait_for(lambda: "joined" in worker.output, "the worker join", worker)
        worker.family()
        return worker

    def run_sweep(self, sweep, store):
        return self.host.run_sweep(sweep, store, "--address", self.address)


class Head:
    def __init__(self, host):
        self.host, self.token = host, offline(host)
        ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self.url = f"http://127.0.0.1:{ports['dashboard-port']}"
        config = host.folder / "autoscaler.yaml"
        config.write_text(yaml.safe_dump(autoscaler_config(ports["port"])))
        self.set_quota(0)
        self.process = host.start(
            *START_HEAD,
            *(f"--{name}={port}" for name, port in ports.items()),
            f"--autoscaling-config={config}",
            f"--temp-dir={host.folder / 'ray'}",
            **FAKE_NODES,
        )
        # A job finds its cluster by this file. Without it, it would take any Ray of the machine.
        wait_for((host.folder / "ray/ray_current_cluster").exists, "the head start", self.process)
        wait_for(self._serves_jobs, "the job server answer", self.process)

    def set_quota(self, workers):
        (self.host.folder / "quota").write_text(str(workers))

    def get(self, path, token=None):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        with build_opener(ProxyHandler({})).open(Request(self.url + path, None, headers)) as answer:
            return json.load(answer)

    def _serves_jobs(self):
        with suppress(OSError):
            return self.get("/api/jobs/") == []

    def ray_job(self, *arguments):
        return self.host.start("ray", "job", *arguments, RAY_ADDRESS=self.url)

    def submit(self, job, sweep, store, *before):
        """The documented command, with an id to ask for the job by."""
        return self.ray_job(
            *("submit", "--submission-id", job),
            *("--runtime-env", "sweeps/clusters/runtime-env.yaml", "--working-dir", ".", "--"),
            *(*before, "python", "-m", "tradeoff", "run", sweep.document.path, "--store", store),
        )

    def job(self, job):
        """Its record, with its log, once it has ended."""
        path = f"/api/jobs/{job}"
        wait_for(lambda: self.get(path)["status"] not in ("PENDING", "RUNNING"), "the job end")
        return self.get(path) | self.get(f"{path}/logs")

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
