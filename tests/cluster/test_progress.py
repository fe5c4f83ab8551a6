import re

import pytest

from tests.cluster import sweeps
from tests.cluster.processes import wait_for
from tests.cluster.test_schedule import CPU, GPU, step
from tests.cluster.test_searcher import Driver
from tradeoff import terminal
from tradeoff.cluster import tracker
from tradeoff.cluster.resources import Capacity
from tradeoff.cluster.time_left import FLOPS_A_CORE, TimeLeft
from tradeoff.observer import Observer
from tradeoff.store.leases import Leases
from tradeoff.store.store import Store
from tradeoff.terminal import Terminal
from tradeoff.workflow.inputs import gather
from tradeoff.workflow.plan import plan


@pytest.fixture
def three_steps(monkeypatch):
    """Makes a tracker of three steps that each want a GPU, and shows it on a cluster of two."""
    monkeypatch.setattr(terminal, "LOG_EVERY_SECONDS", 0)
    monkeypatch.setattr(terminal, "LIVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(tracker, "SHOW_EVERY_SECONDS", -1)

    def make(observer):
        steps = {found.key: found for found in (step(name, 1e16) for name in "abc")}
        made = tracker.Tracker(steps, {}, observer)
        made.add(dict.fromkeys(steps, GPU), {}, {})
        for key in steps:
            made.queue(key)
        made.start(first := next(iter(steps)))

        def show(update, seconds):
            record = {"step": update, "progress": update / 4000, "loss": 2.5, "seconds": seconds}
            made.advance(first, record)
            made.show(Capacity([GPU, GPU]), elsewhere=0)

        return show

    return make


def test_a_log_gets_a_line_only_when_something_has_changed(three_steps, capsys):
    show = three_steps(Terminal())
    for update, seconds in ((1000, 600), (1000, 660), (2000, 1200), (2000, 1200)):
        show(update, seconds)
    assert capsys.readouterr().err.splitlines() == [
        "0 of 3 steps done, 1 running, 1 starting, 1 waiting for a node, about 55 min left",
        "  named: update 1,000 of 4,000, loss 2.500, about 30 min left",
        "  named: update 2,000 of 4,000, loss 2.500, about 20 min left",
    ]


def test_a_terminal_shows_each_running_trial(three_steps, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with Terminal() as live:
        three_steps(live)(1000, 600)
    assert re.search(
        "named .* update 1,000 of 4,000, loss 2.500, about 30", capsys.readouterr().err
    )


def test_a_terminal_gets_no_line_for_a_step_or_a_data_set_and_a_log_does(
    tmp_path, capsys, monkeypatch
):
    def output(name):
        with Terminal() as observer:
            gather(sweeps.image_sweep(tmp_path), Store(tmp_path / name), observer)
            observer.log("[1/2] named: done")
        return capsys.readouterr().err

    assert re.search(r"Prepared digits.*named: done", output("logged"), re.DOTALL)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    shown = output("live")
    assert "Preparing digits" in shown and not re.search("Prepared|named", shown)


def test_a_silent_log_repeats_what_is_going_on(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "SILENCE_SECONDS", 0.01)
    with Terminal() as observer:
        observer.begin("Writing the report")
        wait_for(lambda: " s] Writing the report" in capsys.readouterr().err, "a line", pause=0.05)


def test_a_searchs_later_stages_are_counted_from_the_start(store, tmp_path):
    sources = ["digits", "random-pixels"]
    sweep = sweeps.image_sweep(tmp_path, search={"sources": sources, "trials": 3})
    gather(sweep, store, Observer())
    with Leases(store.files) as leases:
        driver = Driver(sweep, store, leases)
        driver.show = (shown := []).append
        driver.start()
    assert shown[0].total == len(plan(driver.survey)["steps"]) > len(driver.survey.graph.steps)


def test_a_step_that_is_all_overhead_does_not_price_a_large_one():
    tiny, large = step("tiny", 1e6), step("large", 100 * FLOPS_A_CORE)
    clock = TimeLeft()
    clock.learn(tiny, {"cpus": 1, "gpus": 0, "seconds": 1.0})
    assert clock.of_steps([large], {large.key: CPU}, {}, 0) == {}


@pytest.mark.parametrize("slowness", [0.1, 1, 10])
def test_the_time_left_follows_the_machine_and_the_longest_chain(slowness):
    done, parent = (step(name, 1000 * FLOPS_A_CORE) for name in ("done", "parent"))
    left = [parent, *(step(name, 1000 * FLOPS_A_CORE, [parent]) for name in "abc")]
    demands, clock = {found.key: CPU for found in left}, TimeLeft()
    clock.learn(done, {"cpus": 1, "gpus": 0, "seconds": 1000 * slowness})
    each = clock.of_steps(left, demands, {}, 0)
    for nodes, turns in ((1, 4), (100, 2)):
        found = clock.of_run(each, demands, {}, Capacity([CPU] * nodes))
        assert found == pytest.approx(turns * 1000 * slowness, rel=0.02)
