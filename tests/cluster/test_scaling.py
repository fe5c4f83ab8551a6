"""Runs on a head with no CPU or GPU, under Ray's real autoscaler."""

import pytest

from tests.cluster import sweeps
from tests.cluster.head import autoscaling_head
from tests.cluster.processes import wait_for
from tests.steps_runner import run_steps
from tradeoff.cluster.experiment import newest_grid
from tradeoff.store.store import Store

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def head():
    with autoscaling_head() as found:
        yield found


def test_with_no_node_it_gives_the_reason_and_under_a_quota_children_go_first(head, tmp_path):
    sweep, store = sweeps.cheap_sweep(tmp_path, seeds=[0, 1, 2, 3]), Store(tmp_path / "store")
    run_steps(sweep, store, lambda step: step.kind == "optimum")
    head.set_quota(0)
    wait_for(lambda: not head.workers(), "the workers leave")
    driver = head.run_sweep(sweep, store, TRADEOFF_NODE_WAIT_S="0.2")
    wait_for(lambda: "VcpuLimitExceeded: the quota is 0" in driver.output, "the reason", driver)
    head.set_quota(1)
    output = driver.wait()
    assert "It can grow to 4 nodes of 1 CPUs and 1 GPUs" in output
    assert sweeps.finished_kinds(output) == ["learn", "downstream"] * 4
    grid = newest_grid(store, sweep.name)
    ran = [result for result in grid if "withdrawn" not in result.metrics]
    assert len({result.config["key"] for result in grid}) == len(ran) == 9


def test_workers_come_from_none_and_leave(head, tmp_path):
    head.set_quota(2)
    wait_for(lambda: not head.workers(), "the workers leave")
    with head.counting_workers() as workers:
        head.run_sweep(sweeps.cheap_sweep(tmp_path), Store(tmp_path / "store")).wait()
        wait_for(lambda: workers[-1] == 0, "the workers leave")
    assert workers[0] == 0 and max(workers) >= 2
