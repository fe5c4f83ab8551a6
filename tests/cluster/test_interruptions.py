"""Runs that are killed or stopped, and two that share a store. Each has its own real Ray."""

import os
import signal
import time
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.cluster import sweeps
from tests.cluster.processes import frozen, kill, one_slot_machine, training_among, wait_for
from tests.steps_runner import run_steps
from tradeoff.cluster.experiment import newest_grid
from tradeoff.engine.survey import Survey
from tradeoff.store.checkpoints import saved_updates
from tradeoff.store.leases import STOP_POLL_SECONDS, Leases, claimed
from tradeoff.store.store import Store
from tradeoff.workflow.report import publish_report

pytestmark = pytest.mark.slow

UPDATES = 300
STOPPED = "Stopped. Finished steps and checkpoints are kept"


@pytest.fixture
def host():
    with one_slot_machine() as found:
        yield found


@pytest.fixture(scope="module")
def ordeal(prepared, tmp_path_factory):
    """One training loses its driver, then its Ray node, is stopped by Ctrl-C, and finishes."""
    folder = tmp_path_factory.mktemp("ordeal")
    store = sweeps.copy_of(prepared, folder / "store")
    sweep = sweeps.image_sweep(folder, pretrain={"steps": UPDATES})
    reference = run_steps(sweep, sweeps.copy_of(store, folder / "undisturbed"))
    (key,) = (step.key for step in sweeps.steps_of(reference, "pretrain"))

    def until_a_checkpoint():
        before, driver = saved_updates(store.files, key), host.run_sweep(sweep, store)
        wait_for(lambda: saved_updates(store.files, key) > before, "a save", driver, pause=0.05)
        driver.family()
        return driver

    def after(driver, status):
        output, leases = driver.wait(status), claimed(store.files)
        wait_for(lambda: not driver.family(), "Ray end with its driver")
        return SimpleNamespace(
            output=output,
            leases=leases,
            saved=saved_updates(store.files, key),
            scratch={*host.folder.glob("tradeoff-*"), *host.folder.glob("ray/*")},
            tokens=list(host.folder.rglob("auth_token")),
        )

    with one_slot_machine() as host:
        (driver := until_a_checkpoint()).popen.kill()
        killed = after(driver, -signal.SIGKILL)

        driver = until_a_checkpoint()
        kill([process for process in driver.family() if process.name() == "raylet"])
        node_lost = after(driver, 1)

        driver = host.run_sweep(sweep, store, "--set", "runtime.checkpoint_seconds=9999")
        trial = wait_for(lambda: training_among(driver.family()), "the training", driver, 0.05)
        with frozen(trial):
            os.killpg(driver.popen.pid, signal.SIGINT)  # As a terminal does.
            wait_for(lambda: sweeps.is_stopping(store), "the run ask for a save", driver)
            time.sleep(STOP_POLL_SECONDS)
        stopped = after(driver, 1)
        states = {state.step.key: state for state in Survey.take(sweep, store).states()}

        finished = after(host.run_sweep(sweep, store), 0)
    return SimpleNamespace(
        **{"killed": killed, "node_lost": node_lost, "stopped": stopped, "finished": finished},
        state=states[key],
        survey=Survey.take(sweep, store),
        reference=reference,
    )


def test_no_end_leaves_a_lease_to_wait_for(ordeal):
    assert ordeal.killed.leases == ordeal.node_lost.leases == ordeal.stopped.leases == set()


def test_a_killed_run_leaves_no_token_and_the_next_clears_its_folders(ordeal):
    assert len(ordeal.killed.tokens) == 1  # The user's own.
    assert ordeal.killed.scratch and ordeal.killed.scratch.isdisjoint(ordeal.node_lost.scratch)
    assert ordeal.finished.scratch == set()


def test_the_death_of_rays_node_ends_the_run_with_the_cause(ordeal):
    assert "error: The Ray node of this run died: its process `raylet`" in ordeal.node_lost.output
    assert "Traceback" not in ordeal.node_lost.output


def test_ctrl_c_saves_a_checkpoint_first(ordeal):
    assert ordeal.stopped.saved > ordeal.node_lost.saved
    assert STOPPED in ordeal.stopped.output and sweeps.noise(ordeal.stopped.output) == []
    assert (ordeal.state.name, ordeal.state.reason[:20]) == ("waiting", "checkpoint at update")


def test_in_the_end_nothing_is_lost_or_repeated(ordeal):
    survey, key, files = ordeal.survey, ordeal.state.step.key, ordeal.survey.store.files
    expected = publish_report(ordeal.reference).files.read("results.csv")
    assert files.read("reports/images/results.csv") == expected
    assert sweeps.digests(survey) == sweeps.digests(ordeal.reference)
    assert survey.markers[key].ran["resumed_from"] == ordeal.stopped.saved
    assert files.names("checkpoints") == []
    (result,) = (r for r in newest_grid(survey.store, "images") if r.config["key"] == key)
    events = EventAccumulator(result.path).Reload().Scalars("ray/tune/step")
    assert [event.value for event in events] == list(range(15, UPDATES + 1, 15))


def test_a_ray_that_times_out_while_starting_gets_a_message(host, tmp_path):
    host.env["RAY_gcs_server_port_wait_time_s"] = "0"
    output = host.run_sweep(sweeps.cheap_sweep(tmp_path), Store(tmp_path / "store")).wait(1)
    assert "error: Ray did not start: Timed out" in output and "Traceback" not in output


def test_two_sweeps_at_once_run_each_shared_step_once(host, tmp_path):
    store = Store(tmp_path / "store").create()
    pair = [
        sweeps.cheap_sweep(tmp_path, name, seeds=[0, 1], labels=[labels])
        for name, labels in (("a", 2), ("b", 3))
    ]
    ours, theirs = ({s.key for s in Survey.take(sweep, store).graph.steps} for sweep in pair)
    with Leases(store.files) as gate:  # Until both are up, so that they truly overlap.
        assert all(gate.claim(key) for key in ours & theirs)
        drivers = [host.run_sweep(sweep, store) for sweep in pair]
        for driver in drivers:
            wait_for(lambda d=driver: "held by another run" in d.output, "the run wait", driver)
    outputs = [driver.wait() for driver in drivers]

    assert len(ours & theirs) == 3
    assert sorted(sweeps.keys_run(store, 0) + sweeps.keys_run(store, 1)) == sorted(ours | theirs)
    assert "".join(outputs).count("done by another run") == 3
    for sweep, keys in zip(pair, (ours, theirs), strict=True):
        assert {result.config["key"] for result in newest_grid(store, sweep.name)} == keys
