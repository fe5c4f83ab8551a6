import pytest

from tests.report.simulated import evidence_of, sweep_and_store
from tradeoff.engine.survey import Survey
from tradeoff.study.evidence.plots import class_ladders


@pytest.fixture
def evidence(tmp_path):
    def of(**mixtures):
        return evidence_of(Survey.take(*sweep_and_store(tmp_path, mixtures=mixtures)))

    return of


def part(dataset, **settings):
    return {"dataset": dataset, **settings}


def test_a_ladder_is_found_whatever_the_files_order(evidence):
    ladders = evidence(c=["b", "a", "target"], a=["target"], b=["target", "a"]).ladders
    assert (ladders.chains, ladders.specific, ladders.diverse) == ([["a", "b", "c"]], "a", "c")


def test_adding_the_target_is_no_step_towards_diversity(evidence):
    ladders = evidence(own=["target"], both=["target", "a"], foreign=["a"]).ladders
    assert ladders.chains == [["own", "both"]]


def test_without_the_target_the_first_listed_is_the_most_specific(evidence):
    ladders = evidence(near=["near"], more=["near", "a"], foreign=["a"]).ladders
    assert (ladders.specific, ladders.chains) == ("near", [["near", "more"]])
    assert "first listed" in ladders.specific_rule


def test_shares_of_the_relevant_data_make_separate_ladders(evidence):
    mixtures = {
        f"m{share}_{rung}": [part("near", fraction=share / 100), *["a", "b"][:rung]]
        for rung in range(3)
        for share in (100, 50, 20)
    }
    ladders = evidence(**mixtures).ladders
    assert ladders.chains == [[f"m{share}_{rung}" for rung in range(3)] for share in (100, 50, 20)]
    assert (ladders.specific, ladders.diverse) == ("m100_0", "m100_2")


def test_a_mixture_that_keeps_its_total_size_may_shrink_a_source(evidence):
    halves = [part("target", fraction=0.5), part("a", fraction=0.5)]
    assert evidence(own=["target"], halves=halves).ladders.chains == [["own", "halves"]]


def test_branches_are_separate_ladders(evidence):
    ladders = evidence(own=["target"], a=["target", "a"], b=["target", "b"]).ladders
    assert ladders.chains == [["own", "a"], ["own", "b"]]


def test_unrelated_mixtures_make_no_ladder(evidence):
    found = evidence(foreign=["a"], own=["target"])
    assert (found.ladders.chains, found.ladders.specific) == ([], "own")
    assert found.ladders.diverse is None and class_ladders(found) == []


def test_more_classes_are_more_diverse(evidence):
    found = evidence(**{f"c{n}": ["target", part("a", classes=n, images=800)] for n in (9, 2, 5)})
    assert found.ladders.chains == class_ladders(found) == [["c2", "c5", "c9"]]
    assert (found.ladders.specific, found.ladders.diverse) == ("c2", "c9")
