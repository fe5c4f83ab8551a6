"""The real searcher against ideal longest-first scheduling, on a simulated spot cluster.

Run `python benchmarks/schedule.py`. docs/validation.md has the method and the figures.
"""

import argparse
import heapq
import itertools
import json
import math
import random
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from data_prep.known.catalog import KNOWN
from data_prep.output.manifest import File, Manifest, Split
from tradeoff.cluster.resources import Amount, Capacity, NodeType, demands
from tradeoff.cluster.searcher import StepSearcher
from tradeoff.engine.graph import Graph, Step
from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import Pins
from tradeoff.observer import Observer
from tradeoff.store.checkpoints import Checkpoints
from tradeoff.store.datasets import Dataset
from tradeoff.store.leases import Leases
from tradeoff.store.store import Store
from tradeoff.workflow.load import load_sweep

STUDIES = (
    *("cifar10-ladder", "mnist-ladder", "imagenet32-classes", "relevant-share"),
    *("cifar10-in-domain", "contrastive-regularisation"),
)
NODE = Amount(cpus=8, gpus=1)
FLOPS, SPEED_SIGMA = 30e12, 0.15
BOOT_SECONDS, LIFE_SECONDS, IDLE_SECONDS = (120, 360), 8 * 3600, 300
START_SECONDS, CHECKPOINT_SECONDS = 20, 120
ALLOWED_RATIO, ALLOWED_PLANNING_SECONDS = 1.1, 5


@dataclass(eq=False)
class Trial:
    step: Step
    demand: Amount
    name: str = ""
    began: float = 0


@dataclass(eq=False)
class Node:
    slot: int
    free: Amount = NODE
    trials: list[Trial] = field(default_factory=list)
    idle_since: float = 0


class Cloud:
    """A slot's boot times and preemptions, and a step's true length, depend only on the trace."""

    def __init__(self, steps: list[Step], gpus: int, trace: int) -> None:
        self.now, self.trace, self.gpus = 0.0, trace, gpus
        self.left = {
            s.key: s.work / FLOPS * self._random(s.id).lognormvariate(0, SPEED_SIGMA) for s in steps
        }
        self.length = dict(self.left)
        self.up: dict[int, Node] = {}
        self.open: dict[int, Node] = {}
        """Those with some GPU free."""
        self.booting: set[int] = set()
        self.preemptions = 0
        self._boots = [self._random(f"boot {slot}") for slot in range(gpus)]
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        for slot in range(gpus):
            self._doom(slot, self._random(f"life {slot}"))

    def makespan(self) -> float:
        self.dispatch()
        while self.left:
            self.now, _, happen = heapq.heappop(self._events)
            happen()
            self.dispatch()
        return self.now

    def dispatch(self) -> None:
        raise NotImplementedError

    def ended(self, trial: Trial, lost: bool) -> None:
        raise NotImplementedError

    def after(self, seconds: float, happen: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), happen))

    def boot(self, count: int) -> None:
        off = (s for s in range(self.gpus) if s not in self.up and s not in self.booting)
        for slot in list(itertools.islice(off, count)):
            self.booting.add(slot)
            self.after(self._boots[slot].uniform(*BOOT_SECONDS), lambda s=slot: self._arrive(s))  # type: ignore[misc]

    def with_room(self, demand: Amount) -> list[Node]:
        nodes = self.open if demand.gpus else self.up
        return [node for node in nodes.values() if demand.fits(node.free)]

    def place(self, trial: Trial, node: Node) -> None:
        trial.began = self.now + START_SECONDS
        node.trials.append(trial)
        self.reserve(node, trial.demand)
        self.after(START_SECONDS + self.left[trial.step.key], lambda: self._finish(trial, node))

    def reserve(self, node: Node, amount: Amount) -> None:
        node.free += amount * -1
        self.open.pop(node.slot, None)
        if node.free.gpus:
            self.open[node.slot] = node

    def remove(self, node: Node) -> None:
        del self.up[node.slot]
        self.open.pop(node.slot, None)

    def _random(self, purpose: str) -> random.Random:
        return random.Random(f"{self.trace} {purpose}")

    def _arrive(self, slot: int) -> None:
        self.booting.remove(slot)
        self.up[slot] = Node(slot)
        self.reserve(self.up[slot], Amount())

    def _finish(self, trial: Trial, node: Node) -> None:
        if self.up.get(node.slot) is node:
            node.trials.remove(trial)
            self.reserve(node, trial.demand * -1)
            del self.left[trial.step.key]
            self.ended(trial, lost=False)

    def _doom(self, slot: int, life: random.Random) -> None:
        def preempt() -> None:
            self._doom(slot, life)
            if node := self.up.get(slot):
                self.remove(node)
                self.preemptions += bool(node.trials)
                for trial in node.trials:
                    saves = max(0, self.now - trial.began) // CHECKPOINT_SECONDS
                    self.left[trial.step.key] -= saves * CHECKPOINT_SECONDS * trial.step.spec.trains
                    self.ended(trial, lost=True)

        self.after(life.expovariate(1 / LIFE_SECONDS), preempt)


