"""How often the intervals and the verdict are right, on simulated scores with a known truth.

`python -m tests.report.calibration` prints the table in docs/report.md.
"""

from dataclasses import dataclass

import numpy as np
from tradeoff.study.verdict import decide

from tradeoff.report.scores import Contest, Scores


@dataclass(frozen=True)
class Design:
    """In standard deviations of an encoder about its mixture's mean."""

    mixtures: int = 4
    seeds: int = 3
    draws: int = 3
    affinity: float = 0.0
    """How much a label draw suits one mixture, whatever the seed."""
    first_spread: float = 1.0
    """The first mixture's encoders may vary more than the others'."""

    def contest(self, rng, lead=0.0):
        """A seed and a draw move all mixtures alike. Validation and test share the encoder."""
        k, n, d = self.mixtures, self.seeds, self.draws
        encoders = rng.normal(size=(k, n, 1))
        encoders[0] = self.first_spread * encoders[0] + lead
        shared = encoders + 2 * rng.normal(size=(1, n, 1)) + 3 * rng.normal(size=(1, 1, d))
        shared = shared + self.affinity * rng.normal(size=(k, 1, d))
        test, validation = 0.7 + 0.005 * (shared + 0.5 * rng.normal(size=(2, k, n, d)))
        flags = np.zeros(n, bool)
        names = [str(index) for index in range(k)]
        scores = [Scores(*pair, flags, flags) for pair in zip(test, validation, strict=True)]
        return Contest(names, scores, {name: int(name) for name in names}, [], np.arange(n))


def rates(design, repeats):
    """Of all intervals covering, of a winner among equals, and of finding a lead of five."""
    rng = np.random.default_rng(0)
    covered = false_winners = found = 0
    for _ in range(repeats):
        equal = design.contest(rng)
        covered += np.ptp(equal.comparison.means) <= equal.comparison.margin
        false_winners += decide(equal).call.endswith("is best")
        found += decide(design.contest(rng, lead=5)).call == "`0` is best"
    return covered / repeats, false_winners / repeats, found / repeats


if __name__ == "__main__":
    for design in (
        *(Design(draws=1), Design(), Design(mixtures=2), Design(mixtures=12), Design(seeds=2)),
        *(Design(affinity=1), Design(draws=1, affinity=1), Design(first_spread=3)),
    ):
        print(design, *(f"{rate:.1%}" for rate in rates(design, 10_000)))
