import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.labels import (
    LabelSplit,
    fold_masks,
    held_out_counts,
    ranks_in_stratum,
)
from tradeoff.evaluation.logistic import inner_folds
from tradeoff.study.finetune.plan import even_batch

COUNTS = st.lists(st.integers(10, 200), min_size=2, max_size=8)


def shuffled_labels(counts):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))


@given(COUNTS, st.sampled_from([0, 0.1, 0.5]), st.integers(0, 3))
def test_subsets_are_nested_stratified_and_apart_from_validation(counts, validation, draw):
    labels = shuffled_labels(counts)
    split = LabelSplit.of(labels, None, validation, 0)
    assert split.counts == (counts - held_out_counts(counts, validation)).tolist()
    assert sorted([*split.rows, *split.validation_rows]) == list(range(len(labels)))
    smaller = set()
    for fraction in (0.25, 0.5, 1.0):
        rows = split.draw(Budget(fraction), draw)
        assert smaller <= set(rows) <= set(split.rows)
        assert len(set(rows)) == round(fraction * len(split.rows))
        drawn, fair = np.bincount(labels[rows]), fraction * np.array(split.counts)
        assert drawn.min() >= 1 and (drawn - fair).max() < 1.5
        smaller = set(rows)


def test_even_classes_get_even_labels_and_draws_differ():
    labels = shuffled_labels([500] * 10)
    split = LabelSplit.of(labels, None, 0, 0)
    assert set(np.bincount(labels[split.draw(Budget(0.01), 0)])) == {5}
    assert np.array_equal(split.draw(Budget(0.01), 0), split.draw(Budget(per_class=5), 0))
    assert len({tuple(split.draw(Budget(0.01), draw)) for draw in range(3)}) == 3
    assert [Budget(share).num_draws(split.counts, 3) for share in (0.01, 1.0)] == [3, 1]


def test_a_rare_class_gets_a_label_first():
    labels = shuffled_labels([990, 5, 5])
    assert set(labels[LabelSplit.of(labels, None, 0, 0).draw(Budget(0.003), 0)]) == {0, 1, 2}


@given(st.integers(2, 5000), st.integers(4, 512))
def test_fine_tuning_drops_less_than_one_image_a_batch(num_labels, at_most):
    size = even_batch(num_labels, at_most)
    assert size <= at_most and num_labels - size * -(-num_labels // at_most) < num_labels // size


def test_copies_stay_with_their_original():
    groups = np.random.default_rng(0).integers(0, 120, 900)
    split = LabelSplit.of(groups % 3, groups, 0.2, 0)
    assert len(split.validation_rows) > 100
    assert not set(groups[split.rows]) & set(groups[split.validation_rows])
    folds = inner_folds(groups % 3, groups)
    assert len(folds) == 3 and not any(set(groups[held]) & set(groups[~held]) for held in folds)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(2, 40), st.integers(2, 6), st.sampled_from([0.1, 0.5]), st.integers(0, 99))
def test_groups_that_span_classes_stay_whole(num_groups, num_classes, validation, seed):
    random = np.random.default_rng(seed)
    groups = random.integers(0, num_groups, 120)
    labels = np.where(groups % 3, random.integers(0, num_classes, 120), groups % num_classes)
    labels = np.unique(labels, return_inverse=True)[1]
    split = LabelSplit.of(labels, groups, validation, seed)
    in_validation = np.isin(np.arange(120), split.validation_rows)
    for held in (in_validation, *inner_folds(labels, groups)):
        assert not set(groups[held]) & set(groups[~held])
        assert set(labels[~held]) == set(labels)


def test_a_few_patients_with_every_class_still_give_validation_and_folds():
    groups, labels = np.divmod(np.arange(40), 10)
    assert len(LabelSplit.of(labels, groups, 0.1, 0).validation_rows) == 10
    assert [held.sum() for held in fold_masks(labels, groups, 3, 3)] == [20, 10, 10]


def test_groups_within_a_class_are_split_as_single_images_are():
    labels = shuffled_labels([1, 2, 30, 55])
    groups = np.concatenate([np.arange(88), np.random.default_rng(0).integers(0, 88, 400)])
    quotas = held_out_counts(np.bincount(labels), 0.2)
    held = ranks_in_stratum(labels, 3, "validation") < quotas[labels]
    split = LabelSplit.of(labels[groups], groups, 0.2, 3)
    assert np.array_equal(split.validation_rows, np.flatnonzero(held[groups]))
    folds = [(labels > 0) & (ranks_in_stratum(labels, 0, "folds") % 3 == fold) for fold in range(3)]
    assert np.array_equal(fold_masks(labels[groups], groups, 3, 3), [f[groups] for f in folds])


@given(st.lists(st.integers(1, 30), min_size=2, max_size=6), st.integers(1, 4))
def test_folds_validate_each_image_once_without_its_group(counts, in_a_group):
    labels = np.sort(shuffled_labels(counts))
    groups = np.arange(len(labels)) // in_a_group
    split = LabelSplit.of(labels, groups, "folds", 0)
    held = [row for fold in split.folds() for row in fold.validation_rows]
    assert sorted(held) == split.validation_rows.tolist() and split.counts == counts
    assert in_a_group > 1 or len(held) == sum(count for count in counts if count > 1)
    for fold in split.folds():
        rows = fold.draw(Budget(per_class=20), 0)
        assert not set(groups[rows]) & set(groups[fold.validation_rows])
        assert set(labels[rows]) == set(labels)


def test_a_small_class_gives_what_it_has():
    labels = shuffled_labels([20, 20, 20, 6])
    rows = LabelSplit.of(labels, None, "folds", 0).draw(Budget(per_class=10), 0)
    assert np.bincount(labels[rows]).tolist() == [10, 10, 10, 6]


@given(st.lists(st.integers(1, 12), min_size=2, max_size=6), st.integers(1, 3), st.integers(0, 9))
def test_validation_has_every_class_of_two_groups_or_more(counts, in_a_group, seed):
    labels = shuffled_labels(counts).repeat(in_a_group)
    groups = np.arange(len(labels)) // in_a_group
    split = LabelSplit.of(labels, groups, 0.1, seed, every_stratum=True)
    assert set(labels[split.validation_rows]) == {n for n, count in enumerate(counts) if count > 1}
    assert set(labels[split.rows]) == set(labels)
    assert not set(groups[split.rows]) & set(groups[split.validation_rows])
