import numpy as np
import pytest

from tests.training.small import photo_tiles
from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError
from tradeoff.models.weights import hub
from tradeoff.observer import Observer
from tradeoff.workflow import speeds
from tradeoff.workflow.load import load_sweep
from tradeoff.workflow.new import new
from tradeoff.workflow.plan import plan
from tradeoff.workflow.prepare import prepare

pytestmark = pytest.mark.slow

SPEED = 4e10


@pytest.fixture
def written(store, tmp_path, monkeypatch):
    """On a machine of two cores and a known speed. The tutorial's test measures a real one."""
    for name in ("_forward", "_training", "_finetuning"):
        monkeypatch.setattr(speeds.Speeds, name, lambda *arguments: SPEED)
    download = hub.download  # Only a model's settings are needed here, and not its gigabytes.
    monkeypatch.setattr(hub, "download", lambda *a: a[1].endswith("safetensors") or download(*a))
    monkeypatch.setattr(speeds, "cpu_count", lambda: 2)
    monkeypatch.setattr("os.cpu_count", lambda: 2)

    def written(target, pools=(), hours=1):
        path = new(target, pools, hours, store, tmp_path / f"{len(list(tmp_path.iterdir()))}.yaml")
        sweep = load_sweep(path)
        return sweep, plan(Survey.take(sweep, store))

    return written


@pytest.mark.parametrize("pools", [(), ("MNIST",), ("mnist", "svhn", "digits")])
@pytest.mark.parametrize("hours", [0.5, 2])
def test_the_work_fills_the_hours(written, pools, hours):
    sweep, planned = written("digits", pools, hours)
    assert 0.75 * hours < planned["estimate"]["wall_hours"] < 1.05 * hours
    assert len(sweep.seeds) == 3 and list(sweep.encoders)[:2] == ["resnet18", "dinov2"]
    assert sweep.probe.decide_by == "best" and sweep.finetune[0].value.scratch
    assert "public" in sweep.joined and ("pair" in sweep.joined) == (len(pools) == 1)
    assert (sweep.pretrain[0].recipe_name, sweep.pretrain[0].image_size) == ("strong", 28)
    assert bool(sweep.search) == (len(pools) > 1) and planned["warnings"] == []


def test_where_features_would_take_the_time_of_strong_it_writes_fast(written):
    sweep, planned = written("cifar10", hours=0.75)
    [setup] = sweep.pretrain
    assert (setup.recipe_name, setup.given.batch_size, setup.given.augment.flip) == ("fast", 64, 0)
    assert 0.75 < planned["estimate"]["wall_hours"] / 0.75 < 1.05


def test_few_large_images_continue_from_public_weights(written, store, tmp_path):
    np.savez(tmp_path / "tiles.npz", images=photo_tiles(64, 50), labels=np.arange(50) % 2)
    prepare("mes tuiles é", store, Observer(), tmp_path / "tiles.npz", 64)
    (sweep, planned), (brief, _) = written("Mes tuiles é"), written("Mes tuiles é", hours=0.15)
    [setup] = sweep.pretrain
    assert "dinov2" in setup.init and "resnet18" in brief.pretrain[0].init
    assert planned["warnings"] == []
    assert (setup.recipe_name, setup.image_size, setup.given.batch_size) == ("adapt", 112, 40)
    assert (sweep.probe.labels_per_class, sweep.probe.validation) == ((5, "all"), "folds")
    assert {given.image_size for given in sweep.encoders.values()} == {224}
    assert "dinov2-base" in sweep.encoders and "dinov2-base" not in brief.encoders


def test_with_little_time_it_compares_frozen_encoders_and_says_what_it_left_out(written):
    sweep, _ = written("digits", hours=0.025)
    text = sweep.document.path.read_text()
    assert not sweep.pretrain and list(sweep.encoders) == ["resnet18"]
    assert "time: the public weights facebook/dinov2-small" in text and "time: pre-training" in text


def test_with_no_network_it_leaves_out_the_weights_that_it_cannot_fetch(written, monkeypatch):
    def unreachable(repository, file):
        raise ValueError("no connection")

    monkeypatch.setattr(hub, "download", unreachable)
    sweep, planned = written("digits")
    assert not sweep.encoders and sweep.pretrain and planned["warnings"] == []
    assert sweep.document.path.read_text().count("cannot be downloaded here") == 2


def test_slips_are_named_and_no_file_is_lost(written, store, tmp_path):
    (tmp_path / "mine.yaml").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        new("digits", (), 1, store, tmp_path / "mine.yaml")
    for arguments, message in (
        (("digts",), "Did you mean `digits`"),
        (("digits", (), 0.001), "the shortest study"),
        (("digits", (), float("nan")), "above 0"),
    ):
        with pytest.raises(InputError, match=message):
            written(*arguments)
    assert (tmp_path / "mine.yaml").read_text() == "mine"
