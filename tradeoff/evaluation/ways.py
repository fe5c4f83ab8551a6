"""The ways to fit a model on frozen features, as planning sees them.

A new way is a subclass of `probes.Probe` in a file of its own, and an entry here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from data_prep.label_kinds import CLASSES

Evaluation = Literal["tuned", "self_trained", "linear", "linear_paper", "knn"]
SCALED_BY = 4096
"""The training images whose features set the scale of each feature."""
LARGEST_POOL = 20_000
"""Of more unlabeled images, a seeded sample stands for the rest."""


@dataclass(frozen=True)
class Way:
    candidate: str
    """`module:Class` of the Probe that fits it. Planning must not import it, and so torch."""
    flops: Callable[[int], float]
    """For so many labels, the FLOPs of a convolution that takes as long, as measured on a CPU."""
    reads_readouts: bool = False
    """Whether it reads more of an encoder than its output. Such a way has a step of its own."""
    reads_pool: bool = False
    """Whether it learns from the task's unlabeled images too."""
    exports: bool = True
    """Whether its model is a linear layer, which an export can hold."""
    for_values: str | None = None
    """The Probe that fits tags or a number. None if it works only with classes."""
    version: int = 1
    """Raise it when its answers change. An export fits again, and must give the scored model."""

    def probe(self, kind: str) -> str | None:
        """`module:Class` of the Probe for that kind of label, if there is one."""
        return self.candidate if kind == CLASSES else self.for_values


def _on_output(labels: int) -> float:
    return 2e7 * labels


def _tuned(labels: int) -> float:
    return 6e9 + 7e4 * min(labels, 1000) ** 2 + 4e7 * labels * (labels > 1000)


def _self_trained(labels: int) -> float:
    return _tuned(labels) + 5e10


WAYS: dict[str, Way] = {
    "self_trained": Way(
        "tradeoff.evaluation.self_trained:SelfTrained",
        _self_trained,
        reads_readouts=True,
        reads_pool=True,
        version=2,
    ),
    "tuned": Way(
        "tradeoff.evaluation.tuned:Tuned",
        _tuned,
        reads_readouts=True,
        for_values="tradeoff.evaluation.regression:Regression",
    ),
    "linear": Way(
        "tradeoff.evaluation.probes:Logistic",
        _on_output,
        for_values="tradeoff.evaluation.regression:OutputRegression",
    ),
    "linear_paper": Way("tradeoff.evaluation.probes:PaperProbe", _on_output),
    "knn": Way(
        "tradeoff.evaluation.probes:Neighbours",
        _on_output,
        exports=False,
        for_values="tradeoff.evaluation.regression:MeanOfNeighbours",
    ),
}
"""In the order in which a decision prefers them, where validation cannot tell them apart."""
