import pytest

from tests.report.simulated import LADDER, SWEEP, evidence_of, records, simulate
from tradeoff.study.probe.shape import NEITHER, shape_table
from tradeoff.study.verdict import differences_table, verdict_line, verdict_table


def levels(target, others=(0.7, 0.7, 0.7)):
    """The truth of each of the ladder's mixtures. The untrained encoder would beat them all."""

    def truth(run):
        values = target if run["task"] == "target" else others
        return dict(zip(LADDER, values, strict=True)).get(run["mixture"], 0.95)

    return truth


CLEAR = levels((0.7, 0.8, 0.7))


def first_verdict(survey):
    return records(verdict_table(evidence_of(survey)))[0]


def test_a_clear_winner_is_named_and_a_reference_never_is(tmp_path):
    evidence = evidence_of(simulate(tmp_path, CLEAR))
    line = verdict_line(evidence, evidence.panels[0])
    assert line == "Verdict: at every budget, `plus-a` is best."
    for row in records(differences_table(evidence)):
        assert row["minus"] == "plus-a"
        assert -12 < float(row["95% from"]) < float(row["difference"]) < float(row["95% to"]) < -8


def test_one_mixture_is_said_to_have_no_rival(tmp_path):
    evidence = evidence_of(simulate(tmp_path, CLEAR, mixtures={"own": ["target"]}))
    line = verdict_line(evidence, evidence.panels[0])
    assert line == "Verdict: at every budget, no second mixture to rank."


def test_two_equal_leaders_are_too_close_to_call(tmp_path):
    found = first_verdict(simulate(tmp_path, levels((0.8, 0.8, 0.7))))
    assert found["verdict"] == "too close to call" and "plus-b" not in found["why"]
    assert 0 < float(found["smallest detectable gap"]) < 3


def test_test_accuracy_never_chooses(tmp_path):
    def favour_own_on_validation(step, made):
        for row in made["rows"]:
            row["val_accuracy"] = 0.9 if step.labels["mixture"] == "own" else 0.5

    found = first_verdict(simulate(tmp_path, CLEAR, change=favour_own_on_validation))
    assert found["verdict"] == "too close to call"
    assert (
        found["why"].startswith("`own` leads on validation") and "behind `plus-a`" in found["why"]
    )


def test_without_validation_there_is_a_description_and_no_choice(tmp_path):
    found = first_verdict(simulate(tmp_path, CLEAR, probe=SWEEP["probe"] | {"validation": 0}))
    assert found["verdict"] == "no choice without a validation split"
    assert "`plus-a`" in found["why"] and "95% interval" in found["why"]


def test_one_seed_gives_no_interval_however_many_draws(tmp_path):
    evidence = evidence_of(simulate(tmp_path, levels((0.8, 0.6, 0.7)), seeds=[0]))
    assert all("no call on one seed" in r["verdict"] for r in records(verdict_table(evidence)))
    assert {(r["95% from"], r["seeds"]) for r in records(differences_table(evidence))} == {
        ("", "n = 1")
    }
    shape = records(shape_table(evidence))[0]
    assert shape["finding"] == "cannot tell" and "then rises to `plus-b`" in shape["why"]


def test_scores_that_never_vary_give_no_winner(tmp_path):
    found = first_verdict(simulate(tmp_path, CLEAR, spread=0))
    assert found["verdict"] == "too close to call" and "no interval" in found["why"]


def test_a_lucky_seed_that_only_one_mixture_finished_does_not_count(tmp_path):
    def finished(step):
        return step.labels["seed"] < 2 or step.labels["mixture"] == "own"

    survey = simulate(tmp_path, lambda run: 0.5 + 0.4 * (run["seed"] == 2), only=finished)
    evidence = evidence_of(survey)
    assert records(verdict_table(evidence))[0]["seeds"] == "n = 2"
    assert all(abs(float(row["difference"])) < 1 for row in records(differences_table(evidence)))


def test_a_winner_among_the_finished_says_so(tmp_path):
    survey = simulate(tmp_path, CLEAR, only=lambda step: step.labels["mixture"] != "plus-b")
    found = first_verdict(survey)
    assert found["verdict"] == "`plus-a` is best of those finished"
    assert "Not compared yet: `plus-b`" in found["why"]
    assert records(shape_table(evidence_of(survey)))[0]["finding"] == "not known yet"


def test_a_second_name_for_a_mixture_changes_no_verdict(tmp_path_factory):
    twice = LADDER | {"again": ["a", "target"]}
    plain, doubled = (
        verdict_table(evidence_of(simulate(tmp_path_factory.mktemp("s"), CLEAR, mixtures=mixtures)))
        for mixtures in (LADDER, twice)
    )
    assert doubled == plain


def test_a_mixture_with_a_collapsed_encoder_is_never_best(tmp_path):
    def collapse(step, made):
        made["columns"]["collapsed"] = (step.labels["mixture"], step.labels["seed"]) == (
            "plus-a",
            1,
        )

    found = first_verdict(simulate(tmp_path, CLEAR, change=collapse))
    assert found["verdict"] == "no call" and "collapsed" in found["why"]


@pytest.mark.parametrize(
    ("target", "others", "finding"),
    [
        ((0.8, 0.75, 0.7), (0.6, 0.65, 0.7), "the trade-off"),
        ((0.8, 0.7, 0.8), (0.7, 0.7, 0.7), "a U-curve"),
        ((0.8, 0.7, 0.75), (0.6, 0.65, 0.7), "the trade-off and a U-curve"),
        ((0.8, 0.75, 0.7), (0.7, 0.65, 0.6), NEITHER),
        ((0.7, 0.75, 0.8), (0.6, 0.65, 0.7), NEITHER),
        ((0.7, 0.7, 0.7), (0.6, 0.65, 0.7), NEITHER),
    ],
)
def test_the_shape_of_a_ladder(tmp_path, target, others, finding):
    shuffled = {name: LADDER[name] for name in ("plus-b", "own", "plus-a")}
    evidence = evidence_of(simulate(tmp_path, levels(target, others), mixtures=shuffled))
    assert {row["finding"] for row in records(shape_table(evidence))} == {finding}


def test_no_trade_off_is_claimed_or_denied_without_other_tasks(tmp_path):
    survey = simulate(tmp_path, levels((0.8, 0.75, 0.7)), probe={"target": "target"})
    assert {row["finding"] for row in records(shape_table(evidence_of(survey)))} == {"cannot tell"}
