import pytest
from hypothesis import given
from hypothesis import strategies as st

from tradeoff.config.spelling import number
from tradeoff.engine.sweep import Pins
from tradeoff.errors import InputError
from tradeoff.workflow.load import load_sweep

CLEAN = """\
name: study
mixtures:
  one: [cifar10]
  two: [cifar10, {dataset: imagenet32, images: 500000}]
pretrain:
  method: [moco_v2]
  backbone: resnet18
  weight_decay: 0.0005
  epochs: 10
seeds: [0]
probe:
  target: cifar10
  others: [svhn]
  label_fractions: [0.01]
"""


@pytest.fixture
def load(tmp_path):
    def load(text=CLEAN, *overrides):
        path = tmp_path / "my.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_sweep(path, overrides)

    return load


def ids(sweep):
    return [step.id for step in sweep.expand(Pins()).steps]


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("0.0005", "5e-4"),
        ("0.0005", "'5E-4'"),
        ("[0.01]", "1%"),
        ("[0.01]", "[1 %]"),
        ("500000", "500k"),
        ("500000", "0.5M"),
        ("500000", "500_000"),
        ("500000", "5e5"),
        ("500000", '"500,000"'),
        ("epochs: 10", "epochs: 010"),
        ("cifar10", "CIFAR-10"),
        ("imagenet32", "ImageNet 32"),
        ("[cifar10]", "cifar10"),
        ("[svhn]", "SVHN"),
        ("[0]", "0"),
        ("[moco_v2]", "MoCo v2"),
        ("[moco_v2]", "{name: moco-v2, temperature: 0.10, symmetric: No}"),
        ("resnet18", "ResNet-18"),
        ("\n", "  \r\n"),
        ("name: study", "\ufeff---\nname: study # mine"),
    ],
)
def test_it_is_read_as_meant(load, clean, typed):
    assert clean in CLEAN
    assert ids(load(CLEAN.replace(clean, typed))) == ids(load())


def test_utf_16_is_read(load):
    assert ids(load(CLEAN.encode("utf-16"))) == ids(load())


def test_names_stay_text(load):
    sweep = load(CLEAN.replace(" one:", " no:").replace("two:", "1e3:").replace("study", "2024"))
    assert (sweep.name, *sweep.mixtures) == ("2024", "no", "1e3")


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("epochs", "epoch", r"line 9: pretrain.epoch: unknown key. Did you mean `epochs`"),
        ("seeds: [0]", "seeds: [0]\nseeds: [1]", "line 11: seeds: duplicate key, first on line 10"),
        ("[svhn]", "[svnh]", "probe.others: unknown data set `svnh`. Did you mean `svhn`"),
        ("[svhn]", "svhn, mnist", "put a list in brackets"),
        ("[svhn]", "[CIFAR10]", "is the target"),
        ("[0.01]", "[5]", "label_fractions: must be less than or equal to 1.*write 5%"),
        ("[0.01]", "0,01", "point for decimals"),
        ("[0.01]", "[0.01, 1%]", "twice"),
        ("[0.01]", "[0.0001]", "4 labels, fewer than its 10 classes"),
        (
            "label_fractions: [0.01]",
            "labels_per_class: [5, most]",
            "`most` is not a number.*or write `all`",
        ),
        ("images: 500000", "fraction: 1.5", "two.fraction: must be less than or equal to 1"),
        ("images: 500000", "images: 200k, classes: 50", "at most 65,000.*if_short"),
        ("images: 500000", "classes: 1001", "holds 1000"),
        ("images: 500000", "images: 500.000", "ambiguous"),
        ("images: 500000", "images:5", "space after the colon"),
        ("images: 500000", "weight: 2", "every source, or to none"),
        ("images: 500000", "images: 5, fraction: 0.5", "not both"),
        ("[cifar10]", "[cifar10, CIFAR-10]", "twice"),
        ("[cifar10]", "[]", "no sources"),
        (" one:", " untrained:", "taken"),
        (" one:", " ../one:", "letter or a digit"),
        ("epochs: 10", "batch_size: 60k", "larger than the mixture `one`, which has 50,000"),
        ("epochs: 10", "epochs: 10\n  steps: 5", "not both"),
        ("epochs: 10", "epochs: 2.5", "whole number"),
        ("epochs: 10", "epochs: [3, 3]", "twice"),
        ("epochs: 10", "epochs: []", "empty list"),
        ("epochs: 10", "image_size: 4096", "less than or equal to 512"),
        ("seeds: [0]", "runtime: {checkpoint_seconds: 5m}", "not a number"),
        ("seeds: [0]", "finetune:", "is empty"),
        ("[moco_v2]", "{name: moco_v2, head: null}", "Write `none`"),
        ("[moco_v2]", "{name: moco_v2, reduction: sum}", "symmetric: true"),
        ("[moco_v2]", "__main__:Mine", "cannot find the module"),
        ("[moco_v2]", "{name: moco_v2, head: none, embedding_width: 64}", "has no widths"),
        ("[moco_v2]", "mine.Thing", "as `my_package.module:Name`"),
        ("[moco_v2]", "mine.py:Thing", "Leave out `.py`"),
        ("resnet18", "facebook/dinov2-small", "init: facebook/dinov2-small"),
        ("seeds: [0]", "encoders: {source: timm/resnet18}", "under an encoder's name"),
        ("0.0005", ".nan", "not a number"),
        ("name: study", "name:\u00a0study", "no-break spaces"),
        ("  epochs", "\tepochs", "spaces, not tabs"),
        ("[moco_v2]", "{name: simsiam, temperature: 1}", "temperature: unknown key"),
        ("[moco_v2]", "[moco_v2, moco_v2]", "twice"),
        ("[moco_v2]", "nowhere:Thing", "cannot find the module `nowhere`"),
        ("[0]", "[0, 0]", "twice"),
        ("[0]", "&again [*again]", "refers to itself"),
        ("[0]", str(list(range(9000))), "limit is 50,000"),
        ("  target: cifar10\n", "", "probe.target: is missing"),
        ("name: study", "name: !!python/object/apply:os.getcwd []", "will not do"),
    ],
)
def test_bad_input_names_the_file_the_field_and_the_remedy(load, clean, typed, message):
    with pytest.raises(InputError, match=f"my.yaml.*{message}"):
        ids(load(CLEAN.replace(clean, typed)))


