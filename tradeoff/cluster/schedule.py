"""Which step goes next. It knows steps only as keys, parents, work and demands."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from tradeoff.cluster.resources import Amount
from tradeoff.engine.graph import Step

# A step whose parents are this small beside it keeps its place in the queue while they run.
SMALL_PARENT = 0.01


class Schedule:
    """Children that end a chain go first, so that results come early; then the longest chain."""

    def __init__(
        self, steps: Sequence[Step], done: Collection[str], demands: Mapping[str, Amount]
    ) -> None:
        self.steps: dict[str, Step] = {}
        self.demands: dict[str, Amount] = {}
        self.running: dict[str, Amount] = {}
        """With what each was given."""
        self._in_use = Amount()
        self._soon: set[str] = set()
        """Steps that wait only for small parents, all of which are running."""
        self._children: dict[str, list[str]] = defaultdict(list)
        self._unmet: dict[str, set[str]] = {}
        self._rank: dict[str, tuple[bool, float, int]] = {}
        self._ready: dict[Amount, list[tuple[tuple[bool, float, int], str]]] = defaultdict(list)
        self.add(steps, done, demands)

    def add(
        self, steps: Sequence[Step], done: Collection[str], demands: Mapping[str, Amount]
    ) -> None:
        """Takes in the steps that are new to it. Parents must come before their children."""
        new = [step for step in steps if step.key not in done and step.key not in self.steps]
        order, first = list(dict.fromkeys(step.key for step in new)), len(self.steps)
        self.steps |= {step.key: step for step in reversed(new)}
        self.demands |= demands
        for position, key in reversed(list(enumerate(order, first))):
            step, children = self.steps[key], self._children[key]
            later = bool(children or not step.parents) and not step.spec.goes_first
            self._rank[key] = later, -self._chain(key, 0), position
            self._unmet[key] = {p.key for p in step.waits_for if p.key not in done}
            for parent in self._unmet[key]:
                self._children[parent].append(key)
            if not self._unmet[key]:
                self.put_back(key)

    def redemand(self, demands: Mapping[str, Amount]) -> None:
        """For every step that starts from now on."""
        self.demands |= demands
        ready = [entry for queue in self._ready.values() for entry in queue]
        self._ready.clear()
        for rank, key in ready:
            heapq.heappush(self._ready[self.demands[key]], (rank, key))

    def goes_first(self, key: str) -> bool:
        return not self._rank[key][0]

    @property
    def next_goes_first(self) -> bool:
        return any(self.goes_first(queue[0][1]) for queue in self._ready.values() if queue)

    @property
    def idle(self) -> bool:
        """Nothing is running or ready. Steps below a failure never will be."""
        return not self.running and not any(self._ready.values())

    def take(self, budget: Amount) -> str | None:
        """The first ready step that fits beside those running."""
        room = budget + self._in_use * -1
        heads = sorted((queue[0], demand) for demand, queue in self._ready.items() if queue)
        for (rank, key), demand in heads:
            # Without this, short pre-trainings take every GPU while a long one awaits its subset.
            kept = sum(self.demands[other].gpus for other in self._soon if self._rank[other] < rank)
            # With nothing running one step always goes, so that an autoscaler sees a demand.
            if not self.running or demand.fits(room + Amount(gpus=-kept)):
                heapq.heappop(self._ready[demand])
                self._start(key)
                return key
        return None

    def finish(self, key: str) -> None:
        self._free(key)
        for child in self._children[key]:
            self._unmet[child].discard(key)
            if not self._unmet[child]:
                self.put_back(child)
        self._look_ahead(key)

    def drop(self, key: str) -> None:
        """Frees its room. Its children wait until it is put back and finishes."""
        self._free(key)
        self._look_ahead(key)

    def put_back(self, key: str) -> None:
        self.drop(key)
        heapq.heappush(self._ready[self.demands[key]], (self._rank[key], key))

    def advance(self, key: str, progress: float) -> None:
        """Once lost, a step queues by the work that it has left, so that GPUs finish together."""
        later, _, position = self._rank[key]
        self._rank[key] = later, -self._chain(key, progress), position

    def descendants(self, key: str) -> set[str]:
        return {
            found for child in self._children[key] for found in {child} | self.descendants(child)
        }

    def _chain(self, key: str, progress: float) -> float:
        if self.steps[key].spec.disposable:  # After any step that could use up earlier files.
            return 0
        below = max((-self._rank[child][1] for child in self._children[key]), default=0)
        return self.steps[key].work * (1 - progress) + below

    def _start(self, key: str) -> None:
        self.running[key] = self.demands[key]
        self._in_use += self.demands[key]
        self._look_ahead(key)

    def _free(self, key: str) -> None:
        if key in self.running:
            self._in_use += self.running.pop(key) * -1

    def _look_ahead(self, key: str) -> None:
        for child in self._children[key]:
            small, unmet = SMALL_PARENT * self.steps[child].work, self._unmet[child]
            if unmet and all(p in self.running and self.steps[p].work < small for p in unmet):
                self._soon.add(child)
            else:
                self._soon.discard(child)
