"""`plan` and `status` as plain data."""

import os
from functools import partial
from typing import Any

from tradeoff.cluster.resources import gpu_share
from tradeoff.engine.cost import estimate
from tradeoff.engine.graph import Step
from tradeoff.engine.survey import Survey
from tradeoff.study.outdated import changed_data
from tradeoff.workflow.prepare import how_to_get
from tradeoff.workflow.rates import known_rates

WHILE_RUNNING = "host", "progress", "seconds_left"


def plan(survey: Survey) -> dict[str, Any]:
    sweep, pins = survey.sweep, survey.pins
    missing = {name: how_to_get(name) for name in sweep.datasets if name not in pins.datasets}
    for source in (source for source, weights in pins.weights.items() if not weights.in_store):
        missing[source] = "`run` copies its weights into the store"
    shares = partial(gpu_share, sweep=sweep)
    return {
        "name": sweep.name,
        "steps": [*(_describe(step, survey) for step in survey.graph.steps), *_forecast(survey)],
        "estimate": estimate(survey, known_rates(survey), os.cpu_count() or 1, shares),
        "missing": [{"name": name, "get": how} for name, how in missing.items()],
        "mixtures": survey.graph.mixture_sizes(),
        "warnings": [*filter(None, [changed_data(survey)]), *survey.graph.warnings()],
    }


def status(survey: Survey) -> list[dict[str, Any]]:
    known = [
        _describe(state.step, survey)
        | {"state": state.name, "reason": state.reason}
        | {name: getattr(state, name) for name in WHILE_RUNNING}
        for state in survey.states()
    ]
    waiting = {"state": "waiting", "reason": "its mixture is chosen by the search's earlier runs"}
    return [*known, *(step | waiting | dict.fromkeys(WHILE_RUNNING) for step in _forecast(survey))]


def _forecast(survey: Survey) -> list[dict[str, Any]]:
    return [_describe(step, survey) | {"key": None} for step in survey.graph.forecast]


def _describe(step: Step, survey: Survey) -> dict[str, Any]:
    return {
        "kind": step.kind,
        "id": step.id,
        "parents": [parent.id for parent in step.parents],
        "needs": [need.id for need in step.needs],
        "key": None if step.provisional else step.key,
        "done": survey.marker(step) is not None,
        "title": step.title,
        "labels": dict(step.labels),
    }
