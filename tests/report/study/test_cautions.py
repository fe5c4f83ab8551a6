from tests.report.simulated import LADDER, evidence_of, simulate
from tradeoff.report.results import collect
from tradeoff.study.cautions import cautions
from tradeoff.study.probe.report import accuracy_table


def learning(run):
    return 0.5 if run["mixture"] == "untrained" else 0.7


def warned(survey):
    return cautions(evidence_of(survey), collect(survey))


def is_own_seed_1(step, kind):
    return (step.kind, step.labels["mixture"], step.labels["seed"]) == (kind, "own", 1)


def test_a_sound_sweep_has_no_cautions(tmp_path):
    assert warned(simulate(tmp_path, learning)) == []


def test_collapsed_encoders_and_unconverged_fits_are_named_and_marked(tmp_path):
    def spoil(step, made):
        made["columns"]["collapsed"] = is_own_seed_1(step, "pretrain")
        if is_own_seed_1(step, "probe") and step.labels["task"] == "target":
            made["rows"][0]["converged"] = False

    survey = simulate(tmp_path, learning, 0, change=spoil)
    collapsed, unconverged = warned(survey)
    assert "`own` (seed 1)" in collapsed and unconverged.startswith("1 of 252 linear fits")
    table = accuracy_table(evidence_of(survey), "linear")
    assert [row[1:3] for row in table.rows[:2]] == [
        ["70.0 ± 0.0†‡", "70.0 ± 0.0†"],
        ["70.0 ± 0.0", "70.0 ± 0.0"],
    ]
    assert "† includes a collapsed encoder" in table.note


def test_a_comparison_across_precisions_is_flagged(tmp_path):
    def switch(step, made):
        if is_own_seed_1(step, "pretrain"):
            made["ran"]["precision"] = "bf16"

    [caution] = warned(simulate(tmp_path, learning, change=switch))
    assert caution.startswith("Pre-training mixes") and "A100 in bf16; A100 in fp32" in caution


def test_unequal_compute_and_twins_are_flagged(tmp_path):
    survey = simulate(
        tmp_path,
        learning,
        mixtures=LADDER | {"again": ["a", "target"]},
        pretrain={"epochs": 2},
    )
    compute, short, twins = warned(survey)
    assert "updates" in short and "moco_v2" in short
    assert compute.startswith("Unequal compute")
    assert twins.startswith("`plus-a` and `again` are the same encoders")


def test_pre_training_that_does_not_help_is_flagged(tmp_path):
    def truth(run):
        return 0.9 if run["mixture"] == "untrained" and run["num_labels"] == 900 else learning(run)

    assert warned(simulate(tmp_path, truth)) == [
        "Pre-training on `own`, `plus-a` and `plus-b` did not beat the weights that it started "
        "from, the untrained encoder, at 10%."
    ]


def test_a_task_that_is_too_easy_and_a_better_evaluation_are_named(tmp_path):
    def truth(run):
        return 0.99 if run["task"] == "a" else learning(run) + 0.25 * (run["evaluation"] == "knn")

    better, easy = warned(simulate(tmp_path, truth, 0))
    assert "`knn` scores 5.0 points more" in better
    assert easy.startswith("`a` is too easy") and "others_labels_per_class" in easy
