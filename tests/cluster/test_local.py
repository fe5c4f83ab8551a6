"""Three runs on one store, each on the product's own Ray, which has one slot."""

import ipaddress
import json
import sys
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
import ray
from ray.tune import ExperimentAnalysis, ResultGrid
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tradeoff
from tests.cluster import sweeps
from tests.cluster.processes import one_slot_machine, wait_for
from tradeoff.engine.survey import Survey
from tradeoff.observer import Observer
from tradeoff.workflow.prepare import prepare

pytestmark = pytest.mark.slow

RATES, DIVERGING = [0.05, 0.1], 1e30
API_KEY = "a-key-that-must-not-leak"
WITH_A_CALLBACK = """
import json, psutil, sys, threading
from pathlib import Path
from ray import tune
import tradeoff

class Logger(tune.Callback):
    def __init__(self, api_key):
        self.api_key, self.lock, self.results = api_key, threading.Lock(), []

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.results.append(dict(key=trial.config["key"], step=result.get("step")))

    def on_experiment_end(self, trials, **info):
        self.processes = [child.name() for child in psutil.Process().children(recursive=True)]

sweep, store, api_key, out = sys.argv[1:]
logger = Logger(api_key)
rows = tradeoff.run(sweep, store, callbacks=[logger])
seen = {"results": logger.results, "processes": logger.processes, "torch": "torch" in sys.modules}
Path(out).write_text(json.dumps(seen | {"rows": len(rows)}))
"""
WITH_NO_RAY = """
import sys
import tradeoff

def refuse(event, arguments):
    assert event != "subprocess.Popen" or "ray" not in str(arguments[1]), arguments

sys.addaudithook(refuse)
tradeoff.run(*sys.argv[1:])
print("Tune was loaded:", "ray.tune" in sys.modules)
"""


@pytest.fixture(scope="module")
def host():
    with one_slot_machine() as found:
        yield found


def sweep_of(host, name, rates, **fields):
    return sweeps.image_sweep(host.folder, name, {"learning_rate": rates}, **fields)


def watch(process):
    """Every address that the run's processes were bound or connected to, and each trial's nice."""
    seen, priorities = set(), set()

    def ended():
        for member in process.family():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                ends = [end for c in member.net_connections() for end in (c.laddr, c.raddr)]
                seen.update((member.name(), end.ip) for end in ends if end)
                if member.name().startswith("ray::Implicit"):
                    priorities.add(member.nice())
        return not process.running

    wait_for(ended, "the run end", pause=1)
    return seen, priorities


@pytest.fixture(scope="module")
def first(host, prepared):
    store = sweeps.copy_of(prepared, host.folder / "store")
    sweep = sweeps.image_sweep(host.folder, "run-1", {"learning_rate": [*RATES, DIVERGING]})
    process = host.run_sweep(sweep, store)
    sockets, priorities = watch(process)
    survey = Survey.take(sweep, store)
    return SimpleNamespace(
        store=store,
        process=process,
        output=process.wait(1),
        sockets=sockets,
        priorities=priorities,
        survey=survey,
        states=survey.states(),
        grid=grid_of(store),
    )


@pytest.fixture(scope="module")
def cached(host, first):
    """The same but for the rate that diverges, through Python."""
    sweep, out = sweep_of(host, "run-2", RATES), host.folder / "seen.json"
    arguments = sweep.document.path, first.store.location, API_KEY, out
    host.start(sys.executable, "-c", WITH_A_CALLBACK, *arguments).wait()
    return SimpleNamespace(
        survey=Survey.take(sweep, first.store),
        ran=sweeps.keys_run(first.store),
        grid=grid_of(first.store),
        **json.loads(out.read_text()),
    )


@pytest.fixture(scope="module")
def extended(host, first, cached):
    """With one more seed and one more task, after an encoder's weights have been deleted."""
    damaged = first.survey.marker(sweeps.steps_of(first.survey, "pretrain")[0])
    first.store.files.delete(f"{damaged.folder}/encoder.safetensors")
    images = np.random.default_rng(0).integers(0, 256, (60, 8, 8, 3), np.uint8)
    np.savez(host.folder / "noise.npz", images=images, labels=np.arange(60) % 2)
    prepare("noise", first.store, Observer(), host.folder / "noise.npz", size=8)
    rates = [RATES[0], DIVERGING]
    sweep = sweep_of(host, "run-3", rates, seeds=[0, 1], probe={"others": ["noise"]})
    return SimpleNamespace(
        output=host.run_sweep(sweep, first.store).wait(1),
        survey=Survey.take(sweep, first.store),
        ran=sweeps.keys_run(first.store),
        damaged=damaged.key,
    )


def grid_of(store):
    assert not ray.is_initialized()
    newest = store.files.names("experiments")[-1]
    return ResultGrid(ExperimentAnalysis(store.files.path(f"experiments/{newest}")))


def test_its_ray_stays_on_loopback(first):
    assert {"raylet", "gcs_server"} <= {name for name, _ in first.sockets}
    addresses = {ipaddress.ip_address(ip.removeprefix("::ffff:")) for _, ip in first.sockets}
    assert [address for address in addresses if not address.is_loopback] == []


def test_it_prints_no_librarys_noise_and_no_progress_twice_and_leaves_no_process(first):
    assert sweeps.noise(first.output) == []
    progress = [line for line in first.output.splitlines() if "steps done" in line]
    assert len(progress) == len(set(progress)) > 0
    wait_for(lambda: not first.process.family(), "Ray's processes end")


