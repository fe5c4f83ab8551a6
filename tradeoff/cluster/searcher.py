"""The Tune searcher: hands out a step when its parents are finished and there is room for it."""

import json
import random
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ray.tune.search import Searcher

from tradeoff.cluster.faults import MAX_LOSSES, LostTrials, NodeShortage, StoreOutage
from tradeoff.cluster.replays import Records, Replays
from tradeoff.cluster.resources import OUT_OF_MEMORY, Amount, Capacity, demands, gpu_notice
from tradeoff.cluster.schedule import Schedule
from tradeoff.cluster.tracker import Tracker
from tradeoff.engine.execute import Order
from tradeoff.engine.graph import Graph, Step
from tradeoff.engine.survey import Survey, parent_digests
from tradeoff.engine.sweep import Ended
from tradeoff.errors import InputError, StoreError
from tradeoff.observer import Observer
from tradeoff.store.checkpoints import clear_checkpoints, saved_updates
from tradeoff.store.leases import Leases
from tradeoff.store.markers import choose

LEASE_POLL_SECONDS = 1.0
NO_ERROR = "its trial ended, but left no marker. Check that every node sees the same store"


class StepSearcher(Searcher):
    """All that it knows comes from the store, so a new one can always take over."""

    def __init__(
        self,
        survey: Survey,
        leases: Leases,
        capacity: Callable[[], Capacity],
        observer: Observer,
        why_no_node: Callable[[], str] = str,
    ) -> None:
        super().__init__()
        self.sweep, self.store, self.markers = survey.sweep, survey.store, dict(survey.markers)
        self.leases, self.capacity, self.observer = leases, capacity, observer
        self.pins, self.graph = survey.pins, survey.graph
        self.steps: dict[str, Step] = {}
        self.schedule = Schedule([], (), {})
        self.tracker = Tracker(self.steps, self.markers, observer)
        self.shortage = NodeShortage(observer, why_no_node)
        self.trials: dict[str, Order] = {}
        """The live ones, by Tune's id."""
        self.records: dict[str, Records] = {}
        """For each trial that is a replay, until Tune has been told."""
        self.withdrawn: list[str] = []
        """Waiting trials that Tune is to give up."""
        self.stopped = False
        self.error: Exception | None = None
        """Why it stopped, unless it was asked to."""
        self._replays = Replays(self.store, self.markers, observer)
        self._shared_work: dict[str, float] = defaultdict(float)
        self._shapes = capacity().shapes
        self._to_settle: deque[tuple[str, str | None, str]] = deque()
        self._elsewhere: set[str] = set()
        self._failed_before = set(self.store.failures.keys())
        self._outgrown: dict[str, float] = {}
        self._next_poll = 0.0
        self._claimed: Order | None = None
        self._freed, self._reusing = Amount(), set[str]()
        self._losses, self._outage = LostTrials(), StoreOutage(observer)
        self._admit(survey.graph)

    def suggest(self, trial_id: str) -> Any:
        if self._outage.lasting and not self.trials:
            self.stop(self._outage.lasting)
        if self.stopped:
            return Searcher.FINISHED
        order = self._claimed or self._outage.attempt(lambda: self._next_order(trial_id))
        self._claimed = None
        self.tracker.show(self.capacity(), len(self._elsewhere))
        if order is None:
            # FINISHED cannot be taken back, so not while a trial may yet need a retry.
            return Searcher.FINISHED if self.ended else None
        if not order.replay:
            self.trials[trial_id], self.shortage.waiting[trial_id] = order, time.monotonic()
        step = self.steps[order.key]
        readable = {**step.spec.config(), **step.labels}
        return readable | {"kind": order.kind, "key": order.key, "order": json.dumps(asdict(order))}

    def stop(self, error: Exception | None = None) -> None:
        self.stopped, self.error = True, self.error or error

    @property
    def ended(self) -> bool:
        """Every step is finished, failed or blocked."""
        pending = self._elsewhere or self._replays.keys or self.trials or self._may_grow
        return self.schedule.idle and not pending

    @property
    def trainings(self) -> set[str]:
        """The trials that have started, and that keep checkpoints."""
        started = self.trials.keys() - self.shortage.waiting.keys()
        return {trial for trial in started if self.steps[self.trials[trial].key].spec.trains}

    def can_reuse_process(self) -> bool:
        """Whether a trial will at once take over the process of the one that has just ended."""
        if not self.stopped and not self._claimed:
            self._claimed = self._outage.attempt(self._next_order)
        for order in [self._claimed, *(self.trials[trial] for trial in self.shortage.waiting)]:
            if order and order.key not in self._reusing and _amount(order) == self._freed:
                self._reusing.add(order.key)
                return True
        return False

    def on_trial_start(self, trial_id: str) -> None:
        if self.shortage.waiting.pop(trial_id, None) is not None:
            self._reusing.discard(self.trials[trial_id].key)
            self.tracker.start(self.trials[trial_id].key)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if (order := self.trials.get(trial_id)) and "progress" in result:
            self.schedule.advance(order.key, result["progress"])
            self.tracker.advance(order.key, result)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Tune tells a searcher nothing about an error, so `on_trial_end` hears of those."""
        if not error and trial_id in self.trials:
            self.on_trial_end(trial_id, NO_ERROR)

    def on_trial_end(self, trial_id: str, cause: str | None, details: str = "") -> None:
        """`cause` is the step's own error. None means that its process or its node was lost."""
        order = self._forget(trial_id)
        self._freed = _amount(order)
        self._to_settle.append((order.key, cause, details))
        self._outage.attempt(self._settle_all)
        if self.shortage.lasting and self.capacity().types:
            self._make_way()

    def _forget(self, trial_id: str) -> Order:
        self.shortage.waiting.pop(trial_id, None)
        self._reusing.discard(self.trials[trial_id].key)
        return self.trials.pop(trial_id)

    def _make_way(self) -> None:
        """Ray would give the room that is now free to whichever trial has waited longest."""
        waiting = {trial: self.trials[trial].key for trial in self.shortage.waiting}
        later = [trial for trial, key in waiting.items() if not self.schedule.goes_first(key)]
        if self.schedule.next_goes_first or len(later) < len(waiting):
            for trial in later:
                self.withdrawn.append(trial)
                self._put_back(self._forget(trial).key)
                with suppress(StoreError):
                    self.leases.release(waiting[trial])

    def _put_back(self, key: str) -> None:
        self.schedule.put_back(key)
        self.tracker.put_back(key)

    @property
    def _may_grow(self) -> bool:
        return Ended(self.markers, self.tracker.failed).covers(self.graph.awaits)

    def _admit(self, graph: Graph) -> None:
        """Takes in the steps that are new to it."""
        graph.drop_unneeded(self.markers)
        new = {step.key: step for step in reversed(graph.steps) if step.key not in self.steps}
        todo = [step for key, step in new.items() if key not in self.markers]
        wanted = demands(todo, self.sweep, self.capacity())
        if notice := gpu_notice(todo, self.sweep, self.capacity()):
            self.observer.warn(notice)
        self.graph = graph
        self.steps |= new
        for step in new.values():
            self._shared_work[step.rate_key] += step.work
        self.schedule.add(graph.steps, self.markers, wanted)
        self.tracker.add(wanted)
        for key in list(self.tracker.failed):
            self.tracker.failed |= self.schedule.descendants(key)

    def _grow(self) -> None:
        """A new step that the store already holds is found when its turn comes."""
        try:
            while self._may_grow:
                self._admit(self.sweep.expand(self.pins, Ended(self.markers, self.tracker.failed)))
        except InputError as error:
            self.stop(error)

    def _follow(self, capacity: Capacity) -> None:
        """A new kind of node, such as the first with a GPU, changes what the steps ask for."""
        self.shortage.update(capacity)
        if capacity.shapes != self._shapes:
            self._shapes = capacity.shapes
            self._redemand(self.schedule.steps.values())

    def _redemand(self, steps: Iterable[Step]) -> None:
        with suppress(InputError):  # They can still have what they asked for before.
            wanted = demands(steps, self.sweep, self.capacity(), self._outgrown)
            self.schedule.redemand(wanted)
            self.tracker.demands |= wanted

    def _give_more_of_a_gpu(self, key: str) -> bool:
        """False if it had all that it can have."""
        had = self._outgrown[key] = self.schedule.running[key].gpus
        self._redemand([self.steps[key]])
        return self.schedule.demands[key].gpus > had

    def _settle_all(self) -> None:
        while self._to_settle:
            self._settle(*self._to_settle[0])
            key, _, _ = self._to_settle.popleft()
            with suppress(StoreError):  # It ends with the run.
                self.leases.release(key)

    def _settle(self, key: str, cause: str | None, details: str) -> None:
        """The store, not the trial's end, says whether the step is finished."""
        if self._adopt(key):
            self.tracker.finish(key)
            if cause != NO_ERROR:  # Tune never got its final metrics.
                self._replays.keys.append(key)
                clear_checkpoints(self.store.files, key)
        elif self.stopped and cause in (None, NO_ERROR):
            self._put_back(key)
        elif cause == OUT_OF_MEMORY and self._give_more_of_a_gpu(key):
            self._put_back(key)
            title, share = self.steps[key].title, self.schedule.demands[key].gpus
            self.observer.warn(f"{title} ran out of memory, and goes on with {share:g} of a GPU.")
        elif cause is None and self._losses.allow_retry(key, saved_updates(self.store.files, key)):
            self._put_back(key)
            self.tracker.lose(key)
        else:
            last_line = details.strip().rpartition("\n")[2]
            cause = (
                cause or f"its process or node was lost {MAX_LOSSES} times in a row: {last_line}"
            )
            self.schedule.drop(key)
            self.tracker.fail(key, cause, self.schedule.descendants(key))
            with suppress(StoreError):  # A full store may be the very cause, which is now shown.
                self.store.failures.record(key, cause, details)

    def _next_order(self, replay_as: str | None = None) -> Order | None:
        self._settle_all()
        self._grow()
        self._poll_leases()
        self._follow(capacity := self.capacity())
        budget = capacity.budget(self.sweep.resources.max_gpus, self.shortage.nodes_ahead)
        while key := self.schedule.take(budget):
            try:
                if self._claim(key):
                    return self._order(key, self.schedule.running[key])
            except StoreError:
                self.schedule.put_back(key)
                raise
        if replay_as is not None and self._replays.due(bool(self.trials)):
            key, self.records[replay_as] = self._replays.take(self.steps)
            return self._order(key, Amount(1))
        return None

    def _claim(self, key: str) -> bool:
        """Whether the step is ours to run."""
        if not self.leases.claim(key):
            self.schedule.drop(key)
            self._elsewhere.add(key)
            return False
        if self._adopt(key):  # By another run since our survey, or before its parent was damaged.
            self.tracker.finish(key, elsewhere=True)
            self._replays.keys.append(key)
            with suppress(StoreError):
                self.leases.release(key)
            return False
        if key in self._failed_before:
            self.store.failures.clear(key)
        self.tracker.queue(key)
        return True

    def _order(self, key: str, amount: Amount) -> Order:
        step = self.steps[key]
        shared_work = self._shared_work[step.rate_key]
        return Order.of(step, self.markers, amount.cpus, amount.gpus, shared_work)

    def _adopt(self, key: str) -> bool:
        """Whether the store holds the step as finished. If so its children become ready."""
        parents = parent_digests(self.steps[key], self.markers)
        if marker := choose(self.store.markers.of(key), parents):
            self.markers[key] = marker
            self.schedule.finish(key)
        return marker is not None

    def _poll_leases(self) -> None:
        if self._elsewhere and time.monotonic() >= self._next_poll:
            for key in self._elsewhere - self.leases.elsewhere():
                self._elsewhere.remove(key)
                self._failed_before.add(key)  # The other run may have given it up.
                self.schedule.put_back(key)
            # Two runs that backed off from each other must not come back in step.
            self._next_poll = time.monotonic() + LEASE_POLL_SECONDS * random.uniform(0.5, 1.5)

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """There is nothing to restore."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its configuration into the experiment folder."""
        return {}


def _amount(order: Order) -> Amount:
    return Amount(order.cpus, order.gpus)
