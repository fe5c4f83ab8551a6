"""What `search`, `nearest` and `probe.at` expand to, and what they refuse."""

import pytest

from tradeoff.engine.cost import Rate, estimate
from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import Pins
from tradeoff.errors import InputError
from tradeoff.store.store import Store
from tradeoff.workflow.load import load_sweep
from tradeoff.workflow.plan import plan, status

BASE = {"pretrain": {"recipe": "fast", "steps": 1000}, "probe": {"target": "cifar10"}}
SEARCH = BASE | {"search": {"sources": ["cifar10", "svhn", "mnist"]}, "seeds": [0, 1]}
NEAR = {"dataset": "svhn", "images": 500, "nearest": "CIFAR-10"}


def study(tree, *overrides):
    return load_sweep(tree, overrides).expand(Pins())


def of_kind(graph, kind):
    return [step for step in graph.steps if step.kind == kind]


def test_plan_prices_the_runs_that_are_not_chosen_yet(tmp_path):
    survey = Survey.take(load_sweep(SEARCH), Store(tmp_path))
    full = survey.graph.pretrained[0].step
    assert plan(survey)["estimate"]["flops"] == pytest.approx((12 * 0.1 + 3 + 3 * 2) * full.work)
    hourly = {full.rate_key: Rate(0, 3600 / full.work, 1, 0, "")}
    assert estimate(survey, hourly, 1)["cpu_hours"] == pytest.approx(10.2)
    free = {s.rate_key: Rate(0, 0, 1, 0, "") for s in [*survey.graph.steps, *survey.graph.forecast]}
    assert estimate(survey, free | hourly, 99)["wall_hours"] == pytest.approx(0.1 + 1 + 1)
    later = [step for step in status(survey) if step["labels"]["mixture"] == "search-1"]
    assert len(later) == 2 * 5 and all("earlier runs" in step["reason"] for step in later)


@pytest.mark.parametrize("sources", range(3, 9))
def test_a_search_costs_under_a_third_of_a_grid_with_four_shares_for_each_source(sources):
    names = ["cifar10", "cifar100", "svhn", "mnist", "fashion-mnist", "gtsrb", "cinic10", "digits"]
    found = study(SEARCH, f"search.sources=[{', '.join(names[:sources])}]")
    own = [s for s in [*found.steps, *found.forecast] if s.kind == "pretrain"]
    cost = sum(s.work for s in own if s.labels["mixture"].startswith(("short-", "full-")))
    assert sources < cost / found.pretrained[0].step.work < (1 + 4 * sources) / 3


def test_plan_prices_what_is_joined_to_the_searchs_mixture():
    plain, joined = study(SEARCH), study(SEARCH, "joined.both=[search-1, patches]")
    added = [step for step in joined.forecast if step.labels["mixture"] == "both"]
    assert len(joined.forecast) - len(plain.forecast) == len(added) == 2 * 3


def test_more_trials_keep_the_earlier_ones():
    fewer, more = ({s.id for s in study(SEARCH, f"search.trials={n}").steps} for n in (8, 12))
    assert fewer < more and len(more - fewer) == 8


def test_a_short_run_repeats_its_images_as_a_full_one_would_under_a_seed_of_its_own():
    found = study(SEARCH)
    by_size, union = found.search.short[1].encoder, found.pretrained[-1]
    assert by_size.updates == 100 and by_size.passes == pytest.approx(union.passes, rel=0.02)
    seeds = {run.encoder.step.spec.recipe.seed for run in found.search.short}
    assert len(seeds) == 12 and not seeds & {0, 1}


def test_the_baselines_are_added_unless_they_are_listed():
    assert list(study(SEARCH).sweep.mixtures) == ["target-alone", "union"]
    assert list(study(SEARCH, "mixtures.own=cifar10").sweep.mixtures) == ["own", "union"]
    assert list(study(SEARCH, "search.sources=[svhn, mnist]").sweep.mixtures) == ["union"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("search.sources=[svhn]", "from 2 to 25"),
        ("search.sources=[svhn, svhm]", "search.sources: unknown data set `svhm`"),
        ("search.sources=[svhn, {dataset: mnist, weight: 2}]", "chooses each `weight`"),
        ("search.sources=[svhn, {dataset: mnist, images: 9}]", "do not fill a batch"),
        ("search.trials=3", "at least 4"),
        ("search.full_runs=6", "sources, which is 5"),
        ("search.full_runs=1", "must be 0, or from 2"),
        ("search.length=10", "write 10%"),
        ("search.goal=universality", "probe.others"),
        ("search.seed=1", "confirming needs fresh"),
        ("probe.validation=0", "chooses by validation"),
        ("pretrain.epochs=3", "needs `steps`"),
        ("mixtures.search-2=svhn", "taken"),
        ("mixtures.union=svhn", "taken"),
        ("probe.at=[50]", "write 50%"),
        ("probe.at=[50%, 0.5]", "twice"),
        ("mixtures.m={dataset: svhn, nearest: cifar10}", "needs `images`"),
        ("mixtures.m={dataset: svhn, by: untrained}", "judges `nearest`"),
        ("mixtures.m={dataset: svhn, images: 99, nearest: cifar10, classes: 2}", "whole pool"),
        ("mixtures.m={dataset: svhn, images: 1M, nearest: cifar10}", "holds 73,257"),
        ("mixtures.m={dataset: svhn, images: 99, nearest: cifar}", "nearest: unknown data set"),
        ("mixtures.m={dataset: svhn, images: 99, nearest: cifar10, by: m}", "cannot judge"),
        ("mixtures.m={dataset: svhn, images: 99, nearest: cifar10, by: initial}", "is unknown"),
        ("mixtures.m={dataset: svhn, images: 99, nearest: cifar10, by: unoin}", "mean `union`"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(InputError, match=message):
        study(SEARCH, override)


def test_nearest_is_judged_by_the_targets_own_encoder_and_gets_a_control():
    found = study(BASE | {"mixtures": {"near": [NEAR], "own": "cifar10"}, "seeds": [0, 1]})
    assert list(found.sweep.mixtures) == ["near", "own", "near-random"]
    judges = [step.spec.encoder.id for step in of_kind(found, "nearest")]
    assert judges == [p.step.id for p in found.pretrained if p.columns["mixture"] == "own"]
    assert [step.spec.images for step in of_kind(found, "subset")] == [500, 500]
    unlisted = study(BASE | {"mixtures": {"near": [NEAR]}})
    assert of_kind(unlisted, "nearest")[0].id == of_kind(found, "nearest")[0].id


def test_public_weights_pick_once_for_all_seeds():
    near = NEAR | {"by": "timm/resnet18.a1_in1k"}
    found = study(BASE | {"mixtures": {"near": [near]}, "seeds": [0, 1]})
    assert [step.spec.encoder.kind for step in of_kind(found, "nearest")] == ["outside"]
    assert list(found.sweep.outside_weights) == [near["by"]]


def test_probing_during_training_changes_no_other_step():
    before, after = study(SEARCH), study(SEARCH, "probe.at=[50%, 25%, 100%]")
    added = [step for step in after.steps if step.id not in {old.id for old in before.steps}]
    assert len(after.steps) - len(before.steps) == len(added) == 2 * 2 * 2 * 5
    assert {step.spec.updates for step in of_kind(after, "snapshot")} == {250, 500}
