"""`ray job submit` to a head with no CPU or GPU, under the real autoscaler, with an S3 store."""

import io
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.error import HTTPError

import numpy as np
import pandas as pd
import psutil
import pytest

from tests.cluster import sweeps
from tests.cluster.head import autoscaling_head
from tests.cluster.processes import kill, training_among, wait_for
from tests.steps_runner import run_steps
from tests.store.s3 import CREDENTIALS, s3_server
from tradeoff.cluster.experiment import newest_grid
from tradeoff.engine.survey import Survey
from tradeoff.observer import Observer
from tradeoff.seeding import generator
from tradeoff.store.checkpoints import saved_updates
from tradeoff.store.store import Store
from tradeoff.workflow.prepare import prepare
from tradeoff.workflow.report import publish_report

pytestmark = pytest.mark.slow

UPDATES = 200


@pytest.fixture(scope="module")
def s3():
    with s3_server() as uri:
        yield uri


@pytest.fixture(scope="module")
def head():
    with autoscaling_head() as found:
        yield found


def node_training(head, key):
    """The raylet whose trial is this pre-training, with all that it has started."""
    for raylet in head.workers():
        with suppress(psutil.NoSuchProcess):
            if training_among(family := raylet.children(recursive=True), key):
                return [raylet, *family]
    return None


@pytest.fixture(scope="module")
def study(head, s3, prepared, tmp_path_factory):
    """One job with a search, whose worker is killed in mid-training."""
    folder = tmp_path_factory.mktemp("study")
    search = {"sources": ["digits", "noise"], "trials": 3, "length": "2%", "full_runs": 0}
    alike = {kind: {"gpu": 1} for kind in ("pretrain", "features", "probe")}  # To reuse processes.
    sweep = sweeps.image_sweep(folder, pretrain={"steps": UPDATES}, search=search, resources=alike)
    store, here = Store(s3("bucket/study")).create(), sweeps.copy_of(prepared, folder / "local")
    np.savez(
        folder / "noise.npz", images=generator(0, "").integers(256, size=(200, 8, 8), dtype="u1")
    )
    prepare("noise", here, Observer(), folder / "noise.npz", 8)
    for dataset in map(here.datasets.get, search["sources"]):
        store.datasets.publish(Path(here.files.path(dataset.folder)), dataset.manifest)
    trainings = sweeps.steps_of(Survey.take(sweep, store), "pretrain")
    training = next(step for step in trainings if step.labels["mixture"] == "digits")
    find_node = partial(node_training, head, training.key)
    head.set_quota(2)
    with head.counting_workers() as workers:
        client = head.submit("study", sweep, store.location)
        node = wait_for(find_node, "a pre-training start", client)
        saved = wait_for(lambda: saved_updates(store.files, training.key), "a checkpoint", client)
        kill(find_node() or node)
        client.wait()
        wait_for(lambda: workers[-1] == 0, "the workers leave")
    local = run_steps(sweep, here)
    return SimpleNamespace(
        job=head.job("study"),
        survey=Survey.take(sweep, store),
        grid=newest_grid(store, sweep.name),
        local=local,
        training=training,
        saved=saved,
        workers=workers,
    )


def test_the_head_wants_its_token(head):
    with pytest.raises(HTTPError) as refusal:
        head.get("/api/jobs/", token="wrong")
    assert refusal.value.code in (401, 403)


def test_a_job_succeeds_with_the_results_of_a_local_run(study):
    assert study.job["status"] == "SUCCEEDED"
    assert sweeps.digests(study.survey) == sweeps.digests(study.local)
    ours = study.survey.store.files.read("reports/images/results.csv")
    assert ours == publish_report(study.local).files.read("results.csv")
    assert "search-1" in set(pd.read_csv(io.BytesIO(ours)).mixture)


def test_workers_come_from_none_and_leave(study):
    assert study.workers[0] == study.workers[-1] == 0
    assert max(study.workers) >= 2


def test_steps_ask_for_gpus_before_any_is_up(study):
    asked = {marker.kind: marker.ran["gpus"] for marker in study.survey.markers.values()}
    assert asked == {"pretrain": 1, "untrained": 0, "features": 1, "probe": 1}


def test_a_killed_worker_costs_only_the_updates_since_its_checkpoint(study):
    assert "lost its process or node" in study.job["logs"]
    assert study.saved <= study.survey.marker(study.training).ran["resumed_from"] < UPDATES
    assert study.survey.store.files.names("checkpoints", recursive=True) == []
    (resumed,) = (r for r in study.grid if not r.error and r.config["key"] == study.training.key)
    assert list(resumed.metrics_dataframe["step"]) == list(range(10, UPDATES + 1, 10))


def test_a_job_prints_none_of_rays_noise(study):
    _, _, ours = study.job["logs"].partition("Running entrypoint")
    assert "steps to run" in ours
    assert sweeps.noise(ours) == []


def test_no_credential_reaches_the_store_or_the_log(study, head):
    files = study.survey.store.files
    names = files.names("", recursive=True)
    assert any(name.endswith("tuner.pkl") for name in names)
    assert any(name.endswith("error.pkl") for name in names)
    everything = b"".join([study.job["logs"].encode(), *map(files.read, names)])
    for secret in (*CREDENTIALS.values(), head.token):
        assert secret.encode() not in everything
        assert secret.encode().hex().encode() not in everything  # Tune keeps pickles as hex.


def test_with_no_node_it_gives_the_reason_and_under_a_quota_children_go_first(head, s3, tmp_path):
    sweep, store = sweeps.cheap_sweep(tmp_path, seeds=[0, 1, 2, 3]), Store(s3("bucket/quota"))
    run_steps(sweep, store, lambda step: step.kind == "optimum")
    head.set_quota(0)
    wait_for(lambda: not head.workers(), "the workers leave")
    client = head.submit("quota", sweep, store.location, "env", "TRADEOFF_NODE_WAIT_S=0.2")
    wait_for(lambda: "VcpuLimitExceeded: the quota is 0" in client.output, "the reason", client)
    head.set_quota(1)
    client.wait()
    assert sweeps.finished_kinds(head.job("quota")["logs"]) == ["learn", "downstream"] * 4
    grid = newest_grid(store, sweep.name)
    ran = [result for result in grid if "withdrawn" not in result.metrics]
    assert len({result.config["key"] for result in grid}) == len(ran) == 9


def test_job_stop_ends_the_run_in_order(head, s3, tmp_path):
    sweep, store = sweeps.cheap_sweep(tmp_path), Store(s3("bucket/stopped"))
    head.set_quota(0)
    wait_for(lambda: not head.workers(), "the workers leave")
    client = head.submit("stopped", sweep, store.location)
    wait_for(lambda: "0 of 3 steps done, 2 waiting for a node" in client.output, "it wait", client)

    head.ray_job("stop", "stopped").wait()

    job = head.job("stopped")
    assert job["status"] == "STOPPED"
    assert "Stopped. Finished steps and checkpoints are kept" in job["logs"]
    assert "Traceback" not in job["logs"]
    assert store.files.names("leases", recursive=True) == []


def test_a_store_that_would_vanish_with_the_job_is_refused(head, tmp_path):
    head.submit("relative", sweeps.cheap_sweep(tmp_path), "my-store").wait(1)
    job = head.job("relative")
    assert (job["status"], job["driver_exit_code"]) == ("FAILED", 2)
    assert "would vanish" in job["logs"]
    assert "s3://" in job["logs"]
