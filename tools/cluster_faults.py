"""Runs a sweep on separate hosts under seeded random faults, and compares it with one machine.

    python -m tools.cluster_faults OUT [--faults 50] [--workers 6] [--seed 0] [--sweep-seeds 4]

A fault is a killed host, a pulled cable, a lost link to S3 or a full disk. Each is mended after a
while, and a killed host is replaced by a new one. The job's log and the list of faults go into the
folder OUT. It needs root, and about 1.5 GB of memory for each worker.
"""

import argparse
import itertools
import random
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import yaml

from tests.cluster.hosts import separate_hosts, why_not
from tests.cluster.processes import wait_for
from tests.steps_runner import run_steps
from tradeoff.engine.survey import Survey
from tradeoff.observer import Observer
from tradeoff.store.store import Store
from tradeoff.workflow.load import load_sweep
from tradeoff.workflow.prepare import prepare
from tradeoff.workflow.report import publish_report

FAULTS = {
    "kill": None,
    "cut_cable": "mend_cable",
    "cut_s3": "mend_s3",
    "fill_disk": "free_disk",
}
"""The host's method that causes each, and the one that mends it."""
LASTS_SECONDS, APART_SECONDS = (5, 45), (6, 16)
STORE = "s3://bucket/store"


def sweep_of(num_seeds: int) -> dict[str, Any]:
    return {
        "name": "faults",
        "mixtures": {"all": ["digits"], "half": [{"dataset": "digits", "fraction": 0.5}]},
        "pretrain": {"recipe": "fast", "steps": 200, "batch_size": 32, "image_size": 16},
        "seeds": list(range(num_seeds)),
        "probe": {"target": "digits", "labels_per_class": [2, 20], "label_draws": 2}
        | {"evaluations": ["tuned", "linear", "knn"]},
        "runtime": {"checkpoint_seconds": 2, "features_gb": 0},
    }


def inflict(cluster: Any, workers: list[Any], job: Any, count: int, seed: int) -> list[str]:
    """Causes faults until there have been `count` or the job has ended. Returns a line for each."""
    draw, began, lines = random.Random(seed), time.monotonic(), list[str]()
    mends: dict[int, tuple[float, str]] = {}
    numbers = itertools.count(len(workers))
    next_fault = draw.uniform(*APART_SECONDS)
    while job.running and (len(lines) < count or mends):
        now = time.monotonic() - began
        for slot, (due, fault) in list(mends.items()):
            if now >= due:
                del mends[slot]
                if mend := FAULTS[fault]:
                    getattr(workers[slot], mend)()
                else:
                    workers[slot] = cluster.add_worker(f"w{next(numbers)}")
        well = [slot for slot in range(len(workers)) if slot not in mends and workers[slot].is_up]
        if now >= next_fault and len(lines) < count and well:
            slot, fault = draw.choice(well), draw.choice(list(FAULTS))
            mends[slot] = now + draw.uniform(*LASTS_SECONDS), fault
            getattr(workers[slot], fault)()
            lines.append(f"{now:.0f} s: {fault} {workers[slot].name}, until {mends[slot][0]:.0f} s")
            print(len(lines), lines[-1], flush=True)
            next_fault = now + draw.uniform(*APART_SECONDS)
        for slot in (slot for slot, w in enumerate(workers) if slot not in mends and w.ray_ended):
            print(f"Ray has ended on {workers[slot].name}, which is replaced.", flush=True)
            workers[slot].kill()
            mends[slot] = now, "kill"
        time.sleep(0.5)
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    for name, default in {"faults": 50, "workers": 6, "seed": 0, "sweep-seeds": 4}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if reason := why_not():
        sys.exit(reason)
    out = options.out.resolve()
    out.mkdir(parents=True)
    (out / "faults.yaml").write_text(yaml.safe_dump(sweep_of(options.sweep_seeds)))
    sweep, here = load_sweep(out / "faults.yaml"), Store(out / "one-machine")
    digits = prepare("digits", here, Observer())
    with separate_hosts() as cluster:
        store = Store(cluster.s3(STORE.removeprefix("s3://"))).create()
        store.datasets.publish(Path(here.files.path(digits.folder)), digits.manifest)
        workers = [cluster.add_worker(f"w{number}") for number in range(options.workers)]
        for worker in workers:
            worker.wait_for_ray()
        job = cluster.submit("faults", sweep, STORE)
        wait_for(lambda: "The cluster has" in job.output, "the run start", job)
        faults = inflict(cluster, workers, job, options.faults, options.seed)
        (out / "faults.txt").write_text("\n".join(faults))
        status = job.popen.wait()
        shutil.copy(job.log, out / "job.log")
        if status:
            sys.exit(f"The job failed after {len(faults)} faults. See {out / 'job.log'}.")
        theirs, table = Survey.take(sweep, store), store.files.read("reports/faults/results.csv")
        (out / "results.csv").write_bytes(table)
    ours = run_steps(sweep, here)
    same = table == publish_report(ours).files.read("results.csv")
    unequal = [key for key, m in theirs.markers.items() if m.digest != ours.markers[key].digest]
    print(f"{len(faults)} faults. The table of {len(table.splitlines()) - 1} rows is", end=" ")
    print(
        f"{'the same' if same else 'NOT the same'}, and the files of {len(unequal)} steps differ."
    )
    sys.exit(not same or len(faults) < options.faults)


if __name__ == "__main__":
    main()
