"""What the driver costs as a sweep grows, on several local Ray nodes and a local S3 server.

Run `python -m benchmarks.scale`. The steps are those of the smallest hidden-feature model, which
take about a millisecond.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.schedule import catalog_pins
from data_prep.output.manifest import MANIFEST, File
from tests.cluster import sweeps
from tests.cluster.head import PlainHead
from tests.cluster.processes import Process, machine
from tests.store.s3 import s3_server
from tradeoff.engine.survey import Survey, parent_digests
from tradeoff.store.markers import ROWS, Marker
from tradeoff.store.store import Store
from tradeoff.workflow.load import load_sweep

STUDY = "cifar10-ladder"


def cost(process: Process, status: int = 0) -> str:
    """As cells: the process's CPU seconds, its peak memory, and the seconds that passed."""
    began = time.monotonic()
    _, code, usage = os.wait4(process.popen.pid, 0)
    assert os.waitstatus_to_exitcode(code) == status, process.output
    cpu, passed = usage.ru_utime + usage.ru_stime, time.monotonic() - began
    return f"{cpu:.1f} | {usage.ru_maxrss / 1024:,.0f} | {passed:.0f}"


def runs(sizes: list[int], nodes: int) -> None:
    print("| Steps | Run | CPU s | Peak MB | Wall s | Requests a step |\n" + "|---" * 6 + "|")
    with machine() as host:
        head = PlainHead(host)
        for _ in range(nodes):
            head.add_worker()
        for size in sizes:
            nothing = {"training": {"steps": 1, "batch_size": 2}, "draws": 2}
            sweep = sweeps.cheap_sweep(host.folder, seeds=list(range(size // 2)), **nothing)
            with s3_server() as s3:
                for name in ("first", "rerun"):
                    store, before = Store(s3("bucket/store")), s3.requests
                    cells = cost(head.run_sweep(sweep, store))
                    each = (s3.requests - before) / sweep.max_steps()
                    print(f"| {sweep.max_steps():,} | {name} | {cells} | {each:.1f} |", flush=True)


def status(size: int) -> None:
    """On a folder, for a shipped study with more seeds: before any step, and after them all."""
    with machine() as host, tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "store")).create()
        for dataset in catalog_pins().datasets.values():
            Path(folder, MANIFEST).write_text(json.dumps(dataset.manifest.to_json()))
            store.datasets.shelf.publish(dataset.name, "digest", [Path(folder, MANIFEST)])
        seeds = f"seeds={list(range(size // load_sweep(STUDY, ['seeds=0']).max_steps()))}"
        survey = Survey.take(load_sweep(STUDY, [seeds]), store)
        command = sys.executable, "-m", "tradeoff", "status", STUDY, "--set", seeds
        print("| Steps | Finished | CPU s | Peak MB | Wall s |\n" + "|---" * 5 + "|")
        for finished in (False, True):
            if finished:
                _mark_finished(survey)
            cells = cost(host.start(*command, "--store", store.location), int(not finished))
            print(f"| {len(survey.graph.steps):,} | {finished} | {cells} |", flush=True)


def _mark_finished(survey: Survey) -> None:
    """Writes the files directly, since a commit waits for the disk."""
    root, files = Path(survey.store.location), {ROWS: File(ROWS, 0, "")}
    for step in survey.graph.steps:
        key, parents = step.key or "", parent_digests(step, survey.markers)
        marker = Marker(key, step.kind, "0", key, parents, files, step.spec.to_json(), {}, {}, {})
        survey.markers[key] = marker
        texts = {f"markers/{key}/0.json": json.dumps(asdict(marker)), f"{marker.folder}/{ROWS}": ""}
        for name, text in texts.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="*", default=[100, 1000, 5000])
    parser.add_argument("--nodes", type=int, default=3)
    parser.add_argument("--status-steps", type=int, default=50_000)
    options = parser.parse_args()
    if options.steps:
        runs(options.steps, options.nodes)
    if options.status_steps:
        status(options.status_steps)


if __name__ == "__main__":
    main()