class Ideal(Cloud):
    """Knows every step's true length, asks for all nodes at once, keeps them, and packs tightly."""

    def __init__(self, survey: Survey, gpus: int, trace: int) -> None:
        steps = survey.graph.steps
        super().__init__(steps, gpus, trace)
        self.demands = demands(steps, survey.sweep, Capacity([NODE]))
        self.children: dict[Step, list[Step]] = defaultdict(list)
        self.below: dict[Step, float] = {}
        self.ready: dict[Amount, list[tuple[float, str, Step]]] = defaultdict(list)
        by_key = {step.key: step for step in steps}
        for step in reversed(steps):
            chains = [self.left[child.key] + self.below[child] for child in self.children[step]]
            self.below[step] = max(chains, default=0)
            for parent in step.parents:
                self.children[by_key[parent.key]].append(step)
            self._offer(step)

    def dispatch(self) -> None:
        if len(self.up) + len(self.booting) < self.gpus:
            self.boot(self.gpus)
        full: set[Amount] = set()
        while heads := [(q[0], d) for d, q in self.ready.items() if q and d not in full]:
            (_, _, step), demand = min(heads)
            if nodes := self.with_room(demand):
                heapq.heappop(self.ready[demand])
                self.place(Trial(step, demand), min(nodes, key=lambda node: node.free.gpus))
            else:
                full.add(demand)

    def ended(self, trial: Trial, lost: bool) -> None:
        for step in [trial.step] if lost else self.children[trial.step]:
            self._offer(step)

    def _offer(self, step: Step) -> None:
        if not any(parent.key in self.left for parent in step.parents):
            chain = self.left[step.key] + self.below[step]
            heapq.heappush(self.ready[self.demands[step.key or ""]], (-chain, step.id, step))


class Ours(Cloud):
    """The searcher, behind a first-come queue that spreads trials and boots nodes on demand."""

    def __init__(self, survey: Survey, leases: Leases, gpus: int, trace: int, empty: Path) -> None:
        super().__init__(survey.graph.steps, gpus, trace)
        self.pending: list[Trial] = []
        self.empty, self._capacity = empty, Capacity([], [NodeType(NODE, gpus)])
        self.searcher = StepSearcher(survey, leases, self.capacity, Observer())

    def capacity(self) -> Capacity:
        if len(self._capacity.nodes) != len(self.up):
            self._capacity = replace(self._capacity, nodes=[NODE] * len(self.up))
        return self._capacity

    def dispatch(self) -> None:
        while isinstance(config := self.searcher.suggest(name := str(next(self._order))), dict):
            order = json.loads(config["order"])
            demand = Amount(order["cpus"], order["gpus"])
            self.pending.append(Trial(self.searcher.steps[order["key"]], demand, name))
        queue, self.pending, full = self.pending, [], set()
        for trial in queue:
            if trial.demand not in full and (nodes := self.with_room(trial.demand)):
                self.place(trial, max(nodes, key=lambda node: (node.free.gpus, node.free.cpus)))
                self.searcher.on_trial_start(trial.name)
            else:
                full.add(trial.demand)
                self.pending.append(trial)
        cpus = sum(trial.demand.cpus for trial in self.pending) / NODE.cpus
        gpus = sum(trial.demand.gpus for trial in self.pending) / NODE.gpus
        if (lacking := math.ceil(max(cpus, gpus)) - len(self.booting)) > 0:
            self.boot(lacking)

    def reserve(self, node: Node, amount: Amount) -> None:
        super().reserve(node, amount)
        if not node.trials:
            node.idle_since = since = self.now
            self.after(IDLE_SECONDS, lambda: self._leave(node, since))

    def _leave(self, node: Node, since: float) -> None:
        if self.up.get(node.slot) is node and not node.trials and node.idle_since == since:
            self.remove(node)

    def ended(self, trial: Trial, lost: bool) -> None:
        searcher, step = self.searcher, trial.step
        if lost:  # The searcher knows of progress through reports and checkpoints.
            done = self.length[step.key] - self.left[step.key]
            report = {"progress": done / self.length[step.key], "seconds": done}
            searcher.on_trial_result(trial.name, report)
            Checkpoints(searcher.store.files, step.key or "", "parents").save(round(done), b"")
            searcher.on_trial_end(trial.name, None)
            return
        parents = {p.key: searcher.markers[p.key or ""].digest for p in step.parents}
        fields = {"settings": {}, "info": {}, "metrics": {}, "ran": {"seconds": 1}}
        searcher.store.markers.commit(
            step.key or "", self.empty, kind=step.kind, parents=parents, **fields
        )
        searcher.on_trial_complete(trial.name)


