"""A sweep set against a store: its graph, and the state of each step."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from tradeoff.engine.graph import Graph, Step
from tradeoff.engine.sweep import Ended, Pins, Sweep
from tradeoff.store.checkpoints import saved_updates
from tradeoff.store.leases import claimed, progress_of_runs
from tradeoff.store.markers import Marker, choose
from tradeoff.store.store import Store

DAMAGED = "damaged"


@dataclass(frozen=True)
class State:
    step: Step
    name: Literal["done", "running", "waiting", "failed", "blocked"]
    reason: str = ""
    host: str | None = None
    progress: float | None = None
    """The share of a training that is done."""
    seconds_left: float | None = None
    """These three are known of a step whose trial has started."""


@dataclass(frozen=True)
class Survey:
    sweep: Sweep
    store: Store
    pins: Pins
    graph: Graph
    markers: dict[str, Marker]
    """The finished steps, by key."""
    damage: dict[str, str] = field(default_factory=dict)
    """By key, for the steps that were finished and are no longer whole."""

    @classmethod
    def take(
        cls,
        sweep: Sweep,
        store: Store,
        pins: Pins | None = None,
        will_retry: bool = False,
        known: Mapping[str, Marker] | None = None,
    ) -> "Survey":
        """Grows the graph as far as the store allows. With `will_retry`, no failure is final.

        `known` are the markers of an earlier survey, which need not be read again.
        """
        pins = pins or sweep.pin(store)
        sweep = sweep.completed(pins)
        graph, markers, damage = sweep.expand(pins), dict(known or {}), dict[str, str]()
        while True:
            unknown = [step for step in graph.steps if step.key not in markers]
            found = store.markers.of_all(step.key for step in unknown)
            for step in (step for step in unknown if step.key in found):
                attempts = found[step.key]
                if not attempts.whole and not step.spec.disposable:
                    damage[step.key] = "; ".join(attempts.damage)
                elif all(parent.key in markers for parent in step.parents) and (
                    marker := choose(attempts.whole, parent_digests(step, markers))
                ):
                    markers[marker.key] = marker
            graph.drop_unneeded(markers)
            survey = cls(sweep, store, pins, graph, markers, damage)
            ended = Ended(markers, set() if will_retry or not graph.awaits else survey._given_up())
            if not ended.covers(graph.awaits):
                return survey
            graph = sweep.expand(pins, ended)

    def marker(self, step: Step) -> Marker | None:
        return self.markers.get(step.key)

    @property
    def finished(self) -> bool:
        return all(self.marker(step) or step.key in self.graph.spared for step in self.graph.steps)

    def _given_up(self) -> set[str]:
        return {s.step.key for s in self.states() if s.name in ("failed", "blocked")}

    def states(self) -> list[State]:
        """One for each of the graph's steps."""
        unfinished = {step.key for step in self.graph.steps} - self.markers.keys()
        running, failures = claimed(self.store.files), self.store.failures.latest(unfinished)
        runs = progress_of_runs(self.store.files) if running else []
        started = {key: how for run in runs for key, how in run.get("steps", {}).items()}
        resumable = set(self.store.files.names("checkpoints"))
        states: dict[str, State] = {}
        for step in self.graph.steps:
            if step.key in self.markers:
                states[step.id] = State(step, "done")
                continue
            saved = saved_updates(self.store.files, step.key) if step.key in resumable else 0
            note = f"checkpoint at update {saved:,}" if saved else ""
            pending = [states[p.id] for p in step.waits_for if states[p.id].name != "done"]
            stuck = [state for state in pending if state.name in ("failed", "blocked")]
            missing = sorted({found.id for found in step.inputs if not found.in_store})
            if step.key in self.damage and step.key not in running and step.key not in failures:
                state = State(step, "waiting", f"{DAMAGED}: {self.damage[step.key]}")
            elif missing:
                state = State(step, "waiting", f"not in the store yet: {', '.join(missing)}")
            elif stuck:
                state = State(step, "blocked", f"{stuck[0].name} parent: {stuck[0].step.title}")
            elif pending:
                state = State(step, "waiting", f"needs {pending[0].step.title}")
            elif step.key in running:
                state = State(step, "running", note or "a live run holds it")
                if step.key in started:
                    state = State(step, "running", note, **started[step.key])
            elif step.key in failures:
                state = State(step, "failed", failures[step.key])
            else:
                state = State(step, "waiting", note or "ready to run")
            if step.key in self.graph.spared:
                state = replace(state, reason=f"{state.reason} (the sweep went on without it)")
            states[step.id] = state
        return list(states.values())


def parent_digests(step: Step, markers: dict[str, Marker]) -> dict[str, str]:
    parents = [markers[parent.key] for parent in step.parents]
    return {marker.key: marker.digest for marker in parents}