@pytest.mark.parametrize(
    ("override", "warning"),
    [
        ("probe.label_fractions=1", "all the labels"),
        ("finetune.label_fractions=2%", "at 2% cannot be compared"),
        ("probe.validation=0.002", "`validation: folds`"),
        ("finetune.label_draws=5", "only 3 of fine-tuning's 5"),
    ],
)
def test_a_likely_slip_gets_a_warning(load, override, warning):
    def warned(*overrides):
        return [
            line for line in load(CLEAN, *overrides).expand(Pins()).warnings() if warning in line
        ]

    assert warned(override) and not warned("finetune={}")


def test_overrides_replace_a_field_and_its_rival(load):
    sweep = load(CLEAN, "pretrain.steps=1k", "seeds=[3, 4]", "probe.labels_per_class=5")
    recipe = sweep.pretrain[0].recipe(0)
    assert (recipe.steps, recipe.epochs, sweep.seeds) == (1000, None, (3, 4))
    assert [str(budget) for budget in sweep.probe.budgets] == ["5 a class"]
    with pytest.raises(InputError, match=r"with --set.*pretrain\.epoch"):
        load(CLEAN, "pretrain.epoch=1")
    with pytest.raises(InputError, match="write it as"):
        load(CLEAN, "pretrain.epochs=")


def test_null_removes_a_mixture_or_an_encoder_and_a_misspelt_name_is_refused(load):
    more = "mixtures.two=[svhn]", "encoders.given=timm/resnet18"
    assert list(load(CLEAN, *more, "mixtures.one=null").outside_weights) == ["timm/resnet18"]
    assert list(load(CLEAN, *more, "mixtures.one=null").mixtures) == ["two"]
    assert not load(CLEAN, *more, "encoders.given=null").outside_weights
    with pytest.raises(InputError, match=r"mixtures\.twoo: there is no such entry.*two"):
        load(CLEAN, *more, "mixtures.twoo=null")


def test_lists_are_axes_and_variants_get_their_own_labels(load):
    sweep = load(
        CLEAN,
        "pretrain.method=[simsiam, {name: moco_v2, temperature: [0.1, 0.2]}]",
        "pretrain.augment={crop_area: [[0.2, 1], [0.5, 1]], crop_aspect: [0.5, 2]}",
    )
    methods = ["simsiam", "moco_v2(temperature=0.1)", "moco_v2(temperature=0.2)"]
    assert [(point.method.label, point.axes) for point in sweep.pretrain] == [
        (method, {"crop_area": area}) for method in methods for area in ("[0.2, 1.0]", "[0.5, 1.0]")
    ]


def test_the_default_rate_scales_with_the_batch_and_a_given_one_does_not(load):
    assert load(CLEAN, "pretrain.batch_size=128").pretrain[0].recipe(0).learning_rate == 0.015
    given = load(CLEAN, "pretrain.batch_size=128", "pretrain.learning_rate=0.06")
    assert given.pretrain[0].recipe(0).learning_rate == 0.06


@given(st.floats(1e-9, 1e9), st.integers(0, 10**6))
def test_numbers_survive_their_usual_spellings(real, whole):
    assert number(repr(real), float) == real
    assert number(f"{whole:,}", int) == number(f"{whole:_}", int) == whole
    assert number(f"{whole}%", float) == whole / 100
