"""How often the decision's intervals hold. `python -m tests.report.test_gaps` prints a table."""

import numpy as np
import pytest
from scipy import special, stats

from tradeoff.report.intervals import Hits, gap

SETTINGS = {
    "A mixture against given weights": (3, None, 1500),
    "Two mixtures": (3, 3, 1500),
    "Two sets of given weights": (None, None, 1500),
    "A mixture against given weights, on 100 test images": (3, None, 100),
}


def hits(rng, num_seeds, hardness, draws):
    """Images differ in how hard they are, for everyone and for this entry; seeds and draws too."""
    seeds = rng.normal(0, 0.04, (num_seeds or 1, 1, 1)) * bool(num_seeds)
    own = rng.normal(0, 0.04, (3, 1)) + rng.normal(0, 0.5, len(hardness))
    noise = rng.normal(0, 0.5, (len(seeds), 3, len(hardness)))
    spread = np.sqrt(1.5 + 0.1**2 + 0.04**2 * (1 + bool(num_seeds)))
    right = spread * special.ndtri(0.7) + seeds + draws + own + noise > hardness
    by_seed = right.mean(axis=(1, 2)) if num_seeds else None
    return Hits(by_seed, right.mean(axis=(0, 2)), right.mean(axis=(0, 1)), len(hardness))


def rates(first_seeds, second_seeds, num_images, repeats):
    """Both sides are right 70% of the time. Gives the coverage, and how often one is clear."""
    rng, gaps = np.random.default_rng(0), []
    for _ in range(repeats):
        shared = rng.normal(size=num_images), rng.normal(0, 0.1, (3, 1))
        gaps.append(gap(hits(rng, first_seeds, *shared), hits(rng, second_seeds, *shared)))
    return np.mean([abs(g.difference) <= g.margin for g in gaps]), np.mean([g.clear for g in gaps])


@pytest.mark.parametrize("name", SETTINGS)
def test_intervals_cover_and_equals_are_seldom_told_apart(name):
    coverage, clear = rates(*SETTINGS[name], repeats=400)
    assert 0.9 < coverage < 1 and clear < 0.05


def test_on_the_test_images_alone_it_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, 300)) < [[0.8], [0.7]]
    found = gap(*(Hits(None, x.mean(keepdims=True), 1.0 * x, 300) for x in (first, second)))
    low, high = stats.ttest_rel(1.0 * first, 1.0 * second).confidence_interval()
    assert (found.difference - found.margin, found.difference + found.margin) == pytest.approx(
        (low, high)
    )


def test_seeds_settle_only_what_seeds_leave_open():
    def against(seeds, num_images):
        mixture = Hits(np.array(seeds), np.array([np.mean(seeds)]), None, num_images)
        return gap(mixture, Hits(None, np.array([0.7]), None, num_images))

    assert against([0.70, 0.72, 0.74], 10**9).seeds_to_settle == 7  # t(6) x 2 / sqrt(7) < 2
    assert against([0.70, 0.72, 0.74], 500).seeds_to_settle is None
    assert against([0.9], 10**9).margin is None


if __name__ == "__main__":
    for title, setting in SETTINGS.items():
        print("| {} | {:.1%} | {:.1%} |".format(title, *rates(*setting, repeats=4000)))
