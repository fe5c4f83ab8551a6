"""Seeded kills of drivers, trials, nodes and the store, on a local cluster with a local S3 server.

Run `python -m benchmarks.soak`. It fails unless results.csv is that of an undisturbed run. If the
sweep finishes before the kills run out, it starts again on an empty store.
"""

import argparse
import random
import shutil
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.cluster import sweeps
from tests.cluster.head import PlainHead
from tests.cluster.processes import kill, machine, wait_for
from tests.steps_runner import run_steps
from tests.store.s3 import S3, s3_server
from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import Sweep
from tradeoff.observer import Observer
from tradeoff.store.store import Store
from tradeoff.workflow.prepare import prepare
from tradeoff.workflow.report import publish_report

FAULTS = ("driver", "worker", "node", "store")
AFTER_PROGRESS = 0.7
"""The share of kills that wait for a new checkpoint or step. The others hit a run's recovery."""


class Soak:
    def __init__(self, head: PlainHead, s3: S3, sweep: Sweep, options: argparse.Namespace) -> None:
        self.head, self.s3, self.sweep, self.options = head, s3, sweep, options
        self.random = random.Random(options.seed)
        self.nodes = [head.add_worker() for _ in range(options.nodes)]
        self.todo = [options.faults[n % len(options.faults)] for n in range(options.kills)]
        self.random.shuffle(self.todo)
        self.done: Counter[str] = Counter()

    def round(self, store: Store) -> None:
        """One sweep to its end. Only a killed driver is started again."""
        self.store, self.driver = store, self.head.run_sweep(self.sweep, store)
        while self.todo and self.driver.running:
            if self.random.random() < AFTER_PROGRESS:
                self._await_progress()
            time.sleep(self.random.uniform(0, 2))
            if self.driver.running and getattr(self, f"_hit_{self.todo[-1]}")():
                self.done[fault := self.todo.pop()] += 1
                print(f"{self.done.total()}: {fault}", flush=True)
        self.driver.wait()

    def _await_progress(self) -> None:
        def state() -> list[list[str]]:
            return [self.store.files.names(name, True) for name in ("markers", "checkpoints")]

        before = state()
        wait_for(lambda: state() != before or not self.driver.running, "progress", pause=0.5)

    def _hit_driver(self) -> bool:
        self.driver.end()
        self.driver = self.head.run_sweep(self.sweep, self.store)
        return True

    def _hit_worker(self) -> bool:
        trials = []
        for process in (process for node in self.nodes for process in node.family()):
            with suppress(psutil.Error):
                trials += [process] * process.name().startswith("ray::Implicit")
        kill(self.random.sample(trials, min(1, len(trials))))
        return bool(trials)

    def _hit_node(self) -> bool:
        if "The cluster has" not in self.driver.output:  # It would find no node to plan for.
            return False
        self.nodes.pop(self.random.randrange(len(self.nodes))).end()
        self.nodes.append(self.head.add_worker())
        return True

    def _hit_store(self) -> bool:
        if "steps to run" not in self.driver.output:  # It would take the store for a wrong one.
            return False
        self.s3.fail(self.random.choice(["drop", "503"]), seconds=self.options.outage_seconds)
        time.sleep(self.options.outage_seconds)
        return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--outage-seconds", type=float, default=8, help="Arrow itself tries for 6")
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3, help="of the sweep")
    parser.add_argument("--seed", type=int, default=0, help="of the kills")
    options = parser.parse_args()
    with s3_server() as s3, machine() as host:
        host.env["TRADEOFF_CACHE"] = str(host.folder / "cache")
        sweep = sweeps.image_sweep(
            host.folder, pretrain={"steps": 200}, seeds=list(range(options.seeds))
        )
        prepare("digits", prepared := Store(host.folder / "prepared"), Observer())
        sweeps.audited(sweep, prepared)
        calm = Store(shutil.copytree(prepared.location, host.folder / "calm"))
        expected = publish_report(run_steps(sweep, calm)).files.read("results.csv")
        soak, same = Soak(PlainHead(host), s3, sweep, options), []
        while soak.todo:
            store = Store(s3(f"bucket/{len(same)}"))
            for name in prepared.files.names("", recursive=True):
                store.files.upload(Path(prepared.files.path(name)), name)
            soak.round(store)
            same.append(store.files.read("reports/images/results.csv") == expected)
            markers = Survey.take(sweep, store).markers.values()
            resumed = sum(marker.ran.get("resumed_from", 0) > 0 for marker in markers)
            print(f"Sweep {len(same)}: {resumed} trainings resumed. Same results: {same[-1]}")
    print(f"{dict(soak.done)} over {len(same)} sweeps. Same results.csv: {all(same)}")
    sys.exit(not all(same))


if __name__ == "__main__":
    main()
