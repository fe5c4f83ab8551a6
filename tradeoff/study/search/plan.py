"""A search as planning sees it: its short runs and, once they have ended, what it finds."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from tradeoff.data.order import share
from tradeoff.engine.graph import Step
from tradeoff.engine.sweep import Ended
from tradeoff.study.pretrain import plan as encoders
from tradeoff.study.pretrain.mixtures import Mixtures
from tradeoff.study.pretrain.plan import EncoderPlan
from tradeoff.study.pretrain.sources import DrawnSource
from tradeoff.study.probe.plan import short_probe
from tradeoff.study.search.response import MIN_RUNS, Response
from tradeoff.study.search.weights import first_weights, random_weights
from tradeoff.study.sections import Sections
from tradeoff.study.tasks import TaskPlan

CANDIDATES = 4000
GOALS = {"target": [0], "universality": [1], "balanced": [0, 1]}
"""Which of a short run's two scores each goal averages."""


@dataclass(frozen=True)
class ShortRun:
    percents: np.ndarray
    encoder: EncoderPlan
    probes: tuple[Step, ...]
    """The target's first."""

    def scores(self, ended: Ended) -> tuple[float, float]:
        """Validation accuracy on the target, over its budgets, and on the others. NaN if unknown.

        This and `collapsed` are all that a search reads of its results.
        """
        markers = [ended.markers.get(step.key or "") for step in self.probes]
        target, *others = (
            fmean(marker.metrics["val_accuracy_by_budget"].values()) if marker else np.nan
            for marker in markers
        )
        return target, fmean(others) if others else np.nan

    def collapsed(self, ended: Ended) -> bool:
        marker = ended.markers.get(self.encoder.step.key or "")
        return bool(marker and marker.info["columns"]["collapsed"])


class SearchPlan:
    """It uses the sweep's first setup. Raises InputError for what the data cannot meet."""

    def __init__(
        self,
        sweep: Sections,
        sources: Sequence[DrawnSource],
        tasks: Sequence[TaskPlan],
        init: Step | None,
    ) -> None:
        """`sources` are the search's, as its own seed draws them."""
        assert sweep.search is not None
        self.sweep, self.settings, self.setup = sweep, sweep.search, sweep.pretrain[0]
        self.sources = [drawn.source.dataset for drawn in sources]
        self._drawn, self._init, self._tasks = sources, init, [tasks[0], *map(copy, tasks[1:])]
        for task in self._tasks[1:]:
            task.budgets = [sweep.probe.others_budget]
        self._check()
        self.updates = max(1, share(self.settings.length, self.setup.given.steps or 0))
        sizes, count = [drawn.size for drawn in sources], self.settings.trials
        tried = first_weights(self.sources, sizes, sweep.probe.target, count, self.settings.seed)
        self.runs = [self._short_run(number, percents) for number, percents in enumerate(tried)]

    @property
    def probes(self) -> list[Step]:
        return [step for run in self.runs for step in run.probes]

    def response(self, goal: str, ended: Ended) -> Response | None:
        """The fit to the runs that have a score. None if they are too few.

        A collapse may be the mixture's fault, but its score would swamp all the others. So a
        collapsed run counts as the worst of the rest.
        """
        scores = np.array([run.scores(ended) for run in self.runs])[:, GOALS[goal]].mean(axis=1)
        known = np.isfinite(scores)
        collapsed = np.array([run.collapsed(ended) for run in self.runs])
        if (known & ~collapsed).any():
            scores[collapsed] = scores[known & ~collapsed].min()
        percents = np.array([run.percents for run in self.runs])
        return Response(percents[known], scores[known]) if known.sum() >= MIN_RUNS else None

    def found(self, ended: Ended) -> dict[str, np.ndarray]:
        """The percents of the mixtures to confirm, by name. None until every short run ends."""
        settings = self.settings
        fit = self.response(settings.goal, ended) if ended.covers(self.probes) else None
        if fit is None:
            return {}
        candidates = random_weights(self.sources, CANDIDATES, settings.seed, "candidates")
        return dict(zip(settings.names, fit.best(settings.confirm, candidates), strict=True))

    def stand_ins(self) -> Mixtures:
        """Mixtures that cost what the found ones will. Their odd weights are no other's."""
        rest = [1.0] * (len(self.sources) - 1)
        names = enumerate(self.settings.names, 1)
        return {name: self.settings.mixture([1 + n / 997, *rest]) for n, name in names}

    def warnings(self) -> Iterator[str]:
        method, trials = self.setup.method, self.settings.trials
        if len(self.sweep.pretrain) > 1:
            yield (
                "The search's short runs use only the first way to pre-train in the grid. What "
                "they find is confirmed under every way."
            )
        if trials < (enough := 2 * (len(self.sources) + 1)):
            yield (
                f"{trials} short runs can hardly tell {len(self.sources)} sources apart. Raise "
                f"`search.trials` to {enough} or more."
            )
        if (slow := method.spec.settings.slow_start) and self.updates < slow[0]:
            yield (
                f"Short runs of {self.updates:,} updates are too short for `{method.label}`, which "
                f"needs {slow[0]:,}. Raise `search.length`, or use `recipe: fast`."
            )
        queue, fewest = method.options.get("queue_size"), min(r.encoder.images for r in self.runs)
        if isinstance(queue, int) and queue >= fewest:
            yield (
                f"A short run has as few as {fewest:,} images, and the queue of `{method.label}` "
                f"holds {queue:,} keys. Lower `queue_size`, or raise `search.length`."
            )

    def _short_run(self, number: int, percents: np.ndarray) -> ShortRun:
        """Each source shrinks with the run, so that its images repeat as in a full run."""
        sweep, given, seed = self.sweep, self.setup.given, self.settings.seed + number
        sources = tuple(
            replace(drawn, source=replace(drawn.source, weight=percent / 100)).thinned(
                max(share(self.settings.length, drawn.distinct), given.batch_size), seed
            )
            for drawn, percent in zip(self._drawn, percents.tolist(), strict=True)
            if percent
        )
        weights = {f"weight_{n}": int(p) / 100 for n, p in zip(self.sources, percents, strict=True)}
        axes = {**self.setup.axes, **weights}
        setup = replace(self.setup, given=replace(given, steps=self.updates), axes=axes)
        plan = encoders.pretrained(f"short-{number + 1}", sources, setup, seed, self._init)
        scored = tuple(short_probe(plan, task, sweep.probe) for task in self._tasks)
        return ShortRun(percents, plan, scored)

    def _check(self) -> None:
        error, settings = self.sweep.document.error, self.settings
        if not self.setup.given.steps:
            problem = "a search needs `steps`, so that every mixture gets the same compute"
            raise error(self.setup.where, f"{problem}. Give it in place of `epochs`")
        if used := [s for s in self.sweep.seeds if 0 <= s - settings.seed < settings.trials]:
            problem = f"{used[0]} is the seed of a short run, and confirming needs fresh ones"
            raise error(("seeds",), f"{problem}. Change it, or `search.seed`")
        batch_size = max(setup.given.batch_size for setup in self.sweep.pretrain)
        for index, drawn in enumerate(self._drawn):
            if drawn.size < batch_size:
                raise error(
                    ("search", "sources", index),
                    f"`{drawn.source.dataset}` may be chosen alone, but its {drawn.size:,} images "
                    f"do not fill a batch of {batch_size:,}. Lower `pretrain.batch_size`",
                )
        for task in self._tasks:
            if not task.num_validation:
                problem = f"holds out no image of `{task.name}` for the search to read. Raise it"
                raise error(("probe", "validation"), problem)
