"""The report's words and tables, on stores whose scores come from a known response."""

import re

import numpy as np
import pytest
import yaml

from tests.report.simulated import evidence_of, records, simulate, sweep_and_store
from tradeoff.engine.survey import Survey
from tradeoff.report.results import collect
from tradeoff.report.verdict import paragraphs
from tradeoff.study.evidence.candidates import decisions
from tradeoff.study.pretrain.learning_curves import learning
from tradeoff.study.probe.along_weights import along_weights, weight_lines
from tradeoff.study.search.report import CANNOT_TELL, sections

SOURCES = ["target", "a", "noise"]
PROBE = {"target": "target", "others": "unseen", "label_fractions": 0.01, "label_draws": 1}
PROBE["evaluations"] = "linear"
SEARCH = {"search": {"sources": SOURCES, "trials": 12}, "mixtures": None, "probe": PROBE}
SLOPES = {"target": [0.2, 0.1, -0.1], "unseen": [0, 0.2, -0.1]}
"""The target's best mixture is 80% of itself and 20% of `a`, and the other task's is all `a`."""
FULL = {"target-alone": [1, 0, 0], "union": [1 / 3] * 3, "search-1": [0.67, 0.33, 0]}


def response(run):
    weights = FULL.get(run["mixture"]) or [run.get(f"weight_{name}", 0) for name in SOURCES]
    return 0.5 + np.sqrt(weights) @ SLOPES[run["task"]]


def search(evidence):
    [section] = sections(evidence)
    return section, [line for line in section.paragraphs if not line.startswith("The search read")]


def tables(section):
    return {table.name: records(table) for table in section.tables}


def short(number):
    return lambda step: (step.kind, step.labels.get("mixture")) == ("pretrain", f"short-{number}")


@pytest.mark.slow
def test_a_known_best_mixture_is_found_confirmed_and_can_be_pasted(tmp_path):
    survey = simulate(tmp_path, response, **SEARCH)
    section, lines = search(evidence_of(survey))
    found, plan = tables(section), survey.graph.search
    weights = [float(row["weight"]) for row in found["search-weights"]]
    assert weights == pytest.approx([0.67, 0.33, 0])
    assert "the weights matter" in lines[0]
    assert "The chosen one led it by" in lines[1]
    assert "clearly above `target-alone` and `union`" in lines[2] and len(lines) == 3
    assert [float(row["val_accuracy"]) for row in found["search"]] == pytest.approx(
        [response(run.probes[0].labels) for run in [*plan.short, *plan.full]], abs=0.01
    )
    harmful = {(r["on"], r["source"]) for r in found["search-effects"] if float(r["95% to"]) < 0}
    assert harmful == {("target", "noise"), ("universality", "noise"), ("universality", "target")}
    assert float(found["search-front"][-1]["weight_a"]) > 0.97
    assert set(collect(survey).mixture) == {*FULL, "untrained"}
    pasted = Survey.take(*sweep_and_store(tmp_path, probe=PROBE, **yaml.safe_load(section.code)))
    assert pasted.finished

    other = SEARCH | {"search": SEARCH["search"] | {"goal": "universality"}}
    assert Survey.take(*sweep_and_store(tmp_path, **other)).graph.search.full[0].percents[1] > 97


def overrating_the_target(run):
    """A short run wants it alone, and a full one half of it with `a`."""
    own, other = (run.get(f"weight_{name}", 0) for name in ("target", "a"))
    return 0.5 + (0.2 * own if run["mixture"].startswith("short") else 0.3 * (own * other) ** 0.5)


def test_full_runs_correct_short_ones_that_overrate_the_target(tmp_path):
    survey = simulate(tmp_path, overrating_the_target, **SEARCH)
    _, lines = search(evidence_of(survey))
    assert survey.finished and survey.graph.found["search-1"].tolist() == [50, 50, 0]
    assert "favour `target`. One full run tried it alone, and 2 mixed" in lines[1]
    assert float(re.findall(r"by (\S+) on validation", lines[1])[0]) == pytest.approx(15, abs=1)
    alone = SEARCH | {"search": SEARCH["search"] | {"full_runs": 0}}
    assert Survey.take(*sweep_and_store(tmp_path, **alone)).graph.found["search-1"][0] > 95


