"""A search as planning sees it: its short runs, then its full runs, and then what it finds."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from tradeoff.data.order import share
from tradeoff.engine.graph import Step
from tradeoff.engine.sweep import Ended
from tradeoff.evaluation.kinds import TRUTH_OF
from tradeoff.study.encoders import EncoderPlan
from tradeoff.study.pretrain import plan as encoders
from tradeoff.study.probe.plan import search_probe
from tradeoff.study.search.full_runs import first_round, ranking, second_round
from tradeoff.study.search.response import MIN_RUNS, Response, peak
from tradeoff.study.search.weights import first_weights, random_weights
from tradeoff.study.sections.mixtures import Mixtures
from tradeoff.study.sections.sweep import Sections
from tradeoff.study.sources import DrawnSource
from tradeoff.study.tasks import TaskPlan

CANDIDATES = 4000
GOALS = {"target": [0], "universality": [1], "balanced": [0, 1]}
"""Which of a run's two scores each goal averages."""


@dataclass(frozen=True)
class Run:
    percents: np.ndarray
    encoder: EncoderPlan
    probes: tuple[Step, ...]
    """The target's first."""
    metrics: tuple[str, ...]
    """Of each probe."""

    def scores(self, ended: Ended) -> tuple[float, float]:
        """The validation score on the target, over its budgets, and on the others. NaN if unknown.

        This and `collapsed` are all that a search reads of its results.
        """
        markers = [ended.markers.get(step.key) for step in self.probes]
        target, *others = (
            fmean(marker.metrics[f"val_{metric}_by_budget"].values()) if marker else np.nan
            for marker, metric in zip(markers, self.metrics, strict=True)
        )
        return target, fmean(others) if others else np.nan

    def collapsed(self, ended: Ended) -> bool:
        marker = ended.markers.get(self.encoder.step.key)
        return bool(marker and marker.info["columns"]["collapsed"])


def probes_of(runs: Sequence[Run]) -> list[Step]:
    return [step for run in runs for step in run.probes]


def on_goal(runs: Sequence[Run], goal: str, ended: Ended) -> np.ndarray:
    return np.array([run.scores(ended) for run in runs])[:, GOALS[goal]].mean(axis=1)


