"""A closer look at one classifier: its classes, its confusions, its errors and its confidence."""

import matplotlib.figure
import numpy as np

from tradeoff.report import style
from tradeoff.report.content import Figure, Table
from tradeoff.report.intervals import estimate
from tradeoff.report.review import Review

BINS, WORST, COLUMNS, MOST_NAMED = 10, 24, 6, 25
PATH_LETTERS = 26
"""How much of the end of a file's path fits under its image."""


class ClassReview(Review):
    @property
    def right(self) -> np.ndarray:
        return self.predicted == self.truth.labels

    def tables(self) -> list[Table]:
        rows, truth = [], self.truth
        for label in np.unique(truth.labels[truth.counted]):
            own = truth.counted & (truth.labels == label)
            shares = estimate(truth[own], self.predicted[own], "accuracy")
            wrong = self.predicted[own & ~self.right]
            usual = self.classes[int(np.bincount(wrong).argmax())] if len(wrong) else ""
            cells = (f"{100 * share:.1f}" for share in shares)
            rows.append([self.classes[label], f"{own.sum():,}", *cells, usual])
        header = ["class", "images", "accuracy", "95% from", "95% to", "most often taken for"]
        note = (
            "The 95% intervals are Wilson's. They are widened where images come in groups, such "
            "as those of one patient, because such images are not independent."
        )
        return [Table("per-class", "Accuracy for each class, %", header, rows, note)]

    def figures(self) -> list[Figure]:
        caption = (
            "The confusion matrix. Each row is a true class, and each column is the model's "
            "answer. The colour is the share of the row's images that got that answer."
        )
        figures = [Figure("confusion", caption, self._confusion())]
        if (self.truth.counted & ~self.right).any():
            which = "Some" if self.confidences is None else "The most confident"
            caption = (
                f"{which} wrong answers. Over each image is its label, and then, after the arrow, "
                "the model's answer. Check whether the label itself is wrong."
            )
            figures.append(Figure("mistakes", caption, self._mistakes()))
        if self.confidences is not None:
            caption = (
                "How often the model is right at each level of confidence. A point below the "
                "line means that it is overconfident there. The expected calibration error, "
                "which is the mean gap between confidence and accuracy, is "
                f"{self.calibration_error():.3f}."
            )
            figures.append(Figure("reliability", caption, self._reliability()))
        return figures

    def calibration_error(self) -> float:
        counts, confidence, accuracy = self._bins()
        return float(counts @ np.abs(confidence - accuracy) / counts.sum())

    def _bins(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The images, the mean confidence and the accuracy in each tenth that has any."""
        assert self.confidences is not None
        confidences = self.confidences[self.truth.counted].astype(float)
        bins = np.minimum((BINS * confidences).astype(int), BINS - 1)
        counts = np.bincount(bins)
        sums = (np.bincount(bins, each) for each in (confidences, self.right[self.truth.counted]))
        confidence, accuracy = (each[counts > 0] / counts[counts > 0] for each in sums)
        return counts[counts > 0], confidence, accuracy

    def _confusion(self) -> matplotlib.figure.Figure:
        size, counted = len(self.classes), self.truth.counted
        pairs = self.truth.labels[counted] * size + self.predicted[counted]
        counts = np.bincount(pairs, minlength=size**2).reshape(size, size)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        side = 2.2 + 0.3 * min(max(size, 5), MOST_NAMED)
        figure, [axes] = style.new_figure(panel_inches=(side, side))
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
        if size <= MOST_NAMED:
            names = [style.label(name[:20]) for name in self.classes]
            axes.set_xticks(range(size), names, rotation=45, ha="right", rotation_mode="anchor")
            axes.set_yticks(range(size), names)
            for row, column in np.argwhere(counts):
                text = axes.text(column, row, counts[row, column], ha="center", va="center")
                text.set(color="white" if shares[row, column] > 0.5 else "black", fontsize=7)
                text.set_in_layout(False)
        axes.set(xlabel="answer", ylabel="label")
        axes.grid(False)
        return figure

    def _mistakes(self) -> matplotlib.figure.Figure:
        wrong = np.flatnonzero(self.truth.counted & ~self.right)
        if self.confidences is not None:
            wrong = wrong[np.argsort(-self.confidences[wrong], kind="stable")]
        wrong = wrong[:WORST]
        size = -(-len(wrong) // COLUMNS)
        figure, [axes] = style.new_figure(panel_inches=(1.3 * COLUMNS, 1.7 * size))
        for number, (row, image) in enumerate(zip(wrong, self.images(wrong), strict=True)):
            left, top = 1.3 * (number % COLUMNS), 1.7 * (number // COLUMNS) + 0.4
            axes.imshow(image, extent=(left, left + 1.1, top + 1.1, top), interpolation="nearest")
            pair = (
                style.label(self.classes[n][:18])
                for n in (self.truth.labels[row], self.predicted[row])
            )
            axes.text(
                left,
                top - 0.03,
                "{}\n\N{RIGHTWARDS ARROW} {}".format(*pair),
                fontsize=7,
                va="bottom",
            )
            if self.paths is not None:
                name = style.label(self.paths[int(row)][-PATH_LETTERS:])
                axes.text(left, top + 1.12, name, fontsize=5, va="top", color=style.GREY)
        axes.set(xlim=(0, 1.3 * COLUMNS), ylim=(1.7 * size, 0))
        axes.set_axis_off()
        return figure

    def _reliability(self) -> matplotlib.figure.Figure:
        counts, confidence, accuracy = self._bins()
        figure, [axes] = style.new_figure(panel_inches=(3.6, 3.4))
        axes.plot((0, 1), (0, 1), color=style.GREY, linewidth=1)
        axes.scatter(confidence, accuracy, 10 + 200 * counts / counts.max(), style.PALETTE[0])
        axes.set(xlabel="confidence (larger points: more images)", ylabel="share that is right")
        return figure
