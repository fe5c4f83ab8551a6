"""No score counts an image that was trained on through a copy.

The images are noise with random labels, so any score far above chance comes from a copy.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tradeoff
from data_prep.manifest import MANIFEST, File, Manifest, Split
from data_prep.output.beton import write_split
from tests.data_prep.test_copies import plates
from tests.steps_runner import run_steps
from tests.sweep_files import small_sweep
from tradeoff.engine.outcomes import last_records
from tradeoff.engine.survey import Survey
from tradeoff.engine.sweep import Ended
from tradeoff.report.results import collect
from tradeoff.report.verdict import as_json
from tradeoff.specs import digest_of
from tradeoff.store.store import Store
from tradeoff.study.evidence.candidates import decisions
from tradeoff.study.evidence.lookup import Evidence
from tradeoff.workflow.plan import plan

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(20, 236, (900, 8, 8, 3)).astype(np.uint8).repeat(2, 1).repeat(2, 2)
LABELS = np.arange(900) % 10
TRAIN, TEST, SPARE = np.arange(200), np.arange(200, 400), np.arange(400, 500)
PROBE = {"target": "own", "label_fractions": [1.0], "validation": 0.3, "baselines": ["pixels"]}
PROBE["evaluations"] = ["tuned", "knn"]


def publish(store, name, **splits):
    """As an earlier release stored a set, copies and all. Every other copy is only a near one."""
    with tempfile.TemporaryDirectory() as place:
        folder, written = Path(place), {}
        for split, rows in splits.items():
            images = IMAGES[rows] + (np.arange(len(rows)) % 2).astype(np.uint8)[:, None, None, None]
            labels = np.full(len(rows), -1) if split == "unlabeled" else LABELS[rows]
            write_split(folder / f"{split}.beton", images, labels, 10)
            counts = tuple(np.bincount(labels).tolist()) if labels.min() >= 0 else ()
            file = File.of(folder / f"{split}.beton")
            written[split] = Split(file, len(rows), digest_of(file.sha256), counts)
        manifest = Manifest(name, 16, tuple("0123456789"), written)
        (folder / MANIFEST).write_text(json.dumps(manifest.to_json()))
        store.datasets.publish(folder, manifest)


def planted(*counts, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.choice(TEST, count, replace=False) for count in counts]


@pytest.mark.slow
@settings(max_examples=5, phases=[Phase.generate])
@given(
    st.tuples(*[st.sampled_from([0, 30])] * 3),
    st.sampled_from([0, 1, 400]),
    st.sampled_from([0.3, "folds"]),
    st.integers(0, 99),
)
def test_planted_copies_inflate_no_score(tmp_path_factory, counts, repeated, validation, seed):
    folder, (labelled, unlabeled, elsewhere) = (
        tmp_path_factory.mktemp("planted"),
        planted(*counts, seed=seed),
    )
    store, train = (
        Store(folder / "store").create(),
        np.r_[TRAIN, np.resize(TRAIN, repeated), labelled],
    )
    publish(store, "own", train=train, test=TEST, unlabeled=np.r_[SPARE, unlabeled])
    publish(store, "other", train=np.r_[500:600, elsewhere])
    mixtures = {"own": ["own"], "other": ["other"]}
    sweep = small_sweep(folder, mixtures=mixtures, probe=PROBE | {"validation": validation})
    survey = run_steps(sweep, store)
    rows, leaked = collect(survey), np.unique(np.r_[labelled, unlabeled, elsewhere])
    assert set(zip(rows.num_test_left_out, rows.num_test, strict=True)) == {
        (len(leaked), 200 - len(leaked))
    }
    assert TEST[~survey.graph.tasks[0].task.test.counted].tolist() == leaked.tolist()
    assert rows.accuracy.max() < 0.18 and rows.val_accuracy.max() < 0.33  # Chance is 0.1.
    for step, _ in survey.graph.results:
        parents = map(survey.marker, step.parents)
        [told] = last_records(store, survey.marker(step), parents, {}, step.scorer)
        assert told["accuracy"] in set(rows.accuracy)
    model = tradeoff.export(sweep, folder / "model", store.location, mixture="pixels")
    about = json.loads((model / "encoder.json").read_text())["classifier"]
    assert about["test_accuracy"] < 0.2 and about["num_test_left_out"] == len(leaked)
    assert any("copies" in line for line in about["cautions"]) == bool(len(leaked))


@pytest.mark.slow
def test_a_new_mixture_with_copies_changes_every_score_and_repeats_no_step(tmp_path):
    store = Store(tmp_path / "store").create()
    publish(store, "own", train=TRAIN, test=TEST)
    publish(store, "other", train=np.r_[500:600, TEST[:60]])
    sections = {"probe": PROBE, "finetune": {"epochs": 1}}
    before = run_steps(small_sweep(tmp_path, mixtures={"own": ["own"]}, **sections), store)
    after = Survey.take(
        small_sweep(tmp_path, mixtures={"own": ["own"], "other": ["other"]}, **sections), store
    )
    assert before.markers.items() <= after.markers.items()
    assert set(collect(before).num_test) == {200} and set(collect(after).num_test) == {140}
    assert plan(after)["warnings"][0].startswith("60 of the 200 test images of `own` have copies")
    assert [(leak.overlap, leak.near_copies) for leak in after.graph.leaks] == [(0, 0), (60, 0)]


@pytest.mark.slow
def test_if_too_few_test_images_remain_there_is_no_decision(tmp_path):
    store = Store(tmp_path / "store").create()
    publish(store, "own", train=TRAIN, test=TEST, unlabeled=TEST[20:])
    sweep = small_sweep(tmp_path, mixtures={"own": ["own"]}, probe=PROBE)
    [decision] = decisions(Evidence(run_steps(sweep, store)))
    assert decision.choice is None and "the other 20 are too few" in as_json(decision)["reason"]
    with pytest.raises(tradeoff.InputError, match="too few"):
        tradeoff.export(sweep, tmp_path / "model", store.location)


def test_a_known_set_keeps_its_official_test_split(tmp_path):
    store = Store(tmp_path / "store").create()
    publish(store, "cifar10", train=np.r_[TRAIN, TEST[:30]], test=TEST)
    sweep = small_sweep(tmp_path, mixtures={"own": ["cifar10"]}, probe={"target": "cifar10"})
    study = Survey.take(sweep, store).graph
    assert len(study.tasks[0].task.test) == 200 and study.leaks[0].overlap == 30


@pytest.mark.parametrize("keep_copies", [False, True])
def test_lookalikes_that_prepare_told_apart_stay_in_the_score(tmp_path, keep_copies):
    parts, labels, store = plates(48), np.arange(48) % 2, Store(tmp_path / "store")
    held = {"test_images": parts[36:], "test_labels": labels[36:], "keep_copies": keep_copies}
    tradeoff.prepare("own", parts[:37], labels[:37], **held, size=32, store=store.location)
    sweep = small_sweep(tmp_path, mixtures={"own": ["own"]}, probe=PROBE)
    task = Survey.take(sweep, store).graph.tasks[0].task
    assert task.test.counted[0] != keep_copies  # That image is a true copy.
    assert keep_copies or (len(task.test), task.train.num_groups) == (12, 36)


@pytest.mark.slow
def test_a_search_scores_no_validation_image_whose_copy_is_labelled(tmp_path):
    """So few copies leave the split as it is. A score is then a fraction of the other images."""
    store = Store(tmp_path / "store").create()
    publish(store, "own", train=np.r_[TRAIN, 20, 11, 2, 13, 400:800], test=TEST)
    publish(store, "other", train=np.r_[800:900])
    search = {"sources": ["own", "other"], "trials": 4, "full_runs": 0}
    probe = PROBE | {"metric": "accuracy"}
    sweep = small_sweep(tmp_path, mixtures=None, search=search, probe=probe)
    survey = run_steps(sweep, store, lambda step: step.labels.get("mixture") != "search-1")
    scores = [run.scores(Ended(survey.markers))[0] for run in survey.graph.search.short]
    task = survey.graph.tasks[0]
    assert len(scores) == 4 and task.num_validation < len(task.split.validation_rows)
    right = np.array(scores) * task.num_validation
    assert right.min() > 0 and right == pytest.approx(right.round(), abs=1e-3)
