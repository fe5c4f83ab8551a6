"""A contrastive sweep's results, looked up by encoder, so that no two protocols are ever mixed."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import matplotlib.figure
import numpy as np
import pandas as pd

from tradeoff.config.reading import Combination
from tradeoff.engine.survey import Survey
from tradeoff.evaluation.budget import Budget, Finetune
from tradeoff.report.content import Figure, Table
from tradeoff.store.markers import Marker
from tradeoff.study.graph import Study
from tradeoff.study.ladders import Ladders
from tradeoff.study.panels import Entry, Panel, find_panels
from tradeoff.study.probe.plan import ALL_LABELS, finetune_columns
from tradeoff.study.scores import Contest, Scores

PANELS_A_FIGURE = 8


class Evidence:
    def __init__(self, survey: Survey, results: pd.DataFrame) -> None:
        self.survey, self.study = survey, cast(Study, survey.graph)
        self.sweep, self.probe = self.study.sweep, self.study.sweep.probe
        self.panels = find_panels(self.study)
        self.ladders = Ladders(
            {e.name: e.encoders[0] for e in self.panels[0].mixtures}, self.probe.target
        )
        self.budgets, self._pool = self.study.tasks[0].budgets, self.study.tasks[0].pool
        self._tuning_axes = finetune_columns(self.sweep.finetune[0]) if self.sweep.finetune else {}
        self._rows = {self._address(row): row for row in results.to_dict("records")}
        self._target_probes = {
            columns["encoder"]: survey.marker(step)
            for step, columns in survey.graph.results
            if step.kind == "probe" and columns["task"] == self.probe.target
        }

    def num_labels(self, budget: Budget) -> int:
        return budget.num_labels(self._pool)

    def describe(self, budget: Budget) -> str:
        return f"{budget} ({self.num_labels(budget):,} labels)"

    @property
    def held_out(self) -> list[str]:
        """The other tasks that are in no mixture."""
        used = {source.dataset for sources in self.sweep.mixtures.values() for source in sources}
        return [task for task in self.probe.others if task not in used]

    def target(self, entry: Entry, budget: Budget, evaluation: str | None = None) -> Scores:
        protocol = self.probe.target, evaluation or self.probe.headline, (), budget
        return self._scores(entry, protocol, budget.num_draws(self._pool, self.probe.label_draws))

    def tuned(self, entry: Entry, budget: Budget, tune: Combination[Finetune]) -> Scores:
        protocol = self.probe.target, "finetune", tuple(tune.axes.values()), budget
        return self._scores(entry, protocol, budget.num_draws(self._pool, tune.value.label_draws))

    def other(self, entry: Entry, task: str) -> Scores:
        return self._scores(entry, (task, self.probe.headline, (), ALL_LABELS), 1)

    def universality(self, entry: Entry, tasks: Iterable[str] | None = None) -> Scores:
        return Scores.average([self.other(entry, task) for task in tasks or self.probe.others])

    def contest(self, panel: Panel, budget: Budget) -> Contest:
        return Contest.of({entry: self.target(entry, budget) for entry in panel.mixtures})

    def target_probe(self, encoder: str | None) -> Marker | None:
        return self._target_probes.get(encoder)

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

    def where(self, panel: Panel) -> str:
        """For a sentence, when it has to name the panel."""
        return f" with {panel.title}" if len(self.panels) > 1 else ""

    def figures(
        self, name: str, caption: str, draw: Callable[[list[Panel]], matplotlib.figure.Figure]
    ) -> Iterator[Figure]:
        """One figure, or for a large grid `name`, `name-2` and so on."""
        for page, start in enumerate(range(0, len(self.panels), PANELS_A_FIGURE)):
            drawn = draw(self.panels[start : start + PANELS_A_FIGURE])
            yield Figure(f"{name}-{page + 1}" if page else name, caption, drawn)

    def _address(self, row: dict[Any, Any]) -> tuple[Any, ...]:
        each = row.get("labels_per_class", np.nan)
        budget = Budget(row["label_fraction"]) if pd.isna(each) else Budget(per_class=int(each))
        axes = self._tuning_axes if row["evaluation"] == "finetune" else {}
        tune = tuple(row[axis] for axis in axes)
        return row["encoder"], row["task"], row["evaluation"], tune, budget, row["label_draw"]

    def _scores(self, entry: Entry, protocol: tuple[Any, ...], num_draws: int) -> Scores:
        rows = [
            [self._rows.get((plan.step.key, *protocol, draw), {}) for draw in range(num_draws)]
            for plan in entry.encoders
        ]

        def column(name: str) -> np.ndarray:
            return np.array([[row.get(name) for row in draws] for draws in rows], float)

        flags = (column("collapsed") == 1).any(axis=1), (column("converged") == 0).any(axis=1)
        return Scores(column("accuracy"), column("val_accuracy"), *flags)
