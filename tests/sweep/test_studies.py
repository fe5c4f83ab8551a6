import pytest

from tradeoff.engine.survey import Survey
from tradeoff.store.store import Store
from tradeoff.workflow.load import load_sweep, shipped
from tradeoff.workflow.plan import plan

PAPER_IMAGES = {
    "cifar10-ladder": [90_000, 163_257, 270_757, 770_757],
    "mnist-ladder": [364_800, 424_800, 532_300, 1_032_300],
    "cifar10-in-domain": [50_000, 123_257, 230_757, 730_757],
    "equal-compute": [90_000, 163_257, 270_757, 770_757],
    "imagenet32-classes-equal": [100_000] * 5,
}
STUDIES = [*PAPER_IMAGES, "imagenet32-classes", "relevant-share"]


@pytest.fixture
def planned(tmp_path):
    return lambda name: plan(Survey.take(load_sweep(name), Store(tmp_path / "none")))


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped())
def test_every_shipped_sweep_plans_with_no_data(planned, name, tmp_path):
    found, seen = planned(name), set()
    assert found["name"] == name and not (tmp_path / "none").exists()
    for step in found["steps"]:
        assert set(step["parents"]) <= seen and not step["done"]
        seen.add(step["id"])
    assert f"tradeoff run {name}" in shipped()[name].read_text()


@pytest.mark.parametrize("name", PAPER_IMAGES)
def test_the_mixtures_have_the_papers_sizes(planned, name):
    assert [row["images"] for row in planned(name)["mixtures"]] == PAPER_IMAGES[name]


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_has_both_methods_and_a_task_in_no_mixture(planned, name):
    sweep, found = load_sweep(name), planned(name)
    mixed = {source.dataset for sources in sweep.mixtures.values() for source in sources}
    assert set(sweep.probe.others) - mixed
    assert [point.method.name for point in sweep.pretrain] == ["moco_v2", "simsiam"]
    assert any("Unequal compute" in w for w in found["warnings"]) == ("equal" not in name)
    assert "image-net.org" in {row["name"]: row["get"] for row in found["missing"]}["imagenet32"]
    assert all(step["key"] is None for step in found["steps"] if step["kind"] == "pretrain")


def test_studies_share_their_encoders(planned):
    def encoders(name):
        return {step["id"] for step in planned(name)["steps"] if step["kind"] == "pretrain"}

    assert len(encoders("cifar10-ladder")) == 8
    assert encoders("cifar10-ladder") < encoders("relevant-share")
    assert len(encoders("cifar10-ladder") & encoders("contrastive-regularisation")) == 4


def test_passes_and_a_long_queue_are_shown(tmp_path):
    sweep = load_sweep(
        "quickstart",
        [
            "mixtures.m=[{dataset: digits, weight: 3}, {dataset: mnist, images: 562, weight: 1}]",
            "pretrain={method: moco_v2, epochs: 10, batch_size: 100}",
        ],
    )
    found = plan(Survey.take(sweep, Store(tmp_path)))
    assert found["mixtures"][-1]["updates"] == 200
    assert found["mixtures"][-1]["passes"] == {"digits": 15_000 / 1438, "mnist": 5000 / 562}
    assert any("queue" in warning for warning in found["warnings"])