def test_it_leaves_nothing_of_its_own_or_of_rays_in_the_temporary_folder(host, first):
    assert [*host.folder.glob("ray*"), *host.folder.glob("tradeoff*")] == []


def test_a_probe_starts_before_the_last_pretraining(first):
    """With one slot, steps finish in the order in which they start."""
    assert sweeps.finished_kinds(first.output)[:5] == [
        *("pretrain", "features", "features", "probe", "pretrain")
    ]


def test_a_nan_fails_its_trial_alone_and_blocks_only_its_children(first):
    failed, *blocked = (state for state in first.states if state.name != "done")
    assert [state.step.kind for state in blocked] == ["features", "features", "probe"]
    assert failed.step.labels["learning_rate"] == DIVERGING
    assert "NaN" in failed.reason
    assert all(s.name == "blocked" and s.step.parents == (failed.step,) for s in blocked)
    assert first.grid.num_errors == 1


def test_status_shows_the_error(host, first):
    arguments = first.survey.sweep.document.path, "--store", first.store.location
    output = host.start(sys.executable, "-m", "tradeoff", "status", *arguments).wait(1)
    assert "NaN" in output
    assert output.startswith("16 steps: 12 done, 1 failed, 3 blocked.")


def test_a_rerun_starts_no_trial_process_and_loads_no_torch(cached):
    assert cached.ran == []
    assert len(cached.grid) == len(cached.survey.markers) == 12
    assert "raylet" in cached.processes and not cached.torch
    assert [name for name in cached.processes if name.startswith("ray::Implicit")] == []


def test_the_grid_of_cached_steps_finds_the_best_probe(cached):
    survey, probes = cached.survey, sweeps.steps_of(cached.survey, "probe")
    scores = [p.scorer.metrics(p.scorer.rows(survey.store, survey.marker(p))) for p in probes]
    best = cached.grid.get_best_result("accuracy", "max")
    assert best.metrics["accuracy"] == max(score["accuracy"] for score in scores)
    frame = cached.grid.get_dataframe()
    assert set(frame["config/key"]) == set(cached.survey.markers)
    assert frame["accuracy"].count() == len(probes) == 3


def test_a_cached_trial_has_its_whole_history_in_tune_and_tensorboard(cached):
    for step in sweeps.steps_of(cached.survey, "pretrain"):
        history = cached.survey.store.markers.history(cached.survey.marker(step))
        (result,) = (result for result in cached.grid if result.config["key"] == step.key)
        losses = [record["loss"] for record in history]
        events = EventAccumulator(result.path).Reload().Scalars("ray/tune/loss")
        assert list(result.metrics_dataframe["loss"]) == losses
        assert [event.value for event in events] == pytest.approx(losses)
        assert len(losses) == 10


def test_a_run_with_nothing_to_do_starts_no_ray_and_has_a_grid(host, cached, tmp_path):
    store = sweeps.copy_of(cached.survey.store, tmp_path / "store")
    sweep = sweep_of(host, "run-2", RATES[:1])
    command = sys.executable, "-c", WITH_NO_RAY, sweep.document.path, store.location
    before = store.files.names("experiments")
    assert host.start(*command).wait().endswith("Tune was loaded: True\n")
    assert host.start(*command).wait().endswith("Tune was loaded: False\n")
    assert len(store.files.names("experiments")) == len(before) + 1

    survey, grid = Survey.take(sweep, store), tradeoff.result_grid(sweep, store.location)
    ours, theirs = (g.get_dataframe().set_index("config/key") for g in (grid, cached.grid))
    assert set(ours.index) == set(survey.markers) < set(theirs.index) and grid.num_errors == 0
    columns = ["accuracy", "loss", "training_iteration", "config/kind"]
    pd.testing.assert_frame_equal(ours[columns], theirs.loc[ours.index, columns])
    assert grid.get_best_result("accuracy", "max").metrics["accuracy"] == ours.accuracy.max()
    (training,) = (result for result in grid if result.config["kind"] == "pretrain")
    assert len(EventAccumulator(training.path).Reload().Scalars("ray/tune/loss")) == 10
    assert len(training.metrics_dataframe) == 10


def test_its_trials_run_at_its_own_priority(first):
    assert first.priorities == {psutil.Process().nice()}


def test_a_users_callback_hears_every_result_and_is_not_stored(cached):
    key = sweeps.steps_of(cached.survey, "pretrain")[0].key
    assert [r["step"] for r in cached.results if r["key"] == key] == list(range(1, 11))
    assert cached.rows >= 3
    files = cached.survey.store.files
    stored = b"".join(files.read(name) for name in files.names("", recursive=True))
    assert API_KEY.encode() not in stored


def test_the_next_run_does_what_is_new_damaged_or_failed_and_no_more(first, extended):
    (failed,) = (state.step.key for state in first.states if state.name == "failed")
    states = [state for state in extended.survey.states() if state.name != "blocked"]
    new = {s.step.key for s in states if s.step.labels["seed"] or "noise" in s.step.title}
    assert extended.ran == sorted({*new, extended.damaged, failed})
    assert len(new) == 21
    assert extended.output.count("is damaged, and runs again") == 1
    assert extended.damaged in extended.survey.markers
