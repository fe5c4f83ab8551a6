"""The `tuned` probe: it chooses its readout and its penalty inside the labelled subset."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.evaluation import ridge
from tradeoff.evaluation.fit import Model
from tradeoff.evaluation.frozen import Frozen, Linear, LinearModel, Probe, Readout
from tradeoff.evaluation.labels import LabelSplit, fold_masks, ranks_in_stratum
from tradeoff.evaluation.logistic import Scaler, fit_probe
from tradeoff.evaluation.ridge import Calibration
from tradeoff.seeding import permutation

PENALTIES, SAFE_PENALTY = (0.003, 0.03, 0.1, 0.3, 1.0, 3.0), 0.3
"""For features that are scaled to a mean squared length of 1."""
TO_CHOOSE = 3
"""The labels that a class must have on average, for anything to be chosen."""
COMPARED_ON = 1000
"""The most labels on which all the readouts are compared."""
SCALED_BY, SCALE_FLOOR, INTERCEPT = 4096, 0.05, 0.3
LOGISTIC_UP_TO = 1024
"""Least squares falls behind on a narrow readout that has twice as many labels as features."""


class Tuned(Probe):
    """A class-balanced linear classifier, calibrated on images that were held out of its fit."""

    def __init__(self, frozen: Frozen) -> None:
        super().__init__(frozen)
        features, device, rows = self.features, self.device, frozen.scaled_by
        sample = np.sort(rows[permutation(len(rows), 0, "scaling")[:SCALED_BY]])
        self._means, self._scales = {}, {}
        for part in features.parts:
            std, mean = torch.std_mean(
                features.read([part], sample).to(device), dim=0, correction=0
            )
            floored = std + SCALE_FLOOR * std.mean()  # A feature that is rarely active stays small.
            self._means[part] = mean
            self._scales[part] = torch.where(floored > 1e-6 * mean.abs(), 1 / floored, 0)

    def train(self, rows: np.ndarray, split: LabelSplit) -> Model:
        linear = self._fit(rows, self.truth.targets(rows), split.groups[rows])
        offset, readout = self.truth.prior_offset(None), "+".join(linear.readout)
        return LinearModel(self.frozen, linear, offset, calibrated=True, readout=readout)

    def _fit(self, rows: np.ndarray, y: np.ndarray, groups: np.ndarray) -> Linear:
        few = np.argsort(ranks_in_stratum(y, 0, "readouts"), kind="stable")
        few = np.sort(few[: max(COMPARED_ON, 2 * self.truth.num_outputs)])
        readout, penalty, calibration = self._choose(rows[few], y[few], groups[few])
        folds = fold_masks(y, groups, 5, 1)
        if folds and (len(y) > COMPARED_ON or self._suits_logistic(readout, y)):
            finalists = [readout]
            if len(y) > COMPARED_ON:  # More labels favour a wider readout, or the other loss.
                finalists.append(max(self.features.readouts, key=self._width))
                finalists += [["output"]] * self._suits_logistic(["output"], y)
            distinct = dict.fromkeys(map(tuple, finalists))
            tried = [self._with_folds(each, rows, y, groups, penalty) for each in distinct]
            readout, calibration, fit = max(tried, key=lambda found: found[1].accuracy)
            weight, bias = fit()
        else:
            [(weight, bias)] = self._least_squares(readout, rows, y, [penalty])
        scale, shift = calibration.scale, calibration.shift
        return Linear(readout, self._mean(readout), scale * weight, scale * bias + shift)

    def _choose(
        self, rows: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> tuple[Readout, float, Calibration]:
        """By the log-loss of images without their groups, which is steadier than their accuracy."""
        y = torch.from_numpy(labels).to(self.device)
        counts = torch.bincount(y)
        # A class's only group cannot be got right without itself.
        pairs = np.unique(np.stack([labels, groups]), axis=1)[0]
        judged = np.flatnonzero(np.bincount(pairs)[labels] > 1)
        chooses = len(judged) >= TO_CHOOSE * len(counts)
        if not len(judged):
            blind = Calibration(len(counts) ** 0.5, torch.zeros_like(counts), torch.zeros(0), 0)
            return self.features.readouts[0], SAFE_PENALTY, blind
        penalties, best = PENALTIES if chooses else (SAFE_PENALTY,), []
        for readout in self.features.readouts[: None if chooses else 1]:
            x = torch.cat(list(self._scaled(readout, rows)))
            scores = ridge.leave_groups_out(x @ x.T, y, groups, penalties)
            fits = [Calibration.fit(each[judged], y[judged], counts) for each in scores]
            index = int(np.argmin([float(fit.losses.mean()) for fit in fits]))
            best.append((readout, penalties[index], fits[index]))
        return min(best, key=lambda found: float(found[2].losses.mean()))

    def _with_folds(
        self,
        readout: Readout,
        rows: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        near: float,
    ) -> tuple[Readout, Calibration, Callable[[], tuple[Tensor, Tensor]]]:
        """Chooses the penalty on held-out folds. The function gives the fit to all the labels."""
        y = torch.from_numpy(labels).to(self.device)
        if self._suits_logistic(readout, labels):
            x = self.features.read(readout, rows).to(self.device)
            scaler = Scaler.fit(x)
            fit, logits = fit_probe(scaler(x), labels, groups, scaler.variances, balanced=True)
            weight, bias = scaler.unscaled(fit)
            bias, held = bias + (self._mean(readout) - scaler.mean) @ weight, ~logits[:, 0].isnan()
            return (
                readout,
                Calibration.fit(logits[held], y[held], y.bincount()),
                lambda: (weight, bias),
            )
        [fold], penalties = fold_masks(labels, groups, 5, 1), [near / 4, near, 4 * near]
        calibrations = []
        for weight, bias in self._least_squares(readout, rows[~fold], labels[~fold], penalties):
            partial = Linear(readout, self._mean(readout), weight, bias)
            scores = partial(self.features, rows[fold])
            calibrations.append(Calibration.fit(scores, y[fold], y.bincount()))
        index = int(np.argmin([float(each.losses.mean()) for each in calibrations]))
        chosen = penalties[index : index + 1]
        return (
            readout,
            calibrations[index],
            lambda: next(self._least_squares(readout, rows, labels, chosen)),
        )

    def _least_squares(
        self, readout: Readout, rows: np.ndarray, labels: np.ndarray, penalties: Sequence[float]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        y = torch.from_numpy(labels).to(self.device)
        for weight in ridge.solve(self._scaled(readout, rows), y, penalties):
            yield self._scale(readout)[:, None] * weight[:-1], INTERCEPT * weight[-1]

    def _scaled(self, readout: Readout, rows: np.ndarray) -> Iterator[Tensor]:
        mean, scale = self._mean(readout), self._scale(readout)
        for block in self.features.blocks(readout, rows):
            yield F.pad((block.to(self.device) - mean) * scale, (0, 1), value=INTERCEPT)

    def _mean(self, readout: Readout) -> Tensor:
        return torch.cat([self._means[part] for part in readout])

    def _scale(self, readout: Readout) -> Tensor:
        return torch.cat([self._scales[part] for part in readout]) / self._width(readout) ** 0.5

    def _width(self, readout: Readout) -> int:
        return sum(self.features.parts[part] for part in readout)

    def _suits_logistic(self, readout: Readout, labels: np.ndarray) -> bool:
        enough = max(2 * self._width(readout), TO_CHOOSE * (labels.max() + 1))
        return self._width(readout) <= LOGISTIC_UP_TO and len(labels) > enough
