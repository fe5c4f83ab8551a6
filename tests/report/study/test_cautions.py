from tests.report.simulated import LADDER, evidence_of, records, simulate
from tradeoff.report.results import collect
from tradeoff.store.audits import Leak
from tradeoff.study.cautions import cautions, leak_section
from tradeoff.study.probe.report import accuracy_table


def learning(run):
    return 0.5 if run["mixture"] == "untrained" else 0.7


def warned(survey, leaks=None):
    return cautions(evidence_of(survey), collect(survey), leaks)


def is_own_seed_1(step, kind):
    return (step.kind, step.labels["mixture"], step.labels["seed"]) == (kind, "own", 1)


def test_a_sound_sweep_has_no_cautions(tmp_path):
    assert warned(simulate(tmp_path, learning), [Leak("own", "target", 0, 0, 100)]) == []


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


def test_uneven_seeds_unequal_compute_and_twins_are_flagged(tmp_path):
    survey = simulate(
        tmp_path,
        learning,
        only=lambda step: not is_own_seed_1(step, "pretrain"),
        mixtures=LADDER | {"again": ["a", "target"]},
        pretrain={"epochs": 2},
    )
    seeds, compute, short, twins = warned(survey)
    assert "updates" in short and "moco_v2" in short
    assert "different seeds" in seeds and compute.startswith("Unequal compute")
    assert twins.startswith("`plus-a` and `again` are the same encoders")


def test_pre_training_that_does_not_help_is_flagged(tmp_path):
    def truth(run):
        return 0.9 if run["mixture"] == "untrained" and run["num_labels"] == 900 else learning(run)

    assert warned(simulate(tmp_path, truth)) == [
        "Pre-training on `own`, `plus-a` and `plus-b` did not beat its own start, the untrained "
        "encoder, at 10%."
    ]


def test_leaks_are_counted_and_an_unaudited_sweep_says_so(tmp_path):
    leaks = [Leak("own", "target", 0, 0, 500), Leak("plus-a", "target", 10, 2, 500)]
    [caution] = warned(simulate(tmp_path, learning, seeds=[0]), leaks)
    assert "12 of the 500" in caution and "`plus-a`" in caution and "`own`" not in caution
    assert [row["exact copies"] for row in records(leak_section(leaks).tables[0])] == ["0", "10"]
    assert leak_section(None).paragraphs[0].startswith("Not audited")
