import pytest

from tests.report.simulated import evidence_of, records, simulate
from tradeoff.study.finetune.report import gain_table, gap_lines, gap_table, side_table

BOTH = {"contrastive_weight": [0, 0.1]}
REGULARISED = "regularised fine-tuning (weight 0.1)"


def closing(run):
    """Gaps of 10, 6 and 1 points. Later label draws, which only probes use, are far easier."""
    gap = {None: 0.1, 0: 0.06, 0.1: 0.01}[run.get("contrastive_weight")]
    return 0.7 - gap * (run["mixture"] == "plus-b") + 0.1 * run["label_draw"]


@pytest.mark.slow
def test_each_closes_its_share_of_the_gap_on_the_same_draws(tmp_path):
    evidence = evidence_of(simulate(tmp_path, closing, 1e-5, finetune=BOTH))
    diverse = records(side_table(evidence))[-1]
    cells = [diverse[way] for way in ("probing", "fine-tuning", REGULARISED)]
    assert cells == ["60.0 ± 0.0", "64.0 ± 0.0", "69.0 ± 0.0"]
    rows = records(gap_table(evidence))
    assert [row["share closed"] for row in rows] == ["", "40%", "90%"]
    assert [float(row["gap"]) for row in rows] == pytest.approx([10, 6, 1], abs=0.02)
    gain = records(gain_table(evidence))[-1]
    assert (gain["evaluation"], gain["minus"]) == (REGULARISED, "fine-tuning")
    assert float(gain["difference"]) == pytest.approx(5, abs=0.02)
    [line] = gap_lines(evidence, evidence.panels[0])
    assert f"fine-tuning closes 40% of it; {REGULARISED} closes 90% of it" in line


@pytest.mark.slow
@pytest.mark.parametrize(
    "given", [{}, {"truth": closing, "seeds": [0]}], ids=["no gap", "one seed"]
)
def test_no_share_is_given_of_a_gap_that_may_be_zero(tmp_path, given):
    evidence = evidence_of(simulate(tmp_path, finetune=BOTH, **given))
    assert [row["share closed"] for row in records(gap_table(evidence))][1:] == ["no clear gap"] * 2
    [line] = gap_lines(evidence, evidence.panels[0])
    assert "not distinguishable from zero" in line and "closes" not in line


@pytest.mark.slow
def test_a_gain_is_paired_over_the_seeds_that_are_fine_tuned(tmp_path):
    def finished(step):
        return step.kind != "finetune" or step.labels["seed"] < 2

    survey = simulate(
        tmp_path, lambda run: 0.5 + 0.3 * (run["seed"] == 2), 0, finished, finetune=BOTH
    )
    assert records(side_table(evidence_of(survey)))[0]["fine-tuning"] == "50.0 ± 0.0 (n = 2)"
    assert float(records(gain_table(evidence_of(survey)))[0]["difference"]) == 0


def test_other_axes_of_fine_tuning_stay_apart(tmp_path):
    def truth(run):
        return 0.5 + run.get("finetune_epochs", 0) / 100

    survey = simulate(tmp_path, truth, 0, finetune={"epochs": [5, 9]}, seeds=[0])
    row = records(side_table(evidence_of(survey)))[0]
    assert (row["fine-tuning (epochs=5)"], row["fine-tuning (epochs=9)"]) == ("55.0", "59.0")


@pytest.mark.slow
def test_a_budget_that_was_not_probed_is_compared_with_no_other(tmp_path):
    evidence = evidence_of(simulate(tmp_path, closing, finetune=BOTH | {"label_fractions": 0.05}))
    assert records(side_table(evidence))[0]["probing"] == "not run"
    assert {row["share closed"] for row in records(gap_table(evidence))} == {""}
    assert not list(gap_lines(evidence, evidence.panels[0]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("probed", "tuned", "said", "closed"),
    [
        ((0.8, 0.78), (0.81, 0.87), "reverses it, to 6.00 points.", 8),
        ((0.8, 0.78), (0.101, 0.1), "closes 95% of it, while `own` loses 69.90 points.", 1.9),
        ((0.78, 0.8), (0.84, 0.85), "closes 50% of it.", 1),
        ((0.78, 0.8), (0.76, 0.79), "widens it by 50%, while `plus-b` loses 1.00 points.", -1),
    ],
)
def test_a_gap_that_reverses_or_closes_by_failure_is_called_that(
    tmp_path, probed, tuned, said, closed
):
    def truth(run):
        return (tuned if "contrastive_weight" in run else probed)[run["mixture"] == "plus-b"]

    evidence = evidence_of(simulate(tmp_path, truth, 1e-6, finetune={}))
    [line] = gap_lines(evidence, evidence.panels[0])
    assert line.endswith(f"fine-tuning {said}")
    assert float(records(gap_table(evidence))[1]["closed"]) == pytest.approx(closed)
