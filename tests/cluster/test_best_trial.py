"""Tune's best result beside the report's choice."""

import math
from dataclasses import replace

from tradeoff.workflow.best_trial import best_trial, disagreement

from tests.report.simulated import simulate
from tradeoff.engine.outcomes import last_records
from tradeoff.store.files import Files


def test_a_collapsed_encoder_is_never_best_and_another_difference_is_announced(tmp_path):
    def collapse(step, made):
        made["columns"]["collapsed"] = step.labels["mixture"] == "own"

    survey, report = simulate(tmp_path, change=collapse, seeds=[0, 1]), Files(str(tmp_path))
    scores = {"own": 0.9, "plus-a": 0.8, "plus-b": 0.7, "untrained": 0.1}
    probes = {}
    for step in (step for step in survey.graph.steps if step.labels.get("task") == "target"):
        metrics = {"val_accuracy": scores[step.labels["mixture"]] + step.labels["seed"] / 100}
        survey.markers[step.key] = replace(survey.marker(step), metrics=metrics)
        probes[step.labels["mixture"], step.labels["seed"]] = step

    collapsed = probes["own", 0]
    (record,) = last_records(survey.marker(collapsed), map(survey.marker, collapsed.parents), {})
    assert record["collapsed"] and math.isnan(record["val_accuracy"])
    assert best_trial(survey) is probes["plus-a", 1]
    notes = {}
    for choice in ("plus-a", "plus-b"):
        decision = {"choice": choice, "encoder": probes[choice, 0].parents[0].key}
        report.write_json("decision.json", [decision])
        notes[choice] = disagreement(survey, report)
    assert notes["plus-a"] is None and "The report chooses `plus-b`" in notes["plus-b"]
