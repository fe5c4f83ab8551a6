"""The real searcher and real steps on a real store, with this process in the place of Tune."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from ray.exceptions import ActorDiedError, RayActorError
from ray.tune.search import Searcher

from tests.cluster import sweeps
from tests.steps_runner import run_steps
from tradeoff.cluster import faults, searcher
from tradeoff.cluster.ray_internals import (
    ReplayingGenerator,
)
from tradeoff.cluster.resources import Amount, Capacity, NodeType
from tradeoff.cluster.trial_events import TrialEvents
from tradeoff.cluster.trials import StepFailed, run_step
from tradeoff.engine.execute import Order, Submission, execute, run_here
from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import NOTHING_ENDED
from tradeoff.errors import StoreError
from tradeoff.observer import Observer
from tradeoff.store.checkpoints import Checkpoints
from tradeoff.store.leases import Leases
from tradeoff.store.store import Store
from tradeoff.theory.hidden_features.plan import HiddenFeaturesSweep


class Driver(Observer):
    def __init__(self, sweep, store, leases, cpus=1, **capacity):
        self.warnings, self.configs, self.survey = [], [], Survey.take(sweep, store)
        self.capacity = Capacity([Amount(cpus)], **capacity)
        self.searcher = searcher.StepSearcher(
            self.survey, leases, lambda: self.capacity, self, lambda: "No quota."
        )

    def warn(self, message):
        self.warnings.append(message)

    def start(self):
        """A trial's id and order, or else what the searcher said."""
        config = self.searcher.suggest(trial := str(len(self.configs)))
        if not isinstance(config, dict):
            return config
        self.configs.append(config)
        return trial, Order(**json.loads(config["order"]))

    def finish(self, trial, order):
        if not order.replay:
            execute(order, Submission.of(self.survey), lambda record: None)
            self.searcher.on_trial_complete(trial)

    def drain(self):
        orders = []
        while (started := self.start()) != Searcher.FINISHED:
            self.finish(*started)
            orders.append(started[1])
        return orders

    def states(self):
        return {s.step.kind: s for s in Survey.take(self.survey.sweep, self.survey.store).states()}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store").create()


@pytest.fixture
def sweep(tmp_path):
    return sweeps.cheap_sweep(tmp_path)


@pytest.fixture
def drive(sweep, store, monkeypatch):
    monkeypatch.setattr(faults, "RETRY_SECONDS", 0)
    monkeypatch.setattr(searcher, "LEASE_POLL_SECONDS", 0)
    with Leases(store.files) as leases:
        yield lambda **options: Driver(sweep, store, leases, **options)


def break_folder(store, name):
    """Puts a file in its place, and returns the function that mends it."""
    path = Path(store.files.path(name))
    path.mkdir(parents=True, exist_ok=True)
    aside = path.rename(path.with_name("aside"))
    path.touch()
    return lambda: (path.unlink(), aside.rename(path))


def test_a_child_waits_for_both_parents(drive):
    driver = drive(cpus=4)
    first, second = driver.start(), driver.start()
    driver.finish(*first)
    assert driver.start() is None
    driver.finish(*second)
    assert [order.kind for order in driver.drain()] == ["downstream"]


def test_a_bug_fails_at_once_and_blocks_only_its_children(drive):
    driver = drive()
    driver.searcher.on_trial_end(driver.start()[0], "KeyError: 'w'")
    assert [order.kind for order in driver.drain()] == ["optimum"]
    states = driver.states()
    assert (states["learn"].name, states["learn"].reason) == ("failed", "KeyError: 'w'")
    assert states["downstream"].name == "blocked"
    assert [o.kind for o in drive().drain() if not o.replay] == ["learn", "downstream"]
    assert driver.survey.store.failures.latest([states["learn"].step.key]) == {}


def test_losses_end_a_step_only_while_it_makes_no_progress(drive, store):
    driver = drive()
    for update in range(1, 3 * faults.MAX_LOSSES):
        trial, order = driver.start()
        assert order.kind == "learn"
        Checkpoints(store.files, order.key, "parents").save(update, b"state")
        driver.searcher.on_trial_end(trial, None)
    for _ in range(faults.MAX_LOSSES - 1):
        driver.searcher.on_trial_end(driver.start()[0], None, "Failure\nThe node died.\n")
    assert driver.states()["learn"].reason.endswith("10 times in a row: The node died.")


def test_a_trial_lost_after_its_commit_is_replayed_not_repeated(drive):
    driver = drive()
    trial, order = driver.start()
    execute(order, Submission.of(driver.survey), lambda record: None)
    driver.searcher.on_trial_end(trial, None)
    assert [bool(o.replay) for o in driver.drain() if o.key == order.key] == [True]


def test_a_replay_has_what_the_trial_reported_and_clears_what_it_left(drive, store):
    driver, reported = drive(), []
    _, order = driver.start()
    execute(order, Submission.of(driver.survey), reported.append)
    Checkpoints(store.files, order.key, "parents").save(1, b"state")
    later = drive()
    later.drain()
    assert list(later.searcher.records.values()) == [reported] != [[]]
    assert store.files.names("checkpoints") == []


def test_a_process_is_kept_only_for_a_trial_that_takes_it_at_once(drive, sweep, store):
    driver = drive()
    driver.finish(*driver.start())
    assert driver.searcher.can_reuse_process()
    with Leases(store.files) as other:
        other.claim(driver.states()["downstream"].step.key)
        driver.finish(*driver.start())
        assert not driver.searcher.can_reuse_process()


