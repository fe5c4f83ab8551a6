"""The order of growing diversity among mixtures, which need not be the order of the file."""

import math
from collections.abc import Mapping
from functools import cached_property

from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.sources import DrawnSource


def extends(wider: EncoderPlan, narrower: EncoderPlan) -> bool:
    """Whether it keeps every source, and adds a data set or classes.

    The sources that it keeps must keep their size, unless the whole mixture keeps its own.
    Otherwise diversity would be confounded with the amount of relevant data.
    """
    wide, narrow = ({p.source.dataset: p for p in plan.sources} for plan in (wider, narrower))
    if not narrow.keys() <= wide.keys():
        return False
    gains = [_classes(wide[name]) - _classes(drawn) for name, drawn in narrow.items()]
    kept = all(_amount(wide[name]) == _amount(drawn) for name, drawn in narrow.items())
    grows = min(gains) >= 0 and (max(gains) > 0 or len(wide) > len(narrow))
    return grows and (kept or math.isclose(wider.images, narrower.images, rel_tol=0.001))


def _classes(drawn: DrawnSource) -> int:
    return drawn.source.classes or sum(count > 0 for count in drawn.dataset.class_counts)


def _amount(drawn: DrawnSource) -> tuple[object, ...]:
    return drawn.source.fraction, drawn.source.images, drawn.source.nearest, drawn.source.by


def _breadth(plan: EncoderPlan) -> tuple[int, int]:
    return len(plan.sources), sum(map(_classes, plan.sources))


class Ladders:
    def __init__(self, mixtures: Mapping[str, EncoderPlan], target: str) -> None:
        """`mixtures` has one plan of each, in the file's order."""
        self.mixtures, self.target = mixtures, target
        self.below = {
            name: [other for other in mixtures if extends(plan, mixtures[other])]
            for name, plan in mixtures.items()
        }

    @cached_property
    def specific(self) -> str:
        return max(self.mixtures, key=lambda name: (self._share(name), not self.below[name]))

    @property
    def specific_rule(self) -> str:
        if self._share(self.specific):
            return f"it draws the largest share of its samples from `{self.target}`"
        return f"no mixture holds `{self.target}`, and it is the first listed that extends no other"

    @cached_property
    def diverse(self) -> str | None:
        """The widest that extends the specific one, else the widest that is wider than it."""
        least = _breadth(self.mixtures[self.specific])
        wider = [name for name, plan in self.mixtures.items() if _breadth(plan) > least]
        above = [name for name in wider if self.specific in self.below[name]]
        return max(above or wider, key=lambda name: _breadth(self.mixtures[name]), default=None)

    @cached_property
    def chains(self) -> list[list[str]]:
        """Ladders, specific end first, that cover every mixture that is on one.

        Adding the relevant data itself is no step towards diversity, so every rung must hold it.
        """
        sources = {n: {p.source.dataset for p in plan.sources} for n, plan in self.mixtures.items()}
        relevant = {self.target} if self._share(self.specific) else sources[self.specific]
        rungs = [name for name in self.mixtures if sources[name] & relevant]
        rungs.sort(key=lambda name: _breadth(self.mixtures[name]))
        chains: list[list[str]] = []
        uncovered = {name for name in rungs if set(self.below[name]) & set(rungs)}
        uncovered |= {lower for name in uncovered for lower in self.below[name] if lower in rungs}
        while uncovered:
            chains.append(self._best_chain(rungs, uncovered))
            uncovered -= set(chains[-1])
        order = list(self.mixtures)
        return sorted(chains, key=lambda chain: [order.index(name) for name in chain])

    def _best_chain(self, rungs: list[str], wanted: set[str]) -> list[str]:
        def merit(chain: list[str]) -> tuple[int, int]:
            return len(wanted.intersection(chain)), len(chain)

        ending_at: dict[str, list[str]] = {}
        for name in rungs:
            leading = [ending_at[lower] for lower in self.below[name] if lower in ending_at]
            ending_at[name] = [*max(leading, key=merit, default=[]), name]
        return max(ending_at.values(), key=merit)

    def _share(self, name: str) -> float:
        plan = self.mixtures[name]
        quotas = zip(plan.sources, plan.quotas, strict=True)
        return sum(n for drawn, n in quotas if drawn.source.dataset == self.target) / plan.images
