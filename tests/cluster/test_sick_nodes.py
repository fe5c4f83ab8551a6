"""The real searcher, on nodes whose answers and whose clock are this test's."""

import json
from concurrent.futures import Future

import pytest
from ray.tune.search import Searcher

from tests.cluster import sweeps
from tests.cluster.test_searcher import break_folder
from tradeoff.cluster import checkup, faults, health, placement
from tradeoff.cluster.health import Host, Hosts
from tradeoff.cluster.resources import Amount, Capacity
from tradeoff.cluster.searcher import StepSearcher
from tradeoff.engine.execute import Order, Submission, execute
from tradeoff.engine.survey import Survey
from tradeoff.errors import ClusterError
from tradeoff.observer import Observer
from tradeoff.store.leases import Leases
from tradeoff.store.store import Store

NO_STORE, NO_ROOM = "cannot use the store", "OSError: [Errno 28] No space left on device"
ECC = "AcceleratorError: CUDA error: uncorrectable ECC error encountered"


class Cluster(Hosts, Observer):
    """Two nodes. It plays Tune's part too: a trial starts on the first node that it allows."""

    def __init__(self, store, sweep, leases):
        self.now, self.lines, self.checks, self.num_trials = 0.0, [], [], 0
        self.faults, self.silent, self.running, self.waiting = {}, set(), {}, {}
        self.names, self.survey = ["a", "b"], Survey.take(sweep, store)
        capacity = Capacity([Amount(1)] * 2)
        self.searcher = StepSearcher(self.survey, leases, lambda: capacity, self, hosts=self)

    def say(self, message):
        self.lines.append(message)

    warn = say

    def hosts(self):
        return [Host(name, name, Amount(1)) for name in self.names]

    def busy(self):
        return self.running

    def ping(self, host):
        (answer := Future()).set_result(host.id not in self.silent)
        return answer

    def examine(self, host):
        self.checks.append((self.now, host.id))
        answer = Future()
        if host.id not in self.silent and self.faults.get(host.id) != "hangs":
            answer.set_result(self.faults.get(host.id))
        return answer

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1
            while isinstance(config := self.searcher.suggest(str(self.num_trials)), dict):
                self.waiting[str(self.num_trials)] = config
                self.num_trials += 1
            gone = self.searcher.withdrawn
            self.running = {n: run for n, run in self.running.items() if run[0] not in gone}
            for trial, config in list(self.waiting.items()):
                barred = {*self.running, *config.get("avoided_nodes", "").split(",")}
                if trial in gone or (free := [n for n in self.names if n not in barred]):
                    del self.waiting[trial]
                if trial not in gone and free:
                    self.running[free[0]] = trial, Order(**json.loads(config["order"]))
                    self.searcher.on_trial_start(trial, free[0])

    def finish(self, node):
        trial, order = self.running.pop(node)
        execute(order, Submission.of(self.survey), lambda record: None)
        self.searcher.on_trial_complete(trial)

    def fail(self, node, cause):
        self.searcher.on_trial_end(self.running.pop(node)[0], cause)
        self.wait(3)

    @property
    def kinds(self):
        return {node: order.kind for node, (_, order) in self.running.items()}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """`learn` runs on `a`, and `b` is free."""
    store = Store(tmp_path / "store").create()
    monkeypatch.setattr(faults, "RETRY_SECONDS", 0)
    made = None
    for module in (health, placement):
        monkeypatch.setattr(module, "monotonic", lambda: made.now if made else 0)
    with Leases(store.files) as leases:
        made = Cluster(store, sweeps.cheap_sweep(tmp_path), leases)
        made.wait(2)
        made.finish("b")
        assert made.kinds == {"a": "learn"}
        yield made


@pytest.mark.parametrize(("fault", "seconds"), [(NO_STORE, 30), ("hangs", 90), ("silent", 10)])
def test_a_step_leaves_a_sick_node_which_gets_work_again_once_it_is_well(cluster, fault, seconds):
    cluster.faults["a"], cluster.silent = fault, {"a"} if fault == "silent" else set()
    cluster.wait(seconds)
    assert cluster.kinds == {"b": "learn"}
    assert cluster.lines[0].startswith("The node a ") and " on a, and will" in cluster.lines[1]
    cluster.faults, cluster.silent = {}, set()
    cluster.wait(90)
    cluster.finish("b")
    cluster.wait(1)
    assert cluster.kinds == {"a": "downstream"} and "The node a gets work again." in cluster.lines


def test_one_failed_check_moves_nothing(cluster):
    cluster.faults["a"] = NO_STORE
    while not cluster.checks:
        cluster.wait(1)
    cluster.faults = {}
    cluster.wait(60)
    assert cluster.kinds == {"a": "learn"} and cluster.searcher.withdrawn == []