def test_in_a_shortage_it_says_why_once_and_a_child_goes_before_the_queue(
    store, tmp_path, monkeypatch
):
    sweep = sweeps.cheap_sweep(tmp_path, seeds=list(range(6)))
    run_steps(sweep, store, lambda step: step.kind == "optimum")
    with Leases(store.files) as leases:
        driver = Driver(sweep, store, leases, types=[NodeType(Amount(1), 5)])
        running, *waiting, _ = iter(driver.start, None)
        driver.searcher.on_trial_start(running[0])
        monkeypatch.setattr(driver.searcher.shortage, "seconds", 0)
        assert [driver.start(), driver.start()] == [None, None]
        driver.finish(*running)
        assert driver.searcher.withdrawn == [trial for trial, _ in waiting] and len(waiting) == 4
        (child, order), nothing = driver.start(), driver.start()
        assert (order.kind, nothing) == ("downstream", None)
        driver.searcher.on_trial_start(child)
        assert [order.kind for _, order in iter(driver.start, None)] == ["learn"]
    assert driver.warnings == ["Trials have waited over 0 s for a node. No quota."]


def test_steps_take_a_gpu_once_one_joins(prepared, tmp_path):
    store = sweeps.copy_of(prepared, tmp_path / "digits")
    with Leases(store.files) as leases:
        driver = Driver(sweeps.image_sweep(tmp_path, seeds=[0, 1]), store, leases)
        first = driver.start()[1]
        driver.capacity = Capacity([Amount(1), Amount(4, 1)])
        second = driver.start()[1]
    assert [(order.kind, order.gpus) for order in (first, second)] == [
        *[("pretrain", 0), ("pretrain", 0.25)]
    ]


def test_a_step_that_another_run_holds_is_awaited_and_then_replayed(drive, sweep, store):
    driver = drive()
    with Leases(store.files) as other:
        other.claim(driver.states()["learn"].step.key)
        driver.finish(*driver.start())
        assert driver.start() is None
        run_steps(sweep, store, lambda step: step.kind == "learn")
    assert {o.kind: bool(o.replay) for o in driver.drain()} == {"downstream": False, "learn": True}


@pytest.mark.parametrize("folder", ["leases", "markers"])
def test_a_short_outage_of_the_store_ends_nothing(drive, store, folder):
    driver = drive()
    trial, order = driver.start()
    execute(order, Submission.of(driver.survey), lambda record: None)
    mend = break_folder(store, folder if folder == "leases" else f"markers/{order.key}")
    driver.searcher.on_trial_complete(trial)
    assert [driver.start(), driver.start()] == [None, None]
    mend()
    assert [order.kind for order in driver.drain()] == ["optimum", "downstream"]
    assert len(driver.warnings) == 1


def test_a_lasting_outage_ends_the_run_once_no_trial_is_left(drive, store, monkeypatch):
    monkeypatch.setattr(faults, "OUTAGE_SECONDS", 0)
    driver = drive(cpus=2)
    running = driver.start()
    break_folder(store, "leases")
    assert [driver.start(), driver.start()] == [None, None]
    driver.finish(*running)
    assert Searcher.FINISHED in [driver.start(), driver.start()]
    assert isinstance(driver.searcher.error, StoreError)
    assert not driver.searcher.ended


def test_a_steps_error_does_not_quote_a_secret(drive, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "no_such_module_but_a_key")
    driver = drive()
    driver.start()
    order = json.loads(driver.configs[0]["order"]) | {"spec_class": "no_such_module_but_a_key:S"}
    with pytest.raises(StepFailed, match=r"ModuleNotFoundError.*<WANDB_API_KEY>") as failure:
        run_step({"order": json.dumps(order)}, Submission.of(driver.survey))
    assert failure.value.__cause__ is None


@pytest.mark.parametrize(
    ("error", "causes"),
    [
        (ActorDiedError(), [None] * 5),
        (RayActorError(actor_init_failed=True), [None, None, "its trial could not start: why"]),
        (None, [None, None, "its trial could not start: why"]),
    ],
)
def test_what_is_worth_another_try(drive, error, causes):
    relay = TrialEvents(ReplayingGenerator(drive().searcher, []))
    assert [relay.cause("key", error, "Failure\nwhy\n") for _ in causes] == causes


@dataclass(frozen=True, kw_only=True)
class Growing(HiddenFeaturesSweep):
    """Once its seeds have ended, it runs one more: 100 plus the number that finished."""

    def expand(self, pins, ended=NOTHING_ENDED):
        graph = super().expand(pins)
        first = [step for step in graph.steps if step.kind == "downstream"]
        if not ended.covers(first):
            graph.awaits = first
            return graph
        seeds = (*self.seeds, 100 + sum(step.key in ended.markers for step in first))
        return HiddenFeaturesSweep.expand(replace(self, seeds=seeds), pins)


@pytest.mark.parametrize("fails", [False, True])
def test_steps_that_appear_once_others_have_ended_are_run(store, tmp_path, fails):
    sweep = Growing(**vars(sweeps.cheap_sweep(tmp_path, seeds=[0, 1])))
    with Leases(store.files) as leases:
        driver = Driver(sweep, store, leases)
        assert len(driver.survey.graph.steps) == 5
        if fails:
            driver.searcher.on_trial_end(driver.start()[0], "KeyError: 'w'")
        assert driver.drain()[-1].settings["seed"] == 102 - fails
    survey = Survey.take(sweep, store)
    assert len(survey.graph.steps) == 7 and survey.finished != fails
    assert len(Survey.take(sweep, store, will_retry=True).graph.steps) == 7 - 2 * fails


def test_outside_ray_only_a_step_that_can_use_a_gpu_is_given_one(drive, store):
    last = drive().survey.graph.steps[-1]
    assert not last.spec.gpus
    for marker in run_here(last, store, 1, 1, lambda record: None).values():
        assert "warnings" not in marker.ran