def catalog_pins() -> Pins:
    """Manifests with the official sizes, so that steps have keys without any image."""
    datasets = {}
    for name, known in KNOWN.items():
        splits = {}
        for split, size in (("train", known.train_images), ("test", known.test_images)):
            counts = tuple(len(range(c, size, known.num_classes)) for c in range(known.num_classes))
            splits[split] = Split(File(split, 0, ""), size, f"{name} {split}", counts)
        classes = tuple(map(str, range(known.num_classes)))
        datasets[name] = Dataset(name, Manifest(name, known.image_size, classes, splits), name)
    return Pins(datasets)


@contextmanager
def scratch() -> Iterator[tuple[Store, Leases, Path]]:
    with tempfile.TemporaryDirectory(
        dir="/dev/shm" if Path("/dev/shm").is_dir() else None
    ) as folder:
        store = Store(Path(folder, "store")).create()
        Path(folder, "empty").mkdir()
        with Leases(store.files) as leases:
            yield store, leases, Path(folder, "empty")


def compare(studies: tuple[str, ...], seeds: int, gpus: int, traces: int) -> float:
    """Prints a row, and returns the worst ratio of makespans."""
    sweeps = [load_sweep(study, [f"seeds={list(range(seeds))}"]) for study in studies]
    graph, pins, runs = Graph(), catalog_pins(), []
    for step in (step for sweep in sweeps for step in sweep.expand(pins).steps):
        graph.add(step)
    for trace in range(traces):
        with scratch() as (store, leases, empty):
            survey = Survey(sweeps[0], store, pins, graph, {})
            ours = Ours(survey, leases, gpus, trace, empty)
            runs.append((ours.makespan(), Ideal(survey, gpus, trace).makespan(), ours.preemptions))
    took, ideal, preemptions = max(runs, key=lambda run: run[0] / run[1])
    name = studies[0] if len(studies) == 1 else "all six"
    counts = f"{name} | {seeds} | {len(graph.steps):,} | {gpus} | {preemptions:,}"
    print(
        f"| {counts} | {took / 3600:,.1f} | {ideal / 3600:,.1f} | {took / ideal:.3f} |", flush=True
    )
    return took / ideal


def planning(min_steps: int = 10_000) -> float:
    """From the file to the first suggestion: reading, expanding, keys, the survey and the ranks."""
    pins = catalog_pins()
    seeds = -(-min_steps // len(load_sweep(STUDIES[0]).expand(pins).steps))
    with scratch() as (store, leases, _):
        wall, cpu = time.perf_counter(), time.process_time()
        survey = Survey.take(load_sweep(STUDIES[0], [f"seeds={list(range(seeds))}"]), store, pins)
        capacity = Capacity([], [NodeType(NODE, 512)])
        StepSearcher(survey, leases, lambda: capacity, Observer()).suggest("first")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"Planning {len(survey.graph.steps):,} steps: {cpu:.1f} s of CPU, {wall:.1f} s in all.")
    return cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, nargs="+", default=[8, 64, 512])
    parser.add_argument("--traces", type=int, default=3)
    arguments = parser.parse_args()
    seconds = planning()
    print(
        "| Study | Seeds | Steps | GPUs | Preemptions | Hours | Ideal | Ratio |\n"
        + "|---" * 8
        + "|"
    )
    cases = [*(((study,), 3) for study in STUDIES), (STUDIES, 12)]
    worst = max(compare(*case, gpus, arguments.traces) for case in cases for gpus in arguments.gpus)
    sys.exit(worst > ALLOWED_RATIO or seconds > ALLOWED_PLANNING_SECONDS)


if __name__ == "__main__":
    main()
