"""Named recipes, optimisers, views and `init`, as the planner resolves them."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

import tradeoff
from tradeoff.bench.sides import fast_side
from tradeoff.config.document import Document
from tradeoff.config.reading import read_grid
from tradeoff.engine.sweep import Pins
from tradeoff.models.backbones import named
from tradeoff.specs import to_json

RESNET, VIT = "timm/resnet18.a1_in1k", "timm/vit_small_patch14_dinov2.lvd142m"


def load(pretrain, *overrides, **sections):
    tree = {"mixtures": {"m": "cifar10"}, "probe": {"target": "cifar10"}, "pretrain": pretrain}
    return tradeoff.load_sweep(tree | sections, overrides)


def study(pretrain, *overrides, **sections):
    return load(pretrain, *overrides, **sections).expand(Pins())


def spec(*overrides, **pretrain):
    [plan] = study({"steps": 10} | pretrain, *overrides).pretrained
    return plan.step.spec


def test_a_recipe_is_keyed_by_what_it_resolves_to():
    fast = spec(recipe="fast")
    spelt = {name: v for name, v in to_json(fast.recipe).items() if name not in ("seed", "epochs")}
    method = {"name": fast.method.name, **{k: v for k, v in fast.method.options.items() if v}}
    assert spec(**spelt, method=method, backbone="convnet").to_json("id") == fast.to_json("id")
    usual = {"optimizer": "SGD", "views": 2, "view_size": 32, "train_blocks": "all", "init": "none"}
    assert spec(recipe="paper", **usual).to_json("id") == spec().to_json("id")


def test_the_benchmark_times_the_recipe_that_a_sweep_gets():
    planned, timed = spec(recipe="fast"), fast_side(on_gpu=False)
    assert (planned.backbone, planned.method.settings) == (timed.backbone, timed.method.settings)
    assert replace(planned.recipe, steps=None) == timed.recipe


def test_strong_grows_with_its_steps_unless_it_is_given_a_width():
    widths = [spec(recipe="strong", steps=n).backbone.width for n in (30, 400, 4000, 20_000)]
    assert widths == [1, 1.5, 2.75, 4]
    assert spec("pretrain.backbone.width=2", recipe="strong", steps=30).backbone.width == 2


def test_a_field_overrides_the_recipe_and_keeps_the_rest_of_it():
    fast = spec(recipe="fast")
    changed = spec("pretrain.backbone.width=2", "pretrain.method.temperature=0.3", recipe="fast")
    assert changed.method.options == fast.method.options | {"temperature": 0.3}
    assert (changed.backbone.width, changed.recipe) == (2, fast.recipe)


def test_a_recipes_rates_and_views_do_not_follow_to_another_optimiser_or_method():
    other = spec(recipe="fast", optimizer="sgd", method="moco_v2").recipe
    assert (other.learning_rate, other.weight_decay, other.views) == (0.06 / 8, 5e-4, None)
    inside = spec(optimizer={"name": "adamw", "learning_rate": 2e-4, "beta2": 0.9}).recipe
    assert (inside.learning_rate, inside.weight_decay, inside.optimizer.beta2) == (2e-4, 0.05, 0.9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pretrain", "message"),
    [
        ({"views": 4}, "`moco_v2` takes exactly 2.*simclr"),
        ({"method": "rotation", "views": 2}, "takes exactly 1"),
        ({"method": "simclr", "views": 1}, "at least 2"),
        ({"recipe": "quick"}, "paper, fast, strong, adapt"),
        ({"recipe": "adapt"}, "Add `init"),
        ({"optimizer": "adam"}, "Did you mean `adamw`"),
        ({"optimizer": {"name": "sgd", "momentum": 0}, "momentum": 0.5}, "in one place"),
        ({"backbone": {"name": "resnet18", "width": 2}}, "width: unknown key"),
        ({"backbone": {"name": "convnet", "width": 0}}, "width: must be greater"),
        ({"init": "timm/resnet18.a1_in1"}, "init: timm has no .*`timm/resnet18.a1_in1k`"),
        ({"init": RESNET, "backbone": "resnet50"}, "follows from `init`"),
        ({"init": RESNET, "keep_blocks": 5}, "keep_blocks: .*has 4 blocks"),
        ({"keep_blocks": 3}, "keep_blocks: cuts an `init`"),
        ({"init": VIT, "image_size": 64}, "image_size: .*patches of 14.*Use 56 or 70"),
        ({"init": VIT, "image_size": 70, "method": "dino"}, "Use 28 or 42 for `small_size`"),
        ([{"steps": 5}, {"steps": 5}], "look the same"),
    ],
)
def test_what_cannot_run_is_refused_with_its_remedy(pretrain, message):
    with pytest.raises(tradeoff.InputError, match=message):
        study(pretrain)


def test_an_init_implies_the_backbone_of_the_random_start_beside_it():
    found = study({"init": ["none", RESNET], "steps": 10})
    rows = [(c["mixture"], c["init"], c["backbone"]) for _, c in found.results]
    assert rows[:8:2] == [
        ("m", "none", RESNET),
        ("m", RESNET, RESNET),
        ("untrained", "none", RESNET),
        ("initial", RESNET, RESNET),
    ]
    assert {plan.image_size for plan in found.pretrained} == {224}
    whole, frozen = (
        study({"init": RESNET, **more}).pretrained[0] for more in ({}, {"train_blocks": 1})
    )
    per_image = whole.step.work / whole.updates / 512
    assert per_image == pytest.approx(4 * 3.63e9, rel=0.01) and frozen.step.work < whole.step.work


def test_grids_in_a_list_are_told_apart_and_all_take_an_override():
    sweep = load([{"recipe": "fast"}, {"recipe": "adapt", "init": RESNET}], "pretrain.steps=7")
    assert [setup.axes["recipe"] for setup in sweep.pretrain] == ["fast", "adapt"]
    assert [setup.recipe(0).steps for setup in sweep.pretrain] == [7, 7]
    assert [s.axes for s in load([{"steps": 5}, {"steps": 6}]).pretrain] == [
        {"steps": 5},
        {"steps": 6},
    ]


@pytest.mark.parametrize(
    ("pretrain", "sections", "warning"),
    [
        ({"method": "byol", "steps": 500}, {}, "too short for `byol`"),
        ({"image_size": 64}, {}, "more than the stored size of `cifar10` (32)"),
        ({"train_blocks": 1}, {}, "keep their random weights"),
        ({}, {"mixtures": {"m": "emnist-digits"}, "probe": {"target": "mnist"}}, "NIST"),
    ],
)
def test_what_could_mislead_gets_a_warning(pretrain, sections, warning):
    assert any(warning in line for line in study(pretrain, **sections).warnings())
    assert not study({}).warnings()


def test_a_mapping_is_read_as_a_file_is():
    sweep = load({"learning_rate": np.logspace(-5, -4, 2), "steps": "1k"}, seeds=range(2))
    assert [setup.recipe(0).learning_rate for setup in sweep.pretrain] == pytest.approx(
        [1e-5, 1e-4]
    )
    assert sweep.seeds == (0, 1) and not load({}, "finetune=null", finetune={}).finetune
    with pytest.raises(tradeoff.InputError, match=r"The sweep: pretrain\.steps: takes text"):
        load({"steps": object()})


def test_two_nested_axes_with_one_name_get_a_column_each():
    @dataclass(frozen=True)
    class Part:
        size: int = 1

    @dataclass(frozen=True)
    class Whole:
        first: Part
        second: Part

    document = Document({"first": {"size": [1, 2]}, "second": {"size": [3, 4]}})
    grid = read_grid(document, Whole, document.tree, ())
    assert grid[1].axes == {"first.size": 1, "second.size": 4}


def test_names_may_have_spaces_and_accents_however_they_are_typed():
    assert list(load({}, mixtures={"cafe\u0301  noir": "cifar10"}).mixtures) == ["caf\u00e9 noir"]
    with pytest.raises(tradeoff.InputError, match="twice"):
        load({}, mixtures={"cafe\u0301": "cifar10", "caf\u00e9": "svhn"})


def test_a_small_file_that_aliases_a_long_string_is_refused(tmp_path):
    (tmp_path / "big.yaml").write_text(f"name: &a {'x' * 500_000}\nseeds: [{'*a, ' * 5000}]")
    with pytest.raises(tradeoff.InputError, match="too large"):
        tradeoff.load_sweep(tmp_path / "big.yaml")


@pytest.mark.slow
def test_planning_a_fast_sweep_loads_no_torch(tmp_path):
    code = (
        "import sys, tradeoff.cli.sweeps as cli\n"
        "cli.plan('quickstart', sys.argv[1], ['pretrain={recipe: fast}'], True)\n"
        "assert not {'torch', 'ray', 'ffcv'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True, capture_output=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "size"),
    [
        ("efficientvit_m0.r224_in1k", 224),
        ("pvt_v2_b0.in1k", 64),
        ("vit_so400m_patch14_siglip_384.webli", 384),
    ],
)
def test_a_size_that_a_model_takes_is_accepted_whatever_its_patches(model, size):
    assert named(f"timm/{model}").problem(size) is None