def test_while_the_driver_lacks_the_store_too_a_training_stays_where_it_is(cluster, monkeypatch):
    monkeypatch.setattr(cluster.survey.store.files, "size", lambda name: None)
    break_folder(cluster.survey.store, "leases")
    cluster.faults["a"] = NO_STORE
    cluster.wait(120)
    assert cluster.kinds == {"a": "learn"} and cluster.searcher.withdrawn == []


def test_when_every_node_is_sick_it_waits_and_then_stops_with_their_names(cluster):
    cluster.faults = dict.fromkeys("ab", "cannot write to /tmp")
    cluster.fail("a", NO_ROOM)
    cluster.fail("b", NO_ROOM)
    cluster.wait(500)
    assert not cluster.running and not cluster.searcher.stopped
    cluster.wait(120)
    assert cluster.searcher.suggest("last") == Searcher.FINISHED
    assert isinstance(error := cluster.searcher.error, ClusterError)
    assert "a cannot write to /tmp\n  b cannot write to /tmp" in str(error)
    assert cluster.survey.store.failures.keys() == []


def test_a_steps_own_error_fails_it_at_once_and_names_the_node(cluster):
    cluster.fail("a", "KeyError: 'w'")
    assert not cluster.running and cluster.lines[-1].endswith("failed on a: KeyError: 'w'")


def test_any_error_on_a_node_that_proves_sick_is_the_nodes(cluster):
    cluster.faults["a"] = "cannot write to /tmp"
    cluster.fail("a", "RuntimeError: unexpected pos 64 vs 0")
    assert cluster.kinds == {"b": "learn"}


@pytest.mark.parametrize("cause", [NO_ROOM, ECC])
def test_an_error_that_follows_a_step_from_node_to_node_is_the_steps(cluster, cause):
    for node in "abb":
        assert cluster.kinds == {node: "learn"}
        cluster.fail(node, cause)
    assert not cluster.running and not cluster.searcher.placement.health.sick
    assert list(cluster.survey.store.failures.latest(cluster.searcher.steps).values()) == [cause]


@pytest.mark.parametrize(
    ("cause", "problem"), [(ECC, "seems to have a broken GPU"), (NO_ROOM, "is short of disk space")]
)
def test_a_fault_that_no_check_shows_keeps_other_steps_away_too(cluster, cause, problem):
    cluster.fail("a", cause)
    cluster.finish("b")
    cluster.wait(30)
    assert cluster.kinds == {"b": "downstream"}
    assert f"The node a {problem}" in cluster.lines[0]


def test_a_step_that_waits_for_another_node_takes_its_own_once_that_one_has_left(cluster):
    cluster.running["b"] = "another job's", None
    cluster.fail("a", "OSError: [Errno 5] Input/output error")
    assert "a" not in cluster.running
    cluster.names.remove("b")
    del cluster.running["b"]
    cluster.wait(5)
    assert cluster.kinds == {"a": "learn"}


def test_another_nodes_fault_costs_no_process_that_is_starting_or_could_be_reused(cluster):
    cluster.names.append("c")
    cluster.finish("a")
    searcher = cluster.searcher
    searcher.suggest("starting")
    searcher.on_trial_placed("starting", "a")
    searcher.placement.health.rest("b", "is sick", 60)
    cluster.wait(10)
    assert searcher.withdrawn == []
    freed = searcher.trials["starting"]
    assert searcher.placement.place("next", freed.amount, freed).suits(freed)
    searcher.placement.health.rest("a", "is sick", 60)
    cluster.wait(1)
    assert searcher.withdrawn == ["starting"] and cluster.kinds == {"c": "downstream"}


def test_checks_let_an_idle_or_sick_node_rest_long_enough_for_an_autoscaler_to_end_it(cluster):
    cluster.can_grow = True
    cluster.wait(100)
    assert {node for _, node in cluster.checks} == {"a"}
    cluster.faults["a"] = NO_STORE
    cluster.wait(1500)
    *_, before, last = (time for time, node in cluster.checks if node == "a")
    assert last - before > 300


def test_the_check_finds_a_missing_store_and_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    assert checkup.examine(str(tmp_path / "store")) == "cannot see the store"
    store = Store(tmp_path / "store").create()
    assert checkup.examine(store.location) is None and store.files.names("leases") == []
    monkeypatch.setenv("TMPDIR", store.files.path("format.json"))
    assert checkup.examine(store.location).startswith(f"cannot write to {store.location}/format")
    break_folder(store, "leases")
    assert checkup.examine(store.location).startswith("cannot use the store (")


@pytest.mark.parametrize(
    "message",
    [
        "CUDA out of memory. Tried to allocate 9.00 GiB.",
        "CUDA error: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cusolver error: CUSOLVER_STATUS_ALLOC_FAILED, when calling `cusolverDnXsyevd( handle`",
        "cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED",
        "Unable to find a valid cuDNN algorithm to run convolution",
        "FIND was unable to find an engine to execute this computation",
    ],
)
def test_each_librarys_words_for_a_lack_of_gpu_memory_are_known(message):
    assert checkup.NO_GPU_MEMORY.search(message) and not checkup.BROKEN_GPU.search(message)
