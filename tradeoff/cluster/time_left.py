"""Estimating how long the unfinished steps of a run will take, from those seen so far.

Each step starts with a guess from its FLOPs. What is learnt is a factor on that guess, for three
nested groups: all steps on a CPU or on a GPU, those of one kind, and those of one rate key. Each
group's factor is a weighted geometric mean, which also takes in that of the group around it:

    log factor = (sum of w * log(taken / guessed) + PRIOR_SECONDS * log outer factor)
                 / (sum of w + PRIOR_SECONDS)

Within a rate key, w = sqrt(taken * guessed). A step that is all overhead says little about unlike
ones, so in the two wider groups only the computing in its guess counts towards w.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from tradeoff.cluster.resources import Amount, Capacity
from tradeoff.engine.cost import Waits, finish_times
from tradeoff.engine.graph import Step

FLOPS_A_CORE, FLOPS_A_GPU, FIXED_SECONDS = 4e10, 2e13, 0.3
PRIOR_SECONDS = 2.0
HANDOVER_SECONDS = 0.3
"""What a trial is first thought to take besides its step."""
WARM_UP_SECONDS = 120
RECENT = 20

Group = tuple[object, ...]


@dataclass
class Attempt:
    """A running trial."""

    started: float
    host: str | None = None
    record: Mapping[str, Any] = field(default_factory=dict)
    """A training's last report."""
    reported: float = 0.0
    paces: list[float] = field(default_factory=list)
    """The seconds that the whole training would take, at the pace of each report."""

    def report(self, record: Mapping[str, Any], now: float) -> None:
        share = record["progress"] - self.record.get("progress", 0)
        if share > 0:
            self.paces.append((record["seconds"] - self.record.get("seconds", 0)) / share)
            self.record, self.reported = record, now

    @property
    def pace(self) -> float | None:
        """Its usual pace. The first report pays for warming up, so a quick one says nothing."""
        if len(self.paces) > 1:
            return median(self.paces[1:][-RECENT:])
        return self.paces[0] if self.record.get("seconds", 0) > WARM_UP_SECONDS else None


class TimeLeft:
    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._sums: dict[Group, tuple[float, float]] = defaultdict(lambda: (0.0, 0.0))
        """The two sums of the formula above."""
        self._handovers = [HANDOVER_SECONDS] * 3

    def learn(self, step: Step, ran: Mapping[str, Any], held_seconds: float | None = None) -> None:
        """Learns from a finished step, whose trial held its resources for `held_seconds`."""
        if step.key in self._seen:
            return
        self._seen.add(step.key)
        amount, seconds = Amount(ran["cpus"], ran["gpus"]), ran["seconds"]
        if speed := ran.get("flops_per_second"):
            seconds = min(seconds, FIXED_SECONDS + step.work / speed)
        _add(self._sums, step, amount, seconds, 1)
        if held_seconds is not None and not ran.get("resumed_from"):
            self._handovers.append(max(0, held_seconds - seconds))

    def of_steps(
        self,
        steps: Sequence[Step],
        demands: Mapping[str, Amount],
        running: Mapping[str, Attempt],
        now: float,
    ) -> dict[Step, float]:
        """Returns the seconds that each has left. It is empty until enough has been timed.

        That is so much computing that it outweighs the first guess, or in a short run a twentieth
        of what is left.
        """
        sums = self._sums.copy()
        for step in steps:
            if (attempt := running.get(step.key)) and attempt.pace:
                _add(sums, step, demands[step.key], attempt.pace, attempt.record["progress"])
        timed = sum(weight for group, (_, weight) in sums.items() if len(group) == 1)
        computing = (_guess(step, demands[step.key]) - FIXED_SECONDS for step in steps)
        if not sums or (timed < PRIOR_SECONDS and timed < sum(computing) / 20):
            return {}
        handover, left = median(self._handovers[-RECENT:]), {}
        for step in steps:
            log_factor = 0.0
            for group in _groups(step, demands[step.key]):
                logs, weight = sums.get(group, (0, 0))
                log_factor = (logs + PRIOR_SECONDS * log_factor) / (weight + PRIOR_SECONDS)
            whole = handover + math.exp(log_factor) * _guess(step, demands[step.key])
            left[step] = _rest(running[step.key], whole, now) if step.key in running else whole
        return left

    def of_run(
        self,
        left: Mapping[Step, float],
        demands: Mapping[str, Amount],
        waits: Waits,
        capacity: Capacity,
    ) -> float | None:
        """Returns the longer of the longest chain, and all the work spread over the nodes."""
        load = sum((demands[step.key] * seconds for step, seconds in left.items()), Amount())
        present = capacity.present
        if not left or (load.cpus and not present.cpus) or (load.gpus and not present.gpus):
            return None
        spread = load.cpus / (present.cpus or 1), load.gpus / (present.gpus or 1)
        return max(*spread, *finish_times(left, waits).values())


def _guess(step: Step, amount: Amount) -> float:
    speed = FLOPS_A_GPU if amount.gpus else FLOPS_A_CORE * amount.cpus
    return FIXED_SECONDS + step.work / speed + step.decoding_seconds / amount.cpus


def _groups(step: Step, amount: Amount) -> Iterator[Group]:
    names = bool(amount.gpus), step.kind, step.rate_key
    return (names[:length] for length in (1, 2, 3))


def _add(
    sums: dict[Group, tuple[float, float]], step: Step, amount: Amount, seconds: float, share: float
) -> None:
    """Adds a step that takes `seconds` in all, and of which that share has been seen."""
    taken, guessed = max(seconds, 1e-3), _guess(step, amount)
    wide, own = math.sqrt(taken * max(0, guessed - FIXED_SECONDS)), math.sqrt(taken * guessed)
    for group, seen in zip(_groups(step, amount), (wide, wide, own), strict=True):
        weight = share * seen
        logs, weights = sums[group]
        sums[group] = logs + weight * math.log(taken / guessed), weights + weight


def _rest(attempt: Attempt, whole: float, now: float) -> float:
    """Returns what a running step has left. One that is overdue is given a share of its age."""
    whole = attempt.pace or whole
    expected, since = whole, now - attempt.started
    if attempt.record:
        expected, since = whole * (1 - attempt.record["progress"]), now - attempt.reported
    return max(expected - since, since / 2)
