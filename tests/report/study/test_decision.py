from dataclasses import replace

import numpy as np
import pytest

from tests.report.simulated import evidence_of, simulate
from tradeoff.evaluation.classes import Classes
from tradeoff.report import decision
from tradeoff.report.choice import Candidate, choose, optimism
from tradeoff.report.decision import SampleSizes
from tradeoff.report.scores import Scores
from tradeoff.report.verdict import as_json, paragraphs
from tradeoff.study.evidence.candidates import decisions

PROBE = {"target": "target", "label_fractions": [0.01, 1.0]}


def decide(tmp_path, truth, probe=PROBE, **options):
    return [
        as_json(d)
        for d in decisions(evidence_of(simulate(tmp_path, truth, probe=probe, **options)))
    ]


def test_the_choice_ranges_over_panels_and_the_untrained_network(tmp_path):
    def truth(run):
        if run["label_fraction"] < 1:
            return 0.8 if (run["mixture"], run["method"]) == ("plus-a", "simclr") else 0.6
        return 0.9 if run["mixture"] == "untrained" else 0.7

    few, many = decide(tmp_path, truth, pretrain={"method": ["simsiam", "simclr"], "steps": 9})
    assert (few["num_labels"], few["choice"], few["clear"]) == (90, "plus-a", True)
    assert few["reason"].startswith(
        "With 90 labels, use the encoder pre-trained on `plus-a` with simclr"
    )
    assert (many["choice"], many["pretrained"]) == ("untrained", False)
    assert "do not pre-train: use `untrained`" in many["reason"]


def test_budgets_with_one_answer_share_a_paragraph_and_a_baseline_can_win(tmp_path):
    def truth(run):
        return {"patches": 0.6 + 0.3 * run["label_fraction"], "own": 0.7}.get(run["mixture"], 0.5)

    probe = PROBE | {"label_fractions": [0.01, 0.1, 1.0], "baselines": ["pixels", "patches"]}
    few, many = paragraphs(decisions(evidence_of(simulate(tmp_path, truth, 0, probe=probe))))
    assert few.startswith("With 90 or 900 labels, use the encoder pre-trained on `own`.")
    assert "is clear. With 900 labels it is 7.0 points above `patches`, which needs no pre" in few
    assert many.startswith("With 9,000 labels, do not pre-train: use `patches`")


def test_validation_chooses_and_a_choice_that_is_behind_on_test_says_so(tmp_path):
    def lucky(step, made):
        for row in made["rows"] if step.labels["mixture"] == "own" else ():
            row["val_accuracy"] = 0.99

    [found, _] = decide(
        tmp_path, lambda run: 0.74 if run["mixture"] == "plus-b" else 0.7, change=lucky
    )
    assert (found["choice"], found["clear"]) == ("own", False)
    assert "is not clear" in found["reason"] and "points below `plus-b`" in found["reason"]


def test_a_collapsed_encoder_is_never_chosen_and_one_seed_is_never_clear(tmp_path):
    def collapse(step, made):
        made["columns"]["collapsed"] = step.labels["mixture"] == "own"

    levels = {"own": 0.9, "plus-a": 0.8}
    [found, _] = decide(
        tmp_path, lambda run: levels.get(run["mixture"], 0.5), change=collapse, seeds=[0]
    )
    assert (found["choice"], found["clear"]) == ("plus-a", False) and "one seed" in found["reason"]
    assert "This leaves out `own`, where a seed collapsed." in found["reason"]


def test_a_tie_among_mixtures_does_not_hide_that_pre_training_pays(tmp_path):
    [found, _] = decide(tmp_path, lambda run: 0.5 if run["mixture"] == "untrained" else 0.8)
    assert not found["clear"] and "none is likely to be a point better" in found["reason"]
    assert "Pre-training clearly pays under this probe: it leads `untrained`" in found["reason"]
    assert "Self-training was not compared" in found["reason"]


