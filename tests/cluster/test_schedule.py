from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from tradeoff.cluster.resources import Amount
from tradeoff.cluster.schedule import Schedule
from tradeoff.engine.graph import Input, Spec, Step
from tradeoff.study.pretrain.plan import OutsideSpec

GPU, CPU = Amount(1, 1), Amount(1, 0)


@dataclass(frozen=True)
class Named(Spec):
    kind = "named"

    name: str
    parents: tuple


def step(name, work=1.0, parents=()):
    return Step(Named(name, tuple(parents)), work=work)


def schedule_of(demands, done=()):
    return Schedule(list(demands), {s.key for s in done}, {s.key: d for s, d in demands.items()})


def take_all(schedule, budget):
    return [schedule.steps[key].spec.name for key in iter(lambda: schedule.take(budget), None)]


def test_the_longest_chain_goes_first():
    short, long, root = step("short", 5), step("long", 8), step("root", 3)
    schedule = schedule_of({short: GPU, long: GPU, root: GPU, step("leaf", 7, [root]): GPU})
    assert take_all(schedule, GPU * 3) == ["root", "long", "short"]


def test_a_child_goes_before_parents_that_still_wait():
    first, second = step("first", 9), step("second", 8)
    schedule = schedule_of({first: GPU, second: GPU, step("probe", 1, [first]): GPU})
    assert take_all(schedule, GPU) == ["first"]
    schedule.finish(first.key)
    assert take_all(schedule, GPU) == ["probe"]


def test_a_lost_step_queues_by_the_work_that_it_has_left():
    long = step("long", 10)
    schedule = schedule_of({long: GPU, step("short", 6): GPU})
    for progress, kind in ((0.3, "long"), (0.5, "short")):
        take_all(schedule, GPU)
        schedule.advance(long.key, progress)
        schedule.put_back(long.key)
        assert take_all(schedule, GPU) == [kind]


def test_fractions_pack_onto_one_gpu():
    schedule = schedule_of({step(f"probe{n}"): Amount(0.1, 0.1) for n in range(12)})
    assert len(take_all(schedule, Amount(4, 1))) == 10


def test_a_gpu_is_kept_for_a_long_step_that_awaits_a_small_parent():
    subset = step("subset", 1)
    long = step("long", 1000, [subset])
    schedule = schedule_of({subset: CPU, long: GPU, step("a", 20): GPU, step("b", 10): GPU})
    assert take_all(schedule, Amount(8, 2)) == ["subset", "a"]
    schedule.drop(subset.key)
    assert take_all(schedule, Amount(8, 2)) == ["b"]


def test_one_step_goes_even_with_no_room_so_that_an_autoscaler_sees_it():
    assert take_all(schedule_of({step("a", 2): GPU, step("b"): GPU}), Amount()) == ["a"]


def test_finished_steps_are_skipped_and_free_their_children():
    parent = step("parent")
    schedule = schedule_of({parent: GPU, step("child", 1, [parent]): GPU}, done=[parent])
    assert take_all(schedule, GPU * 2) == ["child"]


@st.composite
def graphs(draw):
    demands = {}
    for n in range(draw(st.integers(1, 14))):
        parents = draw(st.lists(st.sampled_from(list(demands)), max_size=2)) if demands else ()
        work = draw(st.sampled_from([1, 10, 1e4]))
        demands[step(f"s{n}", work, parents)] = draw(st.sampled_from([GPU, CPU, GPU * 0.25]))
    return demands


@given(graphs(), st.integers(1, 3), st.randoms(use_true_random=False))
def test_whatever_happens_order_and_budget_hold_and_all_unblocked_steps_end(demands, gpus, random):
    schedule, budget = schedule_of(demands), Amount(4, gpus)
    finished, failed, losses = [], set(), 5
    while not schedule.idle:
        while key := schedule.take(budget):
            assert all(parent.key in finished for parent in schedule.steps[key].parents)
        assert sum((schedule.demands[key] for key in schedule.running), Amount()).fits(budget)
        key = random.choice(sorted(schedule.running))
        fate = random.choice(["finish"] * 4 + ["fail"] + ["lose"] * (losses > 0))
        if fate == "finish":
            finished.append(key)
            schedule.finish(key)
        elif fate == "fail":
            failed |= {key} | schedule.descendants(key)
            schedule.drop(key)
        else:
            losses -= 1
            schedule.put_back(key)
    assert sorted([*finished, *failed]) == sorted(s.key for s in demands)


def test_outside_weights_and_their_probe_go_before_a_long_training():
    public = Step(OutsideSpec(Input("public", "digest"), None))
    schedule = schedule_of({step("long", 99): CPU, public: CPU, step("probe", 1, [public]): CPU})
    assert schedule.take(CPU) == public.key
    schedule.finish(public.key)
    assert take_all(schedule, CPU) == ["probe"]