class SearchPlan:
    """A search's runs, as far as their results so far allow.

    It uses the sweep's first setup. Raises InputError for what the data cannot meet.
    """

    def __init__(
        self,
        sweep: Sections,
        sources: Sequence[DrawnSource],
        tasks: Sequence[TaskPlan],
        init: Step | None,
        ended: Ended,
    ) -> None:
        """`sources` are the search's, as its own seed draws them."""
        assert sweep.search is not None
        self.sweep, self.settings, self.setup = sweep, sweep.search, sweep.pretrain[0]
        self.sources = [drawn.source.dataset for drawn in sources]
        self._drawn, self._init, self._tasks = sources, init, [tasks[0], *map(copy, tasks[1:])]
        for task in self._tasks[1:]:
            task.budgets = [sweep.probe.others_budget]
        self._check()
        settings, sizes = self.settings, [drawn.size for drawn in sources]
        self.updates = max(1, share(settings.length, self.setup.given.steps or 0))
        first = first_weights(self.sources, sizes, tasks[0].name, settings.trials, settings.seed)
        self.short = [self._run("short", number, row) for number, row in enumerate(first)]
        self.fit = (
            self.response(settings.goal, ended) if ended.covers(probes_of(self.short)) else None
        )
        """To the search's goal, once every short run has ended."""
        rounds = self._rounds(self.fit, ended) if self.fit and settings.full_runs else []
        self.full = [run for each in rounds for run in each]
        self._settled = sum(map(len, rounds[:-1]))
        due = probes_of(self.full if self.fit else self.short)
        self.awaits = [] if ended.covers(due) else due
        self.found = self._found(self.fit, ended) if self.fit and not self.awaits else {}
        """The percents of the mixtures to confirm, by name."""

    def response(self, goal: str, ended: Ended) -> Response | None:
        """The fit to the short runs that have a score. None if they are too few.

        A collapse may be the mixture's fault, but its score would swamp all the others. So a
        collapsed run counts as the worst of the rest.
        """
        scores = on_goal(self.short, goal, ended)
        known = np.isfinite(scores)
        collapsed = np.array([run.collapsed(ended) for run in self.short])
        if (known & ~collapsed).any():
            scores[collapsed] = scores[known & ~collapsed].min()
        percents = np.array([run.percents for run in self.short])
        return Response(percents[known], scores[known]) if known.sum() >= MIN_RUNS else None

    def gone_past(self) -> list[Step]:
        """The steps that it no longer waits for, even where they failed."""
        passed = self.full if self.found else self.full[: self._settled]
        runs = [*(self.short if self.fit else ()), *passed]
        return [step for run in runs for step in (run.encoder.step, *run.probes)]

    def stand_ins(self) -> Mixtures:
        """Returns mixtures that cost what the found ones will, so that `plan` can price them."""
        names = self.settings.names
        return dict(
            zip(
                names,
                map(self.settings.mixture, self._placeholder_weights(len(names))),
                strict=True,
            )
        )

    def forecast(self) -> list[Step]:
        """Returns probes that cost what those of the full runs will, until these are chosen."""
        weights = self._placeholder_weights(self.settings.full_runs)
        return probes_of(self._full_runs(weights)[len(self.full) :])

    def _placeholder_weights(self, count: int) -> np.ndarray:
        """Returns weights that no real mixture has, so that their steps are never taken as done."""
        weights = np.ones((count, len(self.sources)))
        weights[:, 0] += np.arange(1, count + 1) / 997
        return weights

    def _rounds(self, fit: Response, ended: Ended) -> list[list[Run]]:
        """Plans the first round of full runs and, once that has ended, the second."""
        count = self.settings.full_runs
        first = self._full_runs(tried := first_round(fit, count))
        if not ended.covers(probes_of(first)):
            return [first]
        more = second_round(tried, self.scores_of(first, ended), self._images, count)
        return [first, self._full_runs(np.concatenate([tried, more]))[len(first) :]]

    def _full_runs(self, percents: np.ndarray) -> list[Run]:
        return [self._run("full", number, row) for number, row in enumerate(percents)]

    def scores_of(self, runs: Sequence[Run], ended: Ended) -> np.ndarray:
        """Each run's goal. NaN if it failed or collapsed."""
        scores = on_goal(runs, self.settings.goal, ended)
        return np.where([run.collapsed(ended) for run in runs], np.nan, scores)

    @property
    def _images(self) -> float:
        """The number of independent images that would measure a score as well as the goal is."""
        groups = [(self._tasks[:1], self._tasks[1:])[n] for n in GOALS[self.settings.goal]]
        variances = (
            sum(1 / task.effective_validation_size for task in each) / len(each) ** 2
            for each in groups
        )
        return len(groups) ** 2 / sum(variances)

    def _found(self, fit: Response, ended: Ended) -> dict[str, np.ndarray]:
        settings, first = self.settings, peak(fit.slopes)[None]
        if self.full:
            tried = np.array([run.percents for run in self.full])
            first = tried[ranking(tried, self.scores_of(self.full, ended), self._images)]
        candidates = random_weights(self.sources, CANDIDATES, settings.seed, "candidates")
        return dict(zip(settings.names, fit.best(settings.confirm, first, candidates), strict=True))

    def warnings(self) -> Iterator[str]:
        method, trials = self.setup.method, self.settings.trials
        if len(self.sweep.pretrain) > 1:
            yield (
                "The search's own runs use only the first way to pre-train in the grid. What "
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
        queue, fewest = method.options.get("queue_size"), min(r.encoder.images for r in self.short)
        if isinstance(queue, int) and queue >= fewest:
            yield (
                f"A short run has as few as {fewest:,} images, and the queue of `{method.label}` "
                f"holds {queue:,} keys. Lower `queue_size`, or raise `search.length`."
            )

    def _run(self, length: str, number: int, percents: np.ndarray) -> Run:
        """Plans one run of the search, with its probes.

        A short run's sources shrink with it. The full runs share a seed, to differ less.
        """
        setup, probe, seed = self.setup, self.sweep.probe, self.settings.seed
        weights = dict(zip(self.sources, (percents / 100).tolist(), strict=True))
        sources = [
            replace(drawn, source=replace(drawn.source, weight=weight))
            for drawn, weight in zip(self._drawn, weights.values(), strict=True)
            if weight
        ]
        setup = replace(
            setup, axes={**setup.axes, **{f"weight_{n}": w for n, w in weights.items()}}
        )
        if length == "short":
            seed, given = seed + number, replace(setup.given, steps=self.updates)
            setup, part = replace(setup, given=given), self.settings.length
            sources = [
                s.thinned(max(share(part, s.distinct), given.batch_size), seed) for s in sources
            ]
        plan = encoders.pretrained(
            f"{length}-{number + 1}", tuple(sources), setup, seed, self._init
        )
        unused = length == "full" and self.settings.goal == "target"
        tasks = self._tasks[:1] if unused else self._tasks
        scored = tuple(search_probe(plan, task, probe, length) for task in tasks)
        # For classes the first metric is plain accuracy, which is the steadier.
        metrics = (TRUTH_OF[t.metric].metrics[0] if length == "short" else t.metric for t in tasks)
        return Run(percents, plan, scored, tuple(metrics))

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