def test_a_failed_full_run_is_waited_for_and_then_left_out(tmp_path):
    def is_best(step):
        return step.labels["mixture"].startswith("full") and step.labels["weight_a"] >= 0.5

    def run():
        return simulate(tmp_path, overrating_the_target, only=lambda s: not is_best(s), **SEARCH)

    waiting = run()
    assert "leaves out 1 that is unfinished" in paragraphs(decisions(evidence_of(waiting)))[-1]
    assert "14 of 15 runs are done" in search(evidence_of(waiting))[1][0]
    assert {step.labels["mixture"] for step in waiting.graph.forecast} == {"search-1"}
    waiting.store.failures.record(next(filter(is_best, waiting.graph.steps)).key, "no memory", "")
    survey = run()
    assert survey.finished and survey.graph.found["search-1"].tolist() == [100, 0, 0]
    assert not Survey.take(survey.sweep, survey.store, will_retry=True).graph.found


def test_a_collapsed_full_run_is_neither_handed_on_nor_compared_with(tmp_path):
    def collapse(step, made):
        made["columns"]["collapsed"] = step.labels["mixture"] == "full-1"

    two = SEARCH | {"search": SEARCH["search"] | {"confirm": 2}}
    survey = simulate(tmp_path, response, change=collapse, **two)
    _, *tried = (run.percents.tolist() for run in survey.graph.search.full)
    assert [percents.tolist() for percents in survey.graph.found.values()] == tried
    assert "Too few full runs" in search(evidence_of(survey))[1][1]


def test_with_no_difference_it_says_so(tmp_path):
    _, lines = search(evidence_of(simulate(tmp_path, **SEARCH)))
    assert CANNOT_TELL in lines[0] and "clearly" not in lines[2]


def test_a_failed_and_a_collapsed_short_run_do_not_stop_it(tmp_path):
    def collapse(step, made):
        if step.labels["mixture"] == "short-6":
            made["columns"]["collapsed"] = True
            made["rows"] = [row | {"val_accuracy": 0.1} for row in made["rows"]]

    def run():
        return simulate(tmp_path, response, 0.002, lambda s: not short(5)(s), collapse, **SEARCH)

    waiting = run()
    assert "11 of 15 runs are done" in search(evidence_of(waiting))[1][0]
    assert not waiting.graph.found
    waiting.store.failures.record(next(filter(short(5), waiting.graph.steps)).key, "no memory", "")
    survey = run()
    section, lines = search(evidence_of(survey))
    assert survey.finished and survey.graph.found["search-1"].tolist() == [50, 50, 0]
    assert [row["state"] for row in tables(section)["search"][3:6]] == [
        "done",
        "failed",
        "collapsed",
    ]
    assert "no memory" in lines[3] and "1 of the search's runs collapsed" in lines[4]


def weighted(**weights):
    return [{"dataset": name, "weight": weight} for name, weight in weights.items()]


def test_mixtures_along_a_weight_are_found_and_tested_for_the_trade_off(tmp_path):
    shares = {"few": 0.2, "own": 1, "most": 0.8, "aside": 0.5}
    mixtures = {
        name: weighted(target=w, a=(1 - w) / 2, b=(1 - w) / 2) for name, w in shares.items()
    }
    mixtures |= {"own": "target", "aside": weighted(target=5, a=4, b=1)}

    def truth(run):
        return 0.6 + 0.1 * shares.get(run["mixture"], 0) * (1 if run["task"] == "target" else -1)

    evidence = evidence_of(simulate(tmp_path, truth, mixtures=mixtures, probe=PROBE))
    section = along_weights(evidence)
    lines = section.paragraphs
    assert lines == [
        "As the weight of `target` changes, from `own` to `few`: at 1%, the trade-off."
    ]
    [figure] = section.figures
    assert figure.figure.axes[0].lines[0].get_xdata().tolist() == pytest.approx([100, 80, 20])


def test_a_plain_ladder_is_not_along_a_weight(tmp_path):
    evidence = evidence_of(Survey.take(*sweep_and_store(tmp_path)))
    assert weight_lines(evidence.ladders.mixtures, "target") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("leads", "words"),
    [
        ((-0.03, 0.02, 0.03), "has settled since 50%"),
        ((0.03, -0.02, 0.03), "has not settled (`x` passed `y` after 50%)"),
        ((0.03, 0, 0), "cannot be told"),
    ],
)
def test_whether_the_order_has_settled(tmp_path, leads, words):
    def truth(run):
        lead = dict(zip((0.25, 0.5, 1), leads, strict=True))[run.get("progress", 1)]
        return 0.5 + 0.1 * run.get("progress", 1) + lead * (run["mixture"] == "x")

    probe = PROBE | {"others": [], "at": [0.25, 0.5]}
    survey = simulate(tmp_path, truth, mixtures={"x": "target", "y": "a"}, probe=probe)
    section = learning(evidence_of(survey))
    [line] = section.paragraphs
    assert words in line
    curve = [float(row["1%"].split()[0]) for row in tables(section)["learning"][3:]]
    assert curve == pytest.approx([52.5, 55, 60], abs=0.5)
