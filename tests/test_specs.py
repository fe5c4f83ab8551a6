from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from tests.sweep_files import small_sweep
from tradeoff.engine.graph import Spec, Step
from tradeoff.engine.survey import Survey
from tradeoff.specs import from_json, later, to_json


@dataclass(frozen=True)
class Before(Spec):
    kind = "example"

    count: int


@dataclass(frozen=True)
class Inner:
    depth: int = later(0)


@dataclass(frozen=True)
class After(Before):
    share: float = later(0.5)
    inner: Inner = later(Inner())


@given(st.integers(), st.sampled_from([0.5, 0.25]), st.integers(0, 1))
def test_a_later_field_moves_a_key_only_when_it_leaves_its_default(count, share, depth):
    spec = After(count, share, Inner(depth))
    assert (Step(spec).key == Step(Before(count)).key) == (share == 0.5 and depth == 0)
    assert from_json(After, to_json(spec)) == spec


def test_a_runner_gets_the_spec_that_was_planned(store, tmp_path):
    sweep = small_sweep(
        tmp_path,
        mixtures={"m": [{"dataset": "digits", "classes": 3}]},
        pretrain={
            "recipe": "fast",
            "method": "simclr",
            "backbone": {"name": "convnet", "width": 2},
        },
        finetune={"optimizer": "adamw"},
    )
    for step in Survey.take(sweep, store).graph.steps:
        received = from_json(type(step.spec), step.spec.to_json())
        assert Step(received).key == step.key
        for name in ("backbone", "recipe", "optimizer", "budgets"):
            assert getattr(received, name, None) == getattr(step.spec, name, None)
