"""The Tune searcher: hands out a step when its parents are finished and there is room for it."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from ray.tune.search import Searcher

from tradeoff.cluster.faults import MAX_LOSSES, LostTrials, NodeShortage, StoreOutage
from tradeoff.cluster.health import Hosts
from tradeoff.cluster.needs import Needs
from tradeoff.cluster.placement import Ending, Place, Placement
from tradeoff.cluster.replays import Records, Replays, trial_config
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
        hosts: Hosts | None = None,
    ) -> None:
        super().__init__()
        self.sweep, self.store, self.markers = survey.sweep, survey.store, dict(survey.markers)
        self.leases, self._capacity, self.observer = leases, capacity, observer
        self.pins, self.graph = survey.pins, survey.graph
        self.steps: dict[str, Step] = {}
        self.schedule = Schedule([], (), {})
        self.tracker = Tracker(self.steps, self.markers, observer)
        self.placement = Placement(hosts or Hosts(), observer)
        self.shortage = NodeShortage(observer, why_no_node)
        self.trials: dict[str, Place] = {}
        """The live ones, by Tune's id."""
        self.records: dict[str, Records] = {}
        """For each trial that is a replay, until Tune has been told."""
        self.withdrawn: list[str] = []
        """Trials that Tune is to give up."""
        self.stopped = False
        self.error: Exception | None = None
        """Why it stopped, unless it was asked to."""
        self._replays = Replays(self.store, self.markers, observer)
        self._shared_work: dict[str, float] = defaultdict(float)
        self._shapes = capacity().shapes
        self._endings: list[Ending] = []
        self._needs = Needs(leases)
        self._elsewhere: set[str] = set()
        self._failed_before = set(self.store.failures.keys())
        self._outgrown: dict[str, float] = {}
        self._next_poll = 0.0
        self._claimed: Order | None = None
        self._freed: Place | None = None
        self._reusing: set[str] = set()
        self._losses, self._outage = LostTrials(), StoreOutage(observer)
        self._admit(survey.graph)

    def suggest(self, trial_id: str) -> Any:
        self._tend_nodes()
        if self._outage.lasting and not self.trials:
            self.stop(self._outage.lasting)
        if self.stopped:
            return Searcher.FINISHED
        heir, self._claimed = self._claimed, None
        order = heir or self._outage.attempt(lambda: self._next_order(trial_id))
        if progress := self.tracker.show(self.capacity(), len(self._elsewhere)):
            self.leases.progress = progress
        if order is None:
            # FINISHED cannot be taken back, so not while a trial may yet need a retry.
            return Searcher.FINISHED if self.ended else None
        config = trial_config(self.steps[order.key], order)
        if not order.replay:
            place = self.trials[trial_id] = self._place(order, takes_over=heir is not None)
            self.shortage.waiting[trial_id] = time.monotonic()
            config |= {"avoided_nodes": ",".join(place.avoids)} if place.avoids else {}
        return config

    def capacity(self) -> Capacity:
        """Returns what the sound nodes offer."""
        return self.placement.usable(self._capacity())

    def stop(self, error: Exception | None = None) -> None:
        self.stopped, self.error = True, self.error or error

    @property
    def ended(self) -> bool:
        """Every step is finished, failed or blocked."""
        pending = self._elsewhere or self._replays.keys or self.trials or self._may_grow
        return self.schedule.idle and not pending

    @property
    def unplaced(self) -> list[str]:
        """The waiting trials whose node is not known, if we watch any nodes."""
        waiting = self.shortage.waiting if self.placement.health.records else ()
        return [trial for trial in waiting if not self.trials[trial].host]

    @property
    def trainings(self) -> set[str]:
        """The trials that have started, and that keep checkpoints."""
        started = self.trials.keys() - self.shortage.waiting.keys()
        return {trial for trial in started if self.steps[self.trials[trial].key].spec.trains}

    def can_reuse_process(self) -> bool:
        """Whether a trial will at once take over the process of the one that has just ended."""
        if not self.stopped and not self._claimed:
            self._claimed = self._outage.attempt(self._next_order)
        claimed = [self._place(self._claimed, takes_over=True)] if self._claimed else []
        for place in [*claimed, *(self.trials[trial] for trial in self.shortage.waiting)]:
            if self._freed and self._freed.suits(place) and place.key not in self._reusing:
                self._reusing.add(place.key)
                return True
        return False

    def on_trial_placed(self, trial_id: str, node: str | None) -> None:
        self.trials[trial_id].host = self.placement.host(node)

    def on_trial_start(self, trial_id: str, node: str | None = None) -> None:
        if self.shortage.waiting.pop(trial_id, None) is not None:
            self.on_trial_placed(trial_id, node)
            place = self.trials[trial_id]
            if self._reusing and place.key not in self._reusing:
                self._reusing.pop()  # Tune has given it the process that we kept for another.
            self._reusing.discard(place.key)
            self.tracker.start(place.key, place.host.name if place.host else None)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if (place := self.trials.get(trial_id)) and "progress" in result:
            self.schedule.advance(place.key, result["progress"])
            self.tracker.advance(place.key, result)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Tune tells a searcher nothing about an error, so `on_trial_end` hears of those."""
        if not error and trial_id in self.trials:
            self.on_trial_end(trial_id, NO_ERROR)

    def on_trial_end(self, trial_id: str, cause: str | None, details: str = "") -> None:
        """`cause` is the step's own error. None means that its process or its node was lost."""
        self._freed = self._forget(trial_id)
        self._endings.append(Ending(self._freed, cause, details))
        self._outage.attempt(self._settle_all)
        if self.shortage.lasting and self.capacity().types:
            self._make_way()

    def _place(self, order: Order, takes_over: bool) -> Place:
        amount = Amount(order.cpus, order.gpus)
        return self.placement.place(order.key, amount, self._freed if takes_over else None)

    def _tend_nodes(self) -> None:
        """Takes trials off sick nodes, and makes the waiting ones ask again for sound ones."""
        self._capacity()
        self.placement.health.update()
        for trial, place in list(self.trials.items()):
            if trial in self.shortage.waiting:
                if self.placement.is_outdated(place):
                    self._withdraw(trial)
            elif self.placement.must_leave(place, self._store_answers):
                self.withdrawn.append(trial)
                self._endings.append(Ending(self._forget(trial), None, moved=True))
                self._freed = None
        if error := self.placement.dead_end(list(self.trials.values())):
            self.stop(error)

    def _store_answers(self) -> bool:
        return bool(self._outage.attempt(lambda: self.store.exists))

    def _withdraw(self, trial_id: str) -> None:
        """Gives up a trial that has not started."""
        self.withdrawn.append(trial_id)
        self._freed = None
        self._put_back(key := self._forget(trial_id).key)
        self._outage.attempt(lambda: self.leases.release(key))

    def _forget(self, trial_id: str) -> Place:
        self.shortage.waiting.pop(trial_id, None)
        self._reusing.discard(self.trials[trial_id].key)
        return self.trials.pop(trial_id)

    def _make_way(self) -> None:
        """Ray would give the room that is now free to whichever trial has waited longest."""
        waiting = {trial: self.trials[trial].key for trial in self.shortage.waiting}
        later = [trial for trial, key in waiting.items() if not self.schedule.goes_first(key)]
        if self.schedule.next_goes_first or len(later) < len(waiting):
            for trial in later:
                self._withdraw(trial)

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
        forecast = demands(graph.forecast, self.sweep, self.capacity())
        if notice := gpu_notice(todo, self.sweep, self.capacity()):
            self.observer.warn(notice)
        self.graph = graph
        self.steps |= new
        for step in new.values():
            self._shared_work[step.rate_key] += step.work
        self.schedule.add(graph.steps, self.markers, wanted)
        self._needs.add(todo, self.markers)
        self.tracker.add(wanted, graph.forecast, forecast)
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
        for ending in list(self._endings):
            if self._settle(ending):
                self._endings.remove(ending)
                with suppress(StoreError):  # It ends with the run.
                    self.leases.release(ending.place.key)

    def _settle(self, ending: Ending) -> bool:
        """Decides what becomes of a step whose trial has ended. False if it must be asked again.

        The store, not the trial's end, says whether the step is finished.
        """
        key, cause = ending.place.key, ending.cause
        if cause != NO_ERROR and not self.stopped and not self.placement.can_judge(ending):
            return False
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
        elif self._may_retry(ending):
            self.tracker.retry(key, cause, ending.moved and not self.placement.is_lost(ending))
            self._put_back(key)
        else:
            last_line = ending.details.strip().rpartition("\n")[2] or "its node fell sick"
            cause = (
                cause or f"its process or node was lost {MAX_LOSSES} times in a row: {last_line}"
            )
            self.schedule.drop(key)
            self.tracker.fail(key, cause, self.schedule.descendants(key))
            with suppress(StoreError):  # A full store may be the very cause, which is now shown.
                self.store.failures.record(key, cause, ending.details)
        return True

    def _may_retry(self, ending: Ending) -> bool:
        """Says whether the trial was lost or failed by its node, and has not been so too often."""
        saved = saved_updates(self.store.files, ending.place.key)
        blameless = ending.cause is None or self.placement.blame_node(ending)
        return blameless and self._losses.allow_retry(ending.place.key, saved)

    def _next_order(self, replay_as: str | None = None) -> Order | None:
        self._settle_all()
        self._grow()
        self._needs.publish()
        self._poll_leases()
        self._follow(capacity := self.capacity())
        # If every node falls sick, so will the next ones: ask for one at a time.
        ahead = 1 if self.placement.all_sick else self.shortage.nodes_ahead
        budget = capacity.budget(self.sweep.resources.max_gpus, ahead)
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
        self._needs.take_up(self.steps[key])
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
            self._needs.finish(self.steps[key])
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
