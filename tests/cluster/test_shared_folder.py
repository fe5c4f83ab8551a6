"""A folder store on a cluster, one of whose nodes cannot see it."""

import subprocess
import sys

import pytest

from tests.cluster import sweeps
from tests.cluster.head import offline
from tests.cluster.processes import free_ports, machine, wait_for
from tradeoff.cluster.connect import OBJECT_STORE_BYTES
from tradeoff.store.store import Store
from tradeoff.sweep.survey import Survey

HEAD = (
    *("ray", "start", "--head", "--block", "--num-cpus=0", "--num-gpus=0"),
    *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
    *("--include-dashboard=false", f"--object-store-memory={OBJECT_STORE_BYTES}"),
)
WORKER = """
import signal, sys
from tests.cluster.provider import start_worker
node = start_worker(sys.argv[1], "worker", {"CPU": 2})
print("joined", flush=True)
signal.pause()
"""


def blind_to(folder):
    """The start of a command, to which the folder looks empty."""
    script = 'mount -t tmpfs none "$0" && exec "$@"'
    return "unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)


def test_a_store_that_a_worker_cannot_see_is_refused_with_the_remedy(tmp_path):
    sweep = sweeps.cheap_sweep(tmp_path, resources={"learn": {"cpu": 1.5}})
    store = Store(tmp_path / "store").create()
    if subprocess.run(["env", *blind_to(store.location), "true"], check=False).returncode:
        pytest.skip("hiding a folder from one process takes a mount namespace")
    port, client_port = free_ports(2)
    address = f"127.0.0.1:{port}"
    with machine(TRADEOFF_NODE_TYPES="[{cpu: 2, max: 1}]") as host:
        offline(host)
        head = host.start(
            *(*HEAD, f"--port={port}"),
            *(f"--ray-client-server-port={client_port}", f"--temp-dir={host.folder / 'ray'}"),
        )
        wait_for((host.folder / "ray/ray_current_cluster").exists, "the head start", head)
        early = host.run_sweep(sweep, store, "--address", address)
        wait_for(lambda: "It can grow to 1 nodes" in early.output, "the run start", early)
        worker = host.start(*blind_to(store.location), sys.executable, "-c", WORKER, address)
        wait_for(lambda: "joined" in worker.output, "the worker join", worker)

        first = early.wait(2)
        late = host.run_sweep(sweep, store, "--address", address).wait(2)

    assert f"cannot see the store {store.location}" in first
    assert len(store.files.names("experiments")) == 1  # The later run started no trial.
    assert "Put the store on S3, or in a folder that every node mounts" in late
    assert sweeps.noise(first + late) == []
    assert {state.name for state in Survey.take(sweep, store).states()} == {"waiting"}
