"""The findings of a contrastive sweep."""

import pandas as pd

from tradeoff.analysis import style
from tradeoff.analysis.content import Figure, Findings, Section, Summary
from tradeoff.sweep.contrastive.expand import Study
from tradeoff.sweep.contrastive.settings import UNTRAINED, ContrastiveSweep
from tradeoff.sweep.survey import Survey


def findings(survey: Survey, results: pd.DataFrame) -> Findings:
    sweep = survey.sweep
    assert isinstance(sweep, ContrastiveSweep)
    probe, arms = sweep.probe, Study(sweep, survey.pins).arms
    rows = results[(results.task == probe.target) & (results.evaluation == probe.headline)]
    if rows.empty:
        return Findings([], Summary([], [], None))
    figure, panels = style.new_figure(len(sweep.pretrain))
    for axes, point in zip(panels, sweep.pretrain, strict=True):
        keys = [arm.step.key for arm in arms if arm.pretrain is point]
        shown = (rows.mixture == UNTRAINED) & (rows.backbone == point.backbone.name)
        means = rows[rows.encoder.isin(keys) | shown].pivot_table(
            "accuracy", "mixture", "num_labels"
        )
        means = 100 * means.reindex([UNTRAINED, *sweep.mixtures])
        for index, labels in enumerate(means):
            axes.plot(means[labels].to_numpy(), label=f"{labels} labels", **style.series(index))
        style.name_ticks(axes, list(means.index), 3.5 / len(means))
        axes.set(title=style.label(point.method.label), ylabel="test accuracy, %")
        axes.legend()
    ladder = Figure("ladder", "Mean target accuracy over the finished runs.", figure)
    return Findings([Section("Target accuracy", figures=[ladder])], Summary([], [], "ladder.png"))
