"""What a sweep's missing steps will cost, from rates that were measured."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from tradeoff.sweep.graph import Step
from tradeoff.sweep.survey import Survey


@dataclass(frozen=True)
class Rate:
    """How long a step takes, with the resources that it had."""

    fixed_seconds: float
    seconds_a_unit: float
    """For each unit of a step's `work`."""
    cpus: float
    gpus: float
    source: str

    def seconds(self, step: Step) -> float:
        return self.fixed_seconds + self.seconds_a_unit * step.work


def measured_rates(survey: Survey) -> dict[str, Rate]:
    """From the finished steps, by `Step.pace`. Where devices differ, the commonest one counts."""
    groups = defaultdict(list)
    for step in survey.graph.steps:
        if marker := survey.marker(step):
            groups[step.pace].append((step, marker.ran))
    rates = {}
    for pace, group in groups.items():
        setups = [(ran["device"], ran["cpus"], ran["gpus"]) for _, ran in group]
        device, cpus, gpus = usual = Counter(setups).most_common(1)[0][0]
        alike = [pair for pair, setup in zip(group, setups, strict=True) if setup == usual]
        # Training reports its steady speed, so a short run can price a long one.
        unit = median(1 / ran.get("flops_per_second", s.work / ran["seconds"]) for s, ran in alike)
        fixed = median(max(0, ran["seconds"] - unit * step.work) for step, ran in alike)
        mode = ", not compiled" if alike[0][1].get("compiled") is False else ""
        source = f"{alike[0][0].kind} steps of `{survey.sweep.name}` that ran on {device}{mode}"
        rates[pace] = Rate(fixed, unit, cpus, 0 if device.startswith("CPU") else gpus, source)
    return rates


def estimate(survey: Survey, rates: Mapping[str, Rate], cores: int) -> dict[str, object]:
    """Hours for the missing steps that have a rate. `not_counted` lists the others."""
    todo = list({s.key or s.id: s for s in survey.graph.steps if not survey.marker(s)}.values())
    priced = [(step, rates[step.pace]) for step in todo if step.pace in rates]
    gpus = survey.sweep.resources.max_gpus or 1
    on_gpus = any(rate.gpus for _, rate in priced)
    known = bool(priced) or not todo
    hours = {
        "gpu_hours": sum(rate.seconds(step) * rate.gpus for step, rate in priced) / 3600,
        "cpu_hours": sum(rate.seconds(step) * rate.cpus for step, rate in priced) / 3600,
        "wall_hours": wall_seconds(priced, gpus if on_gpus else cores, on_gpus) / 3600,
        "shortest_wall_hours": max(_finishes(priced).values(), default=0) / 3600,
    }
    return {
        "flops": sum(step.work for step in todo if step.gpus == 1),
        **{name: value if known else None for name, value in hours.items()},
        "wall_on": f"{gpus:g} GPU{'s' * (gpus != 1)}" if on_gpus else f"{cores} CPU cores",
        "sources": sorted({rate.source for _, rate in priced}),
        "not_counted": dict(Counter(step.kind for step in todo if step.pace not in rates)),
    }


def wall_seconds(priced: Sequence[tuple[Step, Rate]], capacity: float, on_gpus: bool) -> float:
    """Longest first on the least busy slot, and never less than the longest chain."""
    shares = [min(capacity, rate.gpus if on_gpus else rate.cpus) for _, rate in priced]
    slot = max(shares, default=0) or 1
    loads = [0.0] * max(1, min(int(capacity // slot), len(priced)))
    needs = [r.seconds(s) * share / slot for (s, r), share in zip(priced, shares, strict=True)]
    for seconds in sorted(needs, reverse=True):
        heapq.heapreplace(loads, loads[0] + seconds)
    return max([*loads, *_finishes(priced).values()])


def _finishes(priced: Sequence[tuple[Step, Rate]]) -> dict[str, float]:
    """When each step would end if it never waited for room."""
    ends: dict[str, float] = {}
    for step, rate in priced:
        ends[step.id] = rate.seconds(step) + max(
            (ends.get(p.id, 0) for p in step.parents), default=0
        )
    return ends
