"""A contrastive sweep's results, looked up by encoder, so that no two protocols are ever mixed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import Any, cast

import matplotlib.figure
import numpy as np

from tradeoff.config.reading import Combination
from tradeoff.engine.survey import Survey
from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.kinds import in_words
from tradeoff.evaluation.task import Truth
from tradeoff.report.content import Figure, Table
from tradeoff.report.intervals import Comparison
from tradeoff.report.results import Fit, read_fits
from tradeoff.report.scores import COLLAPSED, UNCONVERGED, Scores
from tradeoff.study.evidence.ladders import Ladders
from tradeoff.study.evidence.panels import Entry, Panel, find_panels
from tradeoff.study.plan import Study
from tradeoff.study.scoring import load_predictions
from tradeoff.study.sections.finetune import Finetune, finetune_columns

PANELS_A_FIGURE = 8
MARKS = {COLLAPSED: "includes a collapsed encoder", UNCONVERGED: "includes an unconverged fit"}


class Evidence:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.study = survey, cast(Study, survey.graph)
        self.sweep, self.probe = self.study.sweep, self.study.sweep.probe
        self.panels = find_panels(self.study)
        self.ladders = Ladders(
            {e.name: e.encoders[0] for e in self.panels[0].mixtures}, self.probe.target
        )
        self.budgets = self.study.tasks[0].budgets
        self.scored_on = "test" if self.study.tasks[0].spec.test else "validation"
        self._tasks = {plan.name: plan for plan in self.study.tasks}
        self._tuning_axes = finetune_columns(self.sweep.finetune[0]) if self.sweep.finetune else {}
        self.fits = {self._address(fit.row): fit for fit in read_fits(survey)}
        self._predictions = lru_cache(64)(self._load)
        self._scores = cache(self._gather)

    @property
    def measure(self) -> str:
        """What the scores on the target are, such as `Balanced test accuracy`."""
        balanced = "balanced " * (self.probe.metric == "balanced_accuracy")
        return f"{balanced}{self.scored_on} ".capitalize() + self.score_name

    @property
    def score_name(self) -> str:
        """A short name for the target's score, such as `accuracy`."""
        return in_words(self.probe.metric).removeprefix("balanced ")

    @property
    def chance(self) -> float:
        task = self.study.tasks[0].task
        truth = task and (task.test if len(task.test) else task.train)
        return truth.chance(self.probe.metric) if truth else np.nan

    def num_labels(self, budget: Budget) -> int:
        return self.study.tasks[0].num_labels(budget)

    def describe(self, budget: Budget) -> str:
        return f"{budget} ({self.num_labels(budget):,} labels)"

    @property
    def held_out(self) -> list[str]:
        """The other tasks that are in no mixture."""
        used = {source.dataset for sources in self.sweep.mixtures.values() for source in sources}
        return [task for task in self.probe.others if task not in used]

    def target(
        self, entry: Entry, budget: Budget, evaluation: str | None = None, draws: int | None = None
    ) -> Scores:
        """Returns an entry's scores on the target. `draws` keeps only so many label draws."""
        protocol = self.probe.target, evaluation or self.probe.headline, (), budget
        return self._scores(entry, protocol, draws or self.probe.label_draws)

    def finetuned(
        self, entry: Entry, budget: Budget, tune: Combination[Finetune], draws: int | None = None
    ) -> Scores:
        protocol = self.probe.target, "finetune", tuple(tune.axes.values()), budget
        return self._scores(entry, protocol, draws or tune.value.label_draws)

    def is_finetuned(self, entry: Entry, tune: Combination[Finetune]) -> bool:
        """Whether the sweep plans that fine-tuning for it."""
        return (entry.encoders[0].step.key, tuple(tune.axes.values())) in self._finetuned

    @cached_property
    def _finetuned(self) -> set[tuple[str, tuple[Any, ...]]]:
        fronts = (front for step, front in self.study.results if step.kind == "finetune")
        return {(f["encoder"], tuple(f[axis] for axis in self._tuning_axes)) for f in fronts}

    @cached_property
    def typicalities(self) -> dict[Budget, dict[str, list[float]]]:
        """The target's column `typicality`, by budget and by encoder."""
        found: dict[Budget, dict[str, list[float]]] = {}
        for (encoder, task, _, _, budget, _), fit in self.fits.items():
            if task == self.probe.target and "typicality" in fit.row:
                found.setdefault(budget, {}).setdefault(encoder, []).append(fit.row["typicality"])
        return found

    def other(self, entry: Entry, task: str, evaluation: str | None = None) -> Scores:
        protocol = task, evaluation or self.probe.headline, (), self.probe.others_budget
        return self._scores(entry, protocol, self.probe.label_draws)

    def universality(
        self, entry: Entry, tasks: Iterable[str] | None = None, evaluation: str | None = None
    ) -> Scores:
        return Scores.average(
            [self.other(entry, t, evaluation) for t in tasks or self.probe.others]
        )

    def contest(self, panel: Panel, budget: Budget, evaluation: str | None = None) -> Comparison:
        return Comparison({e.name: self.target(e, budget, evaluation) for e in panel.mixtures})

    def first_fit(
        self, encoder: str | None, budget: Budget, evaluation: str, axes: tuple[object, ...] = ()
    ) -> Fit | None:
        """Finds the target's fit with the first label draw. `axes` are those of a fine-tuning."""
        return self.fits.get((encoder, self.probe.target, evaluation, axes, budget, 0))

    def answers(
        self, fit: Fit, name: str = "predictions", on: str | None = None
    ) -> tuple[Truth, np.ndarray | None]:
        """The truth about the scored images, and the fit's array of that name for them.

        They are those of `on`: by default `test`, or `validation` for a task with no test split.
        """
        arrays = self._predictions(fit.marker.key)
        task = self._tasks[fit.row["task"]].task
        assert task is not None
        parts = task.divide(
            arrays.get(name, arrays["predictions"])[fit.position], arrays["validation_rows"]
        )
        truth, values = parts[on or ("test" if len(task.test.labels) else "validation")]
        return truth, values if name in arrays else None

    def table(
        self,
        name: str,
        title: str,
        header: list[str],
        rows: Callable[[Panel], Iterable[list[str]]],
        note: str = "",
    ) -> Table:
        """Every panel's rows, under a column that names the panel if there are several."""
        start = 0 if len(self.panels) > 1 else 1
        body = [[panel.title, *row][start:] for panel in self.panels for row in rows(panel)]
        return Table(name, title, ["pre-training", *header][start:], body, note)

    @property
    def runs(self) -> str:
        """What a mean is taken over."""
        seeds, target = len(self.sweep.seeds) * bool(self.sweep.mixtures), self.study.tasks[0]
        draws = [budget.num_draws(target.counts, self.probe.label_draws) for budget in self.budgets]
        over = [f"{seeds} seed{'s' * (seeds > 1)}"] if seeds else []
        if max(draws) > 1:
            over.append(
                f"{max(draws)} label draws" + " (one, with all the labels)" * (min(draws) == 1)
            )
        return " and ".join(over) or "one run"

    def cells(self, scores: list[Scores]) -> list[str]:
        return [found.cell(len(self.sweep.seeds)) for found in scores]

    def with_key(self, table: Table) -> Table:
        """Adds a note that explains the table's cells, and those marks that occur."""
        key = f"Mean ± standard deviation over {self.runs}."
        text = "".join(cell for row in table.rows for cell in row)
        marks = [f"{mark} {meaning}." for mark, meaning in MARKS.items() if mark in text]
        return replace(table, note=" ".join([key, *marks, table.note]).strip())

    def where(self, panel: Panel) -> str:
        """Names the panel for a sentence, as ` with simclr`, if there are several."""
        return f" with {panel.title}" if len(self.panels) > 1 else ""

    def figures(
        self, name: str, caption: str, draw: Callable[[list[Panel]], matplotlib.figure.Figure]
    ) -> Iterator[Figure]:
        """One figure, or for a large grid `name`, `name-2` and so on."""
        for page, start in enumerate(range(0, len(self.panels), PANELS_A_FIGURE)):
            drawn = draw(self.panels[start : start + PANELS_A_FIGURE])
            yield Figure(f"{name}-{page + 1}" if page else name, caption, drawn)

    def _address(self, row: dict[Any, Any]) -> tuple[Any, ...]:
        each = row["labels_per_class"]
        budget = Budget(per_class=each) if each else Budget(row["label_fraction"])
        axes = self._tuning_axes if row["evaluation"] == "finetune" else {}
        tune = tuple(row[axis] for axis in axes)
        return row["encoder"], row["task"], row["evaluation"], tune, budget, row["label_draw"]

    def _load(self, key: str) -> dict[str, np.ndarray]:
        return load_predictions(self.survey.store, self.survey.markers[key])

    def _gather(self, entry: Entry, protocol: tuple[Any, ...], most_draws: int) -> Scores:
        task = self._tasks[protocol[0]]
        metric = task.metric
        draws = range(protocol[-1].num_draws(task.counts, most_draws))
        fits = [[self.fits.get((p.step.key, *protocol, n)) for n in draws] for p in entry.encoders]

        def column(name: str) -> np.ndarray:
            return np.array([[fit and fit.row.get(name) for fit in each] for each in fits], float)

        def influence(on: str | None) -> dict[str, np.ndarray]:
            answers = [self.answers(f, on=on) for each in fits if all(each) for f in each if f]
            runs = np.array([predicted for _, predicted in answers])
            return {task.name: answers[0][0].influence(runs, metric)} if runs.size else {}

        flags = (column("collapsed") == 1).any(axis=1), (column("converged") == 0).any(axis=1)
        scored, validation = (
            column(metric if task.spec.test else f"val_{metric}"),
            column(f"val_{metric}"),
        )
        seeded = entry.encoders[0].columns["seed"] is not None
        chooses = influence("validation") if task.is_target else {}
        errors = column("val_" * (not task.spec.test) + "mean_absolute_error")
        error = float(np.nanmean(errors)) if np.isfinite(errors).any() else None
        return Scores(scored, validation, *flags, influence(None), seeded, chooses, error)
