"""A folder store on a cluster, one of whose nodes cannot see it."""

import subprocess

import pytest

from tests.cluster import sweeps
from tests.cluster.head import PlainHead
from tests.cluster.processes import machine, wait_for
from tradeoff.engine.survey import Survey
from tradeoff.store.store import Store

pytestmark = pytest.mark.slow


def blind_to(folder):
    """The start of a command, to which the folder looks empty."""
    script = 'mount -t tmpfs none "$0" && exec "$@"'
    return "unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)


def test_a_store_that_a_worker_cannot_see_is_refused_with_the_remedy(tmp_path):
    sweep = sweeps.cheap_sweep(tmp_path, resources={"learn": {"cpu": 1.5}})
    store = Store(tmp_path / "store").create()
    if subprocess.run(["env", *blind_to(store.location), "true"], check=False).returncode:
        pytest.skip("hiding a folder from one process takes a mount namespace")
    with machine(TRADEOFF_NODE_TYPES="[{cpu: 2, max: 1}]") as host:
        head = PlainHead(host)
        early = head.run_sweep(sweep, store)
        wait_for(lambda: "It can grow to 1 nodes" in early.output, "the run start", early)
        head.add_worker(2, under=blind_to(store.location))
        first = early.wait(2)
        late = head.run_sweep(sweep, store).wait(2)

    assert f"cannot see the store {store.location}" in first
    assert len(store.files.names("experiments")) == 1  # The later run started no trial.
    assert "Put the store on S3, or in a folder that every node mounts" in late
    assert sweeps.noise(first + late) == []
    assert {state.name for state in Survey.take(sweep, store).states()} == {"waiting"}