def test_test_images_count_by_their_own_groups(tmp_path):
    """The lead lies in 500 images in a row: within one patient, or spread over all twenty."""

    def truth(run):
        return 0.75 if run["mixture"] == "own" else 0.7

    for name, groups, clear in (
        ("one", np.arange(10**4) // 500, False),
        ("all", np.arange(10**4) % 20, True),
    ):
        (tmp_path / name).mkdir()
        assert decide(tmp_path / name, truth, test_groups=groups)[0]["clear"] == clear


def test_validation_that_is_far_from_test_is_named(tmp_path):
    def easier(step, made):
        for row in made["rows"]:
            row["val_accuracy"] = 0.6

    [found, _] = decide(tmp_path, lambda run: 0.38, spread=0, change=easier)
    assert "Validation gives 60.0% and test 38.0%" in found["reason"]


def test_a_small_validation_split_is_named_and_none_gives_no_choice(tmp_path):
    [small, _] = decide(tmp_path, lambda run: 0.7, PROBE | {"validation": 0.005})
    assert "only 50 images, too few to" in small["reason"]
    [none, _] = decide(tmp_path, lambda run: 0.7, PROBE | {"validation": 0})
    assert (none["choice"], none["encoder"], none["clear"]) == (None, None, False)


def answering(name, right, pretrained=False, preference=()):
    """A candidate that gets just these validation images right."""
    truth = Classes.of(np.ones(len(right), int))
    runs, flags = np.full((1, 1), right.mean()), np.zeros(1, bool)
    influence = {"task": truth.influence(right[None], "accuracy")}
    scores = Scores(runs, runs, flags, flags, influence, False, influence)
    return Candidate(name, name, pretrained, scores, preference=preference)


def rivals(wins, losses, size=100):
    """The answers of two models, the first of which wins on some images and loses on others."""
    order = np.arange(size)
    return order >= losses, (order < losses) | (order >= losses + wins)


@pytest.mark.parametrize(("wins", "choice"), [(7, "known better"), (14, "other")])
def test_what_is_known_to_be_better_loses_only_by_a_standard_error(wins, choice):
    ahead, behind = rivals(wins, 5)
    everyone = (
        answering("other", ahead, preference=(0,)),
        answering("known better", behind, preference=(1,)),
    )
    assert (
        decision.decide(60, everyone, SampleSizes(100, 100, 0, 0, "accuracy", (100, 0))).choice.name
        == choice
    )


@pytest.mark.parametrize(
    ("wins", "losses", "size", "choice"),
    [(10, 5, 100, "free"), (20, 5, 100, "paid"), (40, 0, 10_000, "free")],
)
def test_pre_training_is_never_advised_on_a_near_tie(wins, losses, size, choice):
    """The last lead is sure, but under half a point."""
    ahead, behind = rivals(wins, losses, size)
    assert (
        choose([answering("paid", ahead, pretrained=True), answering("free", behind)]).name
        == choice
    )


def test_the_stated_score_of_the_best_of_many_equals_is_their_true_one():
    rng, plain, stated, held = np.random.default_rng(0), [], [], []
    for _ in range(30):
        everyone = [answering(str(n), rng.random(40) < 0.7) for n in range(20)]
        made = decision.decide(40, everyone, SampleSizes(40, 40, 0, 0, "accuracy", (40, 0)))
        plain.append(made.choice.scores.mean), stated.append(made.stated.score)
        held.append(made.stated.low < 0.7 < made.stated.high)
    assert np.mean(plain) > 0.8 and abs(np.mean(stated) - 0.7) < 0.025 and np.mean(held) > 0.9
    assert optimism(everyone[:1], everyone[0]) == 0


def test_self_training_that_gave_way_is_no_rival_of_its_own_probe():
    ahead, behind = rivals(30, 0)
    probe, other = answering("own", ahead), replace(answering("other", behind), keys=("other",))
    twin = replace(probe, evaluation="self_trained")
    sizes = SampleSizes(100, 100, 0, 0, "accuracy", (100, 0))
    made = decision.decide(100, [probe, twin, other], sizes)
    assert list(made.gaps) == [other] and made.clear
