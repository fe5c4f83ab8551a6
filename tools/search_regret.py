"""Searches on made-up responses whose best mixture is known, with the product's design and fit.

    python -m tools.search_regret OUT

writes two tables into the folder OUT. No response here has the form that the search fits.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from tradeoff.report.intervals import gap
from tradeoff.report.scores import Scores
from tradeoff.study.search.full_runs import first_round, ranking, second_round
from tradeoff.study.search.response import Response, peak
from tradeoff.study.search.weights import first_weights, random_weights

Surface = Callable[[np.ndarray], np.ndarray]
"""From mixtures' weights to their scores."""
Family = Callable[[Generator, int], Surface]
Noise = Callable[[Generator, np.ndarray], np.ndarray]

LENGTH, SEEDS = 0.1, 3
NOISE = 0.005
"""Of one run's accuracy."""
SPAN = 0.05
"""From the mean of random mixtures to the best one."""
SHORT_SHARE, SHORT_BIAS = 0.6, 0.25
"""A short run shows this share of a full run's differences, mixed with an unrelated response."""
LEVEL, VALIDATION = 0.6, 3000
"""The accuracy that the differences are added to, and the images that measure it."""
WAYS = ("search", "its short runs alone", "random full runs at the same cost", "union")


def saturating(rng: Generator, count: int) -> Surface:
    """Each source helps less and less, and the last one only does harm."""
    gains, scales = rng.exponential(size=count), rng.uniform(0.05, 0.5, count)
    gains[-1] = 0
    return lambda w: np.log1p(w / scales) @ gains - gains.sum() / count * w[..., -1]


def bowl(rng: Generator, count: int) -> Surface:
    """A peak at some mixture, with sources that stand in for one another."""
    best, shape = rng.dirichlet(np.ones(count)), rng.normal(size=(count, count))
    shape = np.eye(count) + shape @ shape.T / count
    return lambda w: -(((w - best) @ shape) * (w - best)).sum(axis=-1)


def scaled(family: Family, rng: Generator, grid: np.ndarray) -> Surface:
    """As a function of percents that is 0 at its best, and -SPAN on average."""
    response = family(rng, grid.shape[1])
    values = response(grid / 100)
    top, mean = values.max(), values.mean()
    return lambda percents: SPAN * (response(percents / 100) - top) / (top - mean)


def design(rng: Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    names, sizes = [str(n) for n in range(count)], np.exp(rng.uniform(7, 11, count))
    return first_weights(names, list(sizes), "0", 3 * (count + 1), int(rng.integers(2**31))), sizes


def choice(fit: Response, full_run: Surface) -> np.ndarray:
    count = len(fit.slopes)
    scores = LEVEL + full_run(tried := first_round(fit, count))
    more = second_round(tried, scores, VALIDATION, count)
    tried, scores = np.concatenate([tried, more]), np.append(scores, LEVEL + full_run(more))
    return tried[ranking(tried, scores, VALIDATION)[0]]


def regrets(family: Family, count: int, wear: float, searches: int) -> np.ndarray:
    """[searches, WAYS] points below the best mixture.

    The first source is the target's own. A short run overrates it by up to `wear`.
    """
    rng, names = np.random.default_rng(count), [str(n) for n in range(count)]
    grid = random_weights(names, 20_000, 0, "grid")

    def one() -> np.ndarray:
        truth, bias = scaled(family, rng, grid), scaled(family, rng, grid)
        tried, sizes = design(rng, count)

        def full_run(percents: np.ndarray) -> np.ndarray:
            return truth(percents) + rng.normal(0, NOISE, len(percents))

        seen = SHORT_SHARE * ((1 - SHORT_BIAS) * truth(tried) + SHORT_BIAS * bias(tried))
        fit = Response(tried, seen + wear * tried[:, 0] / 100 + rng.normal(0, NOISE, len(tried)))
        few = grid[rng.choice(len(grid), int(np.ceil(LENGTH * len(tried))) + count)]
        chosen = choice(fit, full_run), peak(fit.slopes), few[full_run(few).argmax()]
        return -100 * truth(np.array([*chosen, 100 * sizes / sizes.sum()]))

    return np.array([one() for _ in range(searches)])


NOISES: dict[str, Noise] = {
    "normal": lambda rng, percents: rng.normal(size=len(percents)),
    "heavy-tailed": lambda rng, percents: rng.standard_t(3, len(percents)),
    "twice as large for one source alone": lambda rng, percents: (
        rng.normal(size=len(percents)) * (1 + percents[:, 0] / 100)
    ),
}


def false_claims(noise: Noise, count: int, searches: int) -> np.ndarray:
    """With no true difference: how often the fit, the full runs, and either, claim one."""
    rng, claims = np.random.default_rng(count), []
    for _ in range(searches):
        tried, sizes = design(rng, count)
        fit = Response(tried, LEVEL + NOISE * noise(rng, tried))
        chosen = choice(fit, lambda percents: NOISE * noise(rng, percents))
        confirmed = np.array([chosen, tried[2], 100 * sizes / sizes.sum()])
        full = np.stack([NOISE * noise(rng, confirmed) for _ in range(SEEDS)], axis=1)
        flags = np.zeros(SEEDS, bool)
        found, *others = (Scores(runs, runs, flags, flags) for runs in full[..., None])
        wins = all(gap(found, other).clear for other in others)
        claims.append((fit.tells_apart, wins, fit.tells_apart or wins))
    return np.mean(claims, axis=0)


if __name__ == "__main__":
    rows = [
        (family.__name__, count, wear, way, found.mean(), found.std() / len(found) ** 0.5)
        for family in (saturating, bowl)
        for count in (3, 5, 8)
        for wear in (0, 0.1)
        for way, found in zip(WAYS, regrets(family, count, wear, 300).T, strict=True)
    ]
    rates = [(name, *false_claims(noise, 5, 1000)) for name, noise in NOISES.items()]
    tables = {
        "regret": pd.DataFrame(
            rows, columns=["response", "sources", "wear", "way", "regret", "error"]
        ),
        "false-claims": pd.DataFrame(rates, columns=["noise", "by_fit", "by_full_runs", "either"]),
    }
    for name, table in tables.items():
        table.round(3).to_csv(Path(sys.argv[1]) / f"search-{name}.csv", index=False)
        print(table.round(3).to_string(index=False))
