"""Saying so when Tune's best trial is not of the encoder that the report chooses."""

import math
from contextlib import suppress
from typing import Any

from tradeoff.engine.graph import Step
from tradeoff.engine.metrics import CHOOSES, last_records
from tradeoff.engine.survey import Survey
from tradeoff.store.files import Files


def best_trial(survey: Survey) -> Step | None:
    """The step that `get_best_result("val_accuracy", "max")` gives."""
    scores = {}
    for step in survey.graph.steps:
        if marker := survey.marker(step):
            parents = [survey.markers[key] for key in marker.parents]
            for record in last_records(marker, parents, step.metric_names):
                if not math.isnan(score := record.get(CHOOSES, math.nan)):
                    scores[step] = score
    return max(scores, key=scores.__getitem__, default=None)


def disagreement(survey: Survey, report: Files) -> str | None:
    """Tune's metric is that of the largest budget, which is the report's last decision."""
    decisions = []
    with suppress(FileNotFoundError):
        decisions = report.read_json("decision.json")
    key = decisions[-1]["encoder"] if decisions else None
    chosen = next((step for step in survey.graph.steps if key and step.key == key), None)
    best = chosen and best_trial(survey)
    if not chosen or not best or _but_seed(best.parents[0]) == _but_seed(chosen):
        return None
    return (
        f"Tune's best trial by `{CHOOSES}` is {best.title}, a single run. The report chooses "
        f"`{decisions[-1]['choice']}` by the mean over seeds, and is the one to follow."
    )


def _but_seed(encoder: Step) -> dict[str, Any]:
    return {name: value for name, value in encoder.labels.items() if name != "seed"}
