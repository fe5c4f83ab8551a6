"""Drivers that are killed or stopped, and two that share a store. Each has its own real Ray."""

import os
import signal

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.cluster import sweeps
from tests.cluster.processes import one_slot_machine, wait_for
from tests.steps_runner import run_steps
from tradeoff.cluster.experiment import newest_grid
from tradeoff.store.checkpoints import saved_updates
from tradeoff.store.leases import Leases, claimed
from tradeoff.sweep.survey import Survey
from tradeoff.workflow.report import publish_report

UPDATES = 300
STOPPED = "Stopped. Finished steps and checkpoints are kept"


@pytest.fixture
def host():
    with one_slot_machine() as found:
        yield found


def test_a_driver_that_is_killed_and_rerun_loses_and_repeats_nothing(host, store, tmp_path):
    sweep = sweeps.audited(sweeps.image_sweep(tmp_path, pretrain={"steps": UPDATES}), store)
    reference = run_steps(sweep, sweeps.copy_of(store, tmp_path / "undisturbed"))
    (key,) = (step.key for step in sweeps.steps_of(reference, "pretrain"))
    finished_before = []

    def start():
        finished_before.append(dict(Survey.take(sweep, store).markers))
        return host.run_sweep(sweep, store)

    def kill_when(condition, what):
        driver = start()
        wait_for(condition, what, driver, pause=0.05)
        driver.family()
        driver.popen.kill()
        driver.wait(-signal.SIGKILL)
        assert claimed(store.files) == set()  # So the rerun need not wait for the leases to expire.
        wait_for(lambda: not driver.family(), "Ray end with its driver")

    kill_when(lambda: claimed(store.files), "the first claim")
    kill_when(lambda: saved_updates(store.files, key), "a checkpoint")
    saved = saved_updates(store.files, key)
    kill_when(lambda: store.markers.of(key), "the encoder finish")
    start().wait()

    final = Survey.take(sweep, store)
    expected = publish_report(reference).files.read("results.csv")
    assert store.files.read("reports/images/results.csv") == expected
    assert sweeps.digests(final) == sweeps.digests(reference)
    assert final.markers[key].ran["resumed_from"] == saved > 0
    assert key in finished_before[-1]
    assert sweeps.keys_run(store) == sorted(final.markers.keys() - finished_before[-1].keys())
    assert all(final.markers[k] == m for before in finished_before for k, m in before.items())
    assert store.files.names("checkpoints") == []
    assert_whole_history(newest_grid(store, sweep.name), key)


def assert_whole_history(grid, key):
    (result,) = (result for result in grid if result.config["key"] == key)
    events = EventAccumulator(result.path).Reload().Scalars("ray/tune/step")
    assert [event.value for event in events] == list(range(15, UPDATES + 1, 15))


def test_ctrl_c_stops_training_and_keeps_its_checkpoint(host, store, tmp_path):
    sweep = sweeps.audited(sweeps.image_sweep(tmp_path, pretrain={"steps": 1_000_000}), store)
    (training,) = sweeps.steps_of(Survey.take(sweep, store), "pretrain")
    driver = host.run_sweep(sweep, store)
    wait_for(lambda: saved_updates(store.files, training.key), "a checkpoint", driver)
    driver.family()

    os.killpg(driver.popen.pid, signal.SIGINT)  # As a terminal does.

    output = driver.wait(1)
    assert STOPPED in output
    assert sweeps.noise(output) == []
    assert store.files.names("leases") == []
    (state,) = (s for s in Survey.take(sweep, store).states() if s.step.key == training.key)
    assert (state.name, state.reason[:20]) == ("waiting", "checkpoint at update")
    wait_for(lambda: not driver.family(), "Ray's processes end")


def test_sigterm_stops_a_run_that_waits_for_another(host, store, tmp_path):
    sweep = sweeps.cheap_sweep(tmp_path)
    with Leases(store.files) as other:
        assert all(other.claim(step.key) for step in Survey.take(sweep, store).graph.steps)
        driver = host.run_sweep(sweep, store)
        wait_for(lambda: "held by another run" in driver.output, "the run wait", driver)
        driver.popen.terminate()
        output = driver.wait(1)
    assert STOPPED in output
    assert sweeps.noise(output) == []
    assert store.markers.keys() == []


def test_two_sweeps_at_once_train_each_shared_encoder_once(host, store, tmp_path):
    pair = [
        sweeps.image_sweep(
            tmp_path, name, {"learning_rate": [0.05, 0.1]}, {"labels_per_class": labels}
        )
        for name, labels in (("a", 2), ("b", 3))
    ]
    ours, theirs = ({s.key for s in Survey.take(sweep, store).graph.steps} for sweep in pair)
    with Leases(store.files) as gate:  # Until both are up, so that they truly overlap.
        assert all(gate.claim(key) for key in ours & theirs)
        drivers = [host.run_sweep(sweeps.audited(sweep, store), store) for sweep in pair]
        for driver in drivers:
            wait_for(lambda d=driver: "held by another run" in d.output, "the run wait", driver)
    outputs = [driver.wait() for driver in drivers]

    assert len(ours & theirs) == 3
    assert sorted(sweeps.keys_run(store, 0) + sweeps.keys_run(store, 1)) == sorted(ours | theirs)
    assert "".join(outputs).count("done by another run") == 3
    for sweep, keys in zip(pair, (ours, theirs), strict=True):
        assert {result.config["key"] for result in newest_grid(store, sweep.name)} == keys
