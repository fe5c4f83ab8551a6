"""What any report says of how its results came about: steps, cost, settings, data and versions."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from tradeoff.engine.graph import Input
from tradeoff.engine.survey import State, Survey
from tradeoff.fields import INLINE
from tradeoff.report.content import Section, Table

URGENCY = ("failed", "blocked", "running", "waiting")


def unfinished(survey: Survey) -> list[State]:
    """Failures first."""
    states = [] if survey.finished else [s for s in survey.states() if s.name != "done"]
    return sorted(states, key=lambda state: URGENCY.index(state.name))


def partial_notice(survey: Survey, states: list[State]) -> str:
    if not states:
        return ""
    total, counts = len(survey.graph.steps), Counter(state.name for state in states)
    rest = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    return f"Partial report: {total - len(states):,} of {total:,} steps are done ({rest})."


def record(survey: Survey, states: list[State]) -> list[Section]:
    runs = [_unfinished(states), _hours(survey), _warnings(survey)]
    sources = [_settings(survey), _data(survey), _versions(survey)]
    total, spared = len(survey.graph.steps), len(survey.graph.spared)
    without = f"{total - spared:,} of {total:,} steps are done. The sweep went on without the rest."
    done = partial_notice(survey, states) or (
        without if spared else f"All {total:,} steps are done."
    )
    return [
        Section("Runs", [done], tables=[table for table in runs if table.rows]),
        Section("Settings, data and versions", tables=[table for table in sources if table.rows]),
    ]


def _unfinished(states: list[State]) -> Table:
    rows = [[state.step.title, state.name, state.reason] for state in states]
    return Table("unfinished", "Unfinished steps", ["step", "state", "reason"], rows)


def _hours(survey: Survey) -> Table:
    groups = defaultdict(list)
    for marker in survey.markers.values():
        ran = marker.ran
        groups[marker.kind, ran.get("device", ""), ran.get("precision", "")].append(ran)
    groups["all", "", ""] = [marker.ran for marker in survey.markers.values()]
    rows = [
        [*group, f"{len(runs):,}", *(_sum_hours(runs, unit) for unit in (None, "gpus", "cpus"))]
        for group, runs in groups.items()
        if runs
    ]
    header = ["kind", "device", "precision", "steps", "hours", "GPU hours", "CPU hours"]
    note = (
        "GPU and CPU hours are each finished step's time multiplied by the GPUs or CPU cores "
        "that it reserved. They include steps that another sweep ran and this one reused, but "
        "not failed attempts or work that was lost in an interruption."
    )
    return Table("device-hours", "Device hours", header, rows, note)


def _sum_hours(runs: list[dict[str, Any]], unit: str | None) -> str:
    seconds = sum(ran["seconds"] * (ran.get(unit, 0) if unit else 1) for ran in runs)
    return f"{seconds / 3600:,.3f}"


def _warnings(survey: Survey) -> Table:
    titles = defaultdict(list)
    for step in survey.graph.steps:
        if marker := survey.marker(step):
            for warning in marker.ran.get("warnings") or ():
                titles[warning].append(step.title)
    rows = [[warning, f"{len(steps):,}", steps[0]] for warning, steps in titles.items()]
    return Table("run-warnings", "Warnings from the runs", ["warning", "steps", "first"], rows)


def _settings(survey: Survey) -> Table:
    rows = [["kind", survey.sweep.kind], *map(list, _flatten("", survey.sweep))]
    note = (
        "The settings that were used, including defaults and `--set` overrides. Where the sweep "
        "tries several values of a setting, all are listed."
    )
    return Table("settings", "Settings", ["setting", "value"], rows, note)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yields each setting with its name and its value.

    Dotted names, as in `--set`. Of a list of settings, what all items share comes once.
    """
    if isinstance(value, Input):
        value = value.key
    if is_dataclass(value):
        for field in (field for field in fields(value) if field.repr):
            own = field.metadata.get("name", field.name)
            inner = name if field.metadata == INLINE else f"{name}.{own}".removeprefix(".")
            yield from _flatten(inner, getattr(value, field.name))
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flatten(f"{name}.{key}", item)
    elif isinstance(value, list | tuple) and any(is_dataclass(item) for item in value):
        items = [dict(_flatten(name, item)) for item in value]
        for key in dict.fromkeys(key for item in items for key in item):
            values = [item.get(key, "none") for item in items]
            yield key, values[0] if len(set(values)) == 1 else " | ".join(values)
    elif value not in (None, ()):
        yield name, value if isinstance(value, str) else json.dumps(value, default=str)


def _data(survey: Survey) -> Table:
    rows = [
        [name, split_name, f"{split.num_images:,}", split.digest, " ".join(data.manifest.notes)]
        for name, data in survey.pins.datasets.items()
        for split_name, split in data.manifest.splits.items()
    ]
    rows += [
        [name, "weights", "", w.key * w.in_store, ""] for name, w in survey.pins.weights.items()
    ]
    return Table("data", "Data", ["name", "part", "images", "digest", "notes"], rows)


def _versions(survey: Survey) -> Table:
    steps: dict[str, Counter[str]] = defaultdict(Counter)
    for marker in survey.markers.values():
        for library, version in marker.ran.get("versions", {}).items():
            steps[library][version] += 1
    rows = [
        [library, version, f"{count:,}"]
        for library, counts in steps.items()
        for version, count in counts.items()
    ]
    return Table(
        "versions", "Versions that the steps ran with", ["library", "version", "steps"], rows
    )
