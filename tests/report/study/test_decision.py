import numpy as np
import pytest

from tests.report.simulated import evidence_of, simulate
from tradeoff.report.results import collect
from tradeoff.study.decision import decisions
from tradeoff.study.findings import DISAGREEMENT, findings

PROBE = {"target": "target", "label_fractions": [0.01, 1.0]}


def decide(tmp_path, truth, probe=PROBE, **options):
    return [
        d.to_json()
        for d in decisions(evidence_of(simulate(tmp_path, truth, probe=probe, **options)))
    ]


def test_the_choice_ranges_over_panels_and_the_untrained_network(tmp_path):
    def truth(run):
        if run["label_fraction"] < 1:
            return 0.8 if (run["mixture"], run["method"]) == ("plus-a", "simclr") else 0.6
        return 0.9 if run["mixture"] == "untrained" else 0.7

    few, many = decide(tmp_path, truth, pretrain={"method": ["simsiam", "simclr"], "steps": 9})
    assert (few["num_labels"], few["choice"], few["clear"]) == (90, "plus-a", True)
    assert few["reason"].startswith("Use the encoder pre-trained on `plus-a` with simclr")
    assert (
        many["choice"] == "untrained" and "No pre-training here came within 19." in many["reason"]
    )


def test_validation_chooses_and_a_choice_that_is_behind_on_test_says_so(tmp_path):
    def lucky(step, made):
        for row in made["rows"] if step.labels["mixture"] == "own" else ():
            row["val_accuracy"] = 0.99

    [found, _] = decide(
        tmp_path, lambda run: 0.74 if run["mixture"] == "plus-b" else 0.7, change=lucky
    )
    assert (found["choice"], found["clear"]) == ("own", False)
    assert "No clear answer" in found["reason"] and "points below `plus-b`" in found["reason"]


def test_a_collapsed_encoder_is_never_chosen_and_one_seed_is_never_clear(tmp_path):
    def collapse(step, made):
        made["columns"]["collapsed"] = step.labels["mixture"] == "own"

    levels = {"own": 0.9, "plus-a": 0.8}
    [found, _] = decide(
        tmp_path, lambda run: levels.get(run["mixture"], 0.5), change=collapse, seeds=[0]
    )
    assert (found["choice"], found["clear"]) == ("plus-a", False) and "one seed" in found["reason"]
    assert found["reason"].endswith("This leaves out `own`, where a seed collapsed.")


def test_grouped_test_images_count_as_fewer(tmp_path):
    def truth(run):
        return 0.75 if run["mixture"] == "own" else 0.7

    evidence = evidence_of(simulate(tmp_path, truth, probe=PROBE))
    assert decisions(evidence)[0].clear
    evidence.survey.pins.groups["target"] = np.zeros(1000, int), np.arange(1000) // 500
    assert not decisions(evidence)[0].clear


@pytest.mark.parametrize(
    ("lead", "scatter", "clear", "best"),
    [(0, 0, False, False), (0.008, 0, False, True), (0.1, 0, True, True), (0.05, 0.1, True, False)],
)
def test_a_verdict_and_a_decision_that_disagree_say_why(tmp_path, lead, scatter, clear, best):
    def truth(run):
        far_behind = 0.4 + scatter * ((run["seed"] or 0) - 1)
        return {"own": 0.7 + lead, "plus-a": 0.7}.get(run["mixture"], far_behind)

    survey = simulate(tmp_path, truth, probe=PROBE | {"label_fractions": [0.01]})
    said = findings(survey, collect(survey)).summary.lines
    assert ("No clear answer" not in said[0], "` is best" in " ".join(said)) == (clear, best)
    assert (DISAGREEMENT in said) == (clear != best)


def test_a_small_validation_split_is_named_and_none_gives_no_choice(tmp_path):
    [small, _] = decide(tmp_path, lambda run: 0.7, PROBE | {"validation": 0.005})
    assert "only 50 images, too few to choose" in small["reason"]
    [none, _] = decide(tmp_path, lambda run: 0.7, PROBE | {"validation": 0})
    assert (none["choice"], none["encoder"], none["clear"]) == (None, None, False)
