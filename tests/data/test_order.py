import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tradeoff.data.order import SampleOrder, draw_classes, repeat_rows, source_rows

SIZES = st.lists(st.integers(4, 40), min_size=1, max_size=4).map(tuple)
SEEDS = st.integers(0, 100)


@given(SIZES, st.integers(1, 4), SEEDS, st.integers(0, 3))
def test_an_unweighted_epoch_sees_no_image_twice(sizes, batch_size, seed, epoch):
    order = SampleOrder(sizes, None, batch_size, seed)
    steps = sum(sizes) // batch_size
    seen = np.concatenate(list(order.batches(epoch * steps, (epoch + 1) * steps)))
    assert len(set(seen)) == len(seen) == steps * batch_size
    assert set(seen) <= set(range(sum(sizes)))


@given(SIZES, SEEDS, st.integers(0, 59), st.booleans())
def test_starting_late_gives_the_same_batches(sizes, seed, start, weighted):
    order = SampleOrder(sizes, tuple(range(1, len(sizes) + 1)) if weighted else None, 4, seed)
    assert np.array_equal(list(order.batches(0, 60))[start:], list(order.batches(start, 60)))


def test_weights_are_shares_of_the_samples_and_a_source_is_used_evenly():
    seen = np.concatenate(list(SampleOrder((20, 380), (3, 1), 8, 0).batches(0, 50 * 19)))
    assert (seen < 20).mean() == 0.75
    counts = np.bincount(seen)
    assert (set(counts[:20]), set(counts[20:])) == ({285}, {5})


def test_the_next_seed_does_not_replay_the_next_epoch():
    first, second = (SampleOrder((64,), None, 64, seed) for seed in (0, 1))
    assert not np.array_equal(next(first.batches(1, 2)), next(second.batches(0, 1)))


@given(SEEDS, st.integers(1, 19))
def test_classes_and_images_are_nested(seed, count):
    counts = [0, *[5] * 20]
    fewer, more = (set(draw_classes(counts, n, seed)) for n in (count, count + 1))
    assert fewer < more and len(fewer) == count and 0 not in more
    labels = np.repeat(np.arange(21), counts)
    small, large = (source_rows(labels, count, n, 1.0, seed) for n in (2, 4))
    assert set(small) < set(large) and set(labels[large]) <= fewer


def test_classes_are_drawn_rather_than_the_first_ones():
    draws = {tuple(draw_classes([9] * 1000, 50, seed)) for seed in range(3)}
    assert len(draws) == 3
    assert np.mean(list(draws)) == pytest.approx(500, abs=100)


def test_repeats_are_even():
    assert set(np.bincount(repeat_rows(7, 24, 0))) == {3, 4}
