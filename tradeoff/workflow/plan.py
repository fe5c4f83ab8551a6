"""`plan` and `status` as plain data."""

import os
from typing import Any

from tradeoff.sweep.contrastive.advice import advise
from tradeoff.sweep.contrastive.arms import Arm
from tradeoff.sweep.contrastive.expand import Study
from tradeoff.sweep.contrastive.settings import ContrastiveSweep
from tradeoff.sweep.cost import estimate
from tradeoff.sweep.graph import Step
from tradeoff.sweep.survey import Survey
from tradeoff.workflow.prepare import how_to_get
from tradeoff.workflow.rates import known_rates


def plan(survey: Survey) -> dict[str, Any]:
    sweep = survey.sweep
    found: dict[str, Any] = {
        "name": sweep.name,
        "steps": [_describe(step, survey) for step in survey.graph.steps],
        "estimate": estimate(survey, known_rates(survey), os.cpu_count() or 1),
        "missing": [],
        "mixtures": [],
        "warnings": [],
    }
    if isinstance(sweep, ContrastiveSweep):
        study = Study(sweep, survey.pins)
        for dataset in survey.pins.datasets.values():
            survey.store.datasets.check(dataset)
        absent = [name for name in sweep.datasets if name not in survey.pins.datasets]
        found["missing"] = [{"name": name, "get": how_to_get(name)} for name in absent] + [
            {"name": outside.source, "get": "`run` copies its weights into the store"}
            for name, outside in sweep.encoders.items()
            if name not in survey.pins.weights
        ]
        first_seed = [a for a in study.arms if a.pretrain and a.columns["seed"] == sweep.seeds[0]]
        found["mixtures"] = list({repr(row): row for row in map(_mixture, first_seed)}.values())
        found["warnings"] = advise(study)
    return found


def status(survey: Survey) -> list[dict[str, Any]]:
    return [
        _describe(state.step, survey) | {"state": state.name, "reason": state.reason}
        for state in survey.states()
    ]


def _describe(step: Step, survey: Survey) -> dict[str, Any]:
    return {
        "kind": step.kind,
        "id": step.id,
        "parents": [parent.id for parent in step.parents],
        "key": step.key,
        "done": survey.marker(step) is not None,
        "title": step.title,
        "labels": dict(step.labels),
    }


def _mixture(arm: Arm) -> dict[str, Any]:
    return {
        "mixture": arm.columns["mixture"],
        "images": arm.images,
        "distinct_images": sum(part.distinct for part in arm.parts),
        "updates": arm.updates,
        "passes": arm.passes,
    }
