import numpy as np
import pytest

from tests.sweep_files import small_sweep
from tests.training.small import photo_tiles
from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import Pins
from tradeoff.observer import Observer
from tradeoff.workflow.prepare import prepare

PAIR = {"m": [{"dataset": "mnist", "weight": 3}, {"dataset": "svhn", "weight": 1}]}


@pytest.fixture
def ids(tmp_path):
    def ids(kind=None, **sections):
        steps = small_sweep(tmp_path, **{"mixtures": PAIR} | sections).expand(Pins()).steps
        return {step.id for step in steps if kind in (None, step.kind)}

    return ids


@pytest.mark.parametrize(
    "change",
    [
        {"name": "other"},
        {"mixtures": {"renamed": PAIR["m"][::-1]}},
        {"mixtures": {"m": [{**source, "weight": source["weight"] / 4} for source in PAIR["m"]]}},
        {"mixtures": {"m": [{**source, "fraction": 1, "subset_seed": 4} for source in PAIR["m"]]}},
        {"resources": {"pretrain": {"cpu": 2}}},
        {"runtime": {"checkpoint_seconds": 1, "compile": True}},
        {
            "pretrain": {
                "method": {"name": "moco_v2", "queue_size": 64, "label": "mine", "ema": 0.99}
            }
        },
        {"probe": {"evaluations": ["knn", "linear"]}},
    ],
)
def test_what_cannot_change_a_result_changes_no_key(ids, change):
    assert ids(**change) == ids()


def test_full_precision_reads_features_again_but_trains_nothing(ids):
    full = {"runtime": {"precision": "fp32"}}
    assert ids("pretrain", **full) == ids("pretrain")
    assert not ids("features", **full) & ids("features")


@pytest.mark.parametrize(
    "change",
    [
        {"seeds": [1]},
        {"mixtures": {"m": ["mnist", "svhn"]}},
        {"pretrain": {"steps": 5}},
        {"pretrain": {"warmup": 0.5}},
        {"pretrain": {"augment": {"hue": 0}}},
        {"pretrain": {"method": {"name": "moco_v2", "queue_size": 65}}},
    ],
)
def test_what_can_change_an_encoder_changes_its_key(ids, change):
    assert not ids("pretrain", **change) & ids("pretrain")


@pytest.mark.parametrize(
    "more", [{"seeds": [0, 1]}, {"probe": {"others": ["mnist"]}}, {"finetune": {"epochs": 1}}]
)
def test_adding_to_a_sweep_keeps_its_steps(ids, more):
    assert ids() < ids(**more)


def test_methods_share_a_subset_and_seeds_do_unless_it_follows_them(ids):
    grid = {"pretrain": {"method": ["moco_v2", "simsiam"]}, "seeds": [0, 1]}
    source = {"dataset": "mnist", "classes": 3}
    assert len(ids("subset", mixtures={"m": [source]}, **grid)) == 2
    assert len(ids("subset", mixtures={"m": [source | {"subset_seed": 0}]}, **grid)) == 1


def test_keys_follow_the_pixels_and_not_the_name(store, tmp_path):
    def key(name, images):
        np.savez(tmp_path / "own.npz", images=images)
        prepare(name, store, Observer(), tmp_path / "own.npz", 8)
        steps = Survey.take(small_sweep(tmp_path, mixtures={"m": [name]}), store).graph.steps
        return next(step.key for step in steps if step.kind == "pretrain")

    changed = photo_tiles().copy()
    changed[5, 5, 5, 0] ^= 1
    assert key("own", photo_tiles()) == key("alias", photo_tiles()) != key("own", changed)
