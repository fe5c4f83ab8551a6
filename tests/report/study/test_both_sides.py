"""Mixtures that are split among joined networks, and what the report says of them."""

import pytest

from tests.report.simulated import evidence_of, records, simulate, sweep_and_store
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.study.probe.both_sides import both_sides

PROBE = {"target": "target", "others": ["a"], "label_fractions": [0.01], "evaluations": ["linear"]}
SWEEP = {"mixtures": {"own": ["target"], "all": ["target", "a", "b"]}, "probe": PROBE}
PAIR = {"split": "all", "into": ["target", ["a", "b"]]}


def planned(folder, joined, **changes):
    graph = Survey.take(*sweep_and_store(folder, joined=joined, **SWEEP | changes)).graph
    [found] = graph.joined.values()
    return graph.pretrained[-1], {name: plans[0].members for name, plans in found.items()}


@pytest.mark.parametrize("length", [{"steps": 600}, {"epochs": 2}])
def test_the_parts_of_a_split_share_the_compute_of_the_whole(tmp_path, length):
    twice = {"split": "own", "into": ["target", "target"]}
    joined = {"pair": PAIR, "each": {"split": "all"}, "twice": twice}
    whole, found = planned(tmp_path, joined, pretrain=length | {"batch_size": 20})
    data = {n: [[s.source.dataset for s in m.sources] for m in found[n]] for n in found}
    assert data["pair"] == [["target"], ["a", "b"]] and data["each"] == [["target"], ["a"], ["b"]]
    for name in ("pair", "each"):
        assert sum(member.step.work for member in found[name]) == pytest.approx(whole.step.work)
    assert len({member.step.key for member in found["twice"]}) == 2


def test_parts_continue_from_given_weights_are_warned_of_and_keep_each_name(tmp_path):
    pretrain = {"init": "timm/resnet18.a1_in1k", "steps": 600, "method": {"name": "moco_v2"}}
    pretrain["method"]["queue_size"] = 16_384
    twins = {"joined": {"pair": PAIR, "twin": PAIR}, "pretrain": pretrain}
    graph = Survey.take(*sweep_and_store(tmp_path, **SWEEP | twins)).graph
    assert {part.step.spec.init for part in graph.parts} == {graph.pretrained[0].step.spec.init}
    assert any("as many as `pair, part 1` has" in warning for warning in graph.warnings())
    assert {"pair", "twin"} < {front["mixture"] for _, front in graph.results}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"into": ["a", "b"]}, "needs `split`"),
        ({"split": "al"}, "Did you mean `all`"),
        ({"split": "own"}, "list 2 to 25 parts"),
        ({"split": "all", "into": 2}, "list 2 to 25 parts"),
        ({"split": "all", "into": ["a", []]}, "list 2 to 25 parts"),
        ({"split": "own", "into": ["target", "a"]}, "`a` is no source of `own`"),
        ({"split": "all", "into": ["target", ["a", "a"]]}, "twice"),
    ],
)
def test_a_wrong_split_is_named(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        planned(tmp_path, {"pair": given})


def test_it_has_both_sides_only_if_it_beats_each_end_and_trails_neither(tmp_path):
    scores = {"own": (0.8, 0.6), "all": (0.7, 0.7), "pair": (0.8, 0.7)}
    scores |= {"between": (0.75, 0.65), "no better": (0.7, 0.7)}

    def truth(run):
        return scores.get(run["mixture"], (0.5, 0.5))[run["task"] == "a"]

    joined = {"pair": PAIR, "between": ["own", "all"], "no better": {"split": "all"}}
    section = both_sides(evidence_of(simulate(tmp_path, truth, 0.001, joined=joined, **SWEEP)))
    pair, between, no_better = section.paragraphs
    assert "beats both ends" in pair and "has both sides" in pair
    assert "1.0 times the compute to train and 2.0 times to run" in pair
    assert "clearly behind `own` on the target and `all` on the other tasks" in between
    assert "has both sides" not in between and "2.0 times the compute to train" in between
    assert "is not shown to beat both ends" in no_better
    leads = [float(row["difference"]) for row in records(section.tables[0])[:4]]
    assert leads == pytest.approx([0, 10, 10, 0], abs=0.3)
