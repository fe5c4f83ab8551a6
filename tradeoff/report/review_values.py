"""A closer look at a model of tags, and at a model of a number."""

from typing import cast

import numpy as np

from tradeoff.evaluation.tags import Tags
from tradeoff.report import style
from tradeoff.report.content import Figure, Table
from tradeoff.report.intervals import estimate
from tradeoff.report.review import Review, in_units

MOST_CURVES, COLUMNS = 24, 4


class TagReview(Review):
    def _of_tag(self, tag: int) -> tuple[Tags, np.ndarray]:
        """That tag alone, on the images for which it is known, and the answers for them."""
        rows = cast(Tags, self.truth).known(tag)
        labels = self.truth.labels[rows][:, [tag]]
        return Tags.of(labels, self.truth.groups[rows]), self.predicted[rows][:, [tag]]

    def tables(self) -> list[Table]:
        rows = []
        for tag in self.truth.scored:
            truth, predicted = self._of_tag(tag)
            has, said = truth.labels == 1, predicted >= 0.5
            shares = [*estimate(truth, predicted, truth.default_metric), has.mean()]
            shares += [has[said].mean() if said.any() else np.nan, said[has].mean()]
            cells = ("" if np.isnan(share) else f"{100 * share:.1f}" for share in shares)
            rows.append([self.classes[tag], f"{has.sum():,}", *cells])
        header = ["tag", "images", "average precision", "95% from", "95% to", "chance"]
        note = (
            "For precision and recall, an image is given a tag when the tag's probability is at "
            "least 0.5."
        )
        title = "Average precision for each tag, %"
        return [Table("per-tag", title, [*header, "precision", "recall"], rows, note)]

    def figures(self) -> list[Figure]:
        tags = self.truth.scored[:MOST_CURVES]
        if not len(tags):
            return []
        figure, panels = style.new_figure(len(tags), columns=COLUMNS, panel_inches=(2.3, 2.3))
        for tag, axes in zip(tags, panels, strict=False):
            truth, predicted = self._of_tag(tag)
            _, level, counts = np.unique(-predicted[:, 0], return_inverse=True, return_counts=True)
            hits = np.append(0, np.bincount(level, truth.labels[:, 0]).cumsum())
            precision = hits[1:] / counts.cumsum()
            axes.stairs(precision, hits / hits[-1], baseline=None, color=style.PALETTE[0])
            axes.axhline(precision[-1], color=style.GREY, linewidth=1)
            axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.03))
            axes.set_title(style.label(self.classes[tag][:24]))
        caption = (
            "Precision against recall for each tag, at every threshold on its probability. The "
            "grey line is the precision of random guessing."
        )
        more = f" Only the first {MOST_CURVES} are shown." * (len(self.truth.scored) > MOST_CURVES)
        return [Figure("precision-recall", caption + more, figure)]


class NumberReview(Review):
    def tables(self) -> list[Table]:
        rows, truth = [], self.truth
        if len(truth.scored):
            errors = (self.predicted - truth.labels)[truth.counted]
            stated = estimate(truth, self.predicted, truth.default_metric)
            sizes = np.abs(errors).mean(), errors.mean(), np.abs(errors).max()
            cells = [*(f"{100 * share:.1f}" for share in stated), *map(in_units, sizes)]
            rows.append([self.classes[0], f"{len(truth):,}", *cells])
        header = ["number", "images", "R², %", "95% from", "95% to", "mean absolute error"]
        note = (
            "Errors are in the labels' units. A mean error above 0 means that the predictions "
            "are too high on average."
        )
        return [Table("errors", "Errors", [*header, "mean error", "largest error"], rows, note)]

    def figures(self) -> list[Figure]:
        true, predicted = (x[self.truth.counted, 0] for x in (self.truth.labels, self.predicted))
        figure, [axes] = style.new_figure(panel_inches=(3.8, 3.6))
        axes.axline((true.mean(), true.mean()), slope=1, color=style.GREY, linewidth=1)
        axes.scatter(true, predicted, 12, style.PALETTE[0], alpha=0.4, linewidths=0)
        name = style.label(self.classes[0][:30])
        axes.set(xlabel=f"true {name}", ylabel=f"predicted {name}")
        caption = (
            "The predicted value against the true one, with a point for each image. Points on "
            "the line are predicted exactly."
        )
        return [Figure("predicted-against-true", caption, figure)]
