"""The `self_trained` probe: `tuned`, which then learns from its own answers to unlabeled images.

Those are the task's unlabeled split, and the training images whose labels the budget hides.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tradeoff.evaluation.calibration import Calibration
from tradeoff.evaluation.fit import Model
from tradeoff.evaluation.frozen import Frozen
from tradeoff.evaluation.labels import LabelSplit, fold_masks
from tradeoff.evaluation.logistic import class_weights
from tradeoff.evaluation.scaling import Blend
from tradeoff.evaluation.tuned import INTERCEPT, SAFE_PENALTY, Tuned
from tradeoff.evaluation.ways import LARGEST_POOL
from tradeoff.models.build import seeded
from tradeoff.seeding import permutation

ROUNDS, SHARPNESS, CONFIDENCE_POWER, PENALTY = 10, 2.5, 4, 0.2
POOL_WEIGHT, FEWEST_POOL_LABELS, POOL_IMAGE_WEIGHT = 4, 400, 0.15
"""The pool counts as so many times the labels, or as so many labels if that is more. But its mean
image counts as at most this share of a label, or the errors in a long tail would outweigh them."""
DIRECTIONS, DIRECTIONS_A_CLASS = 256, 12
"""The principal directions that are kept of each encoder."""
SAMPLE = 3000
"""The pool images from which those are found, and with which self-training is tried out."""
LONG_TAIL = 3
"""The ratio of the commonest predicted class to the rarest, from which a pool has a long tail."""
CHECK_FOLDS, MANY_LABELS_A_CLASS = 5, 40


class Projection(NamedTuple):
    """One readout on its principal directions."""

    axes: Tensor
    """[features, directions]."""
    train: Tensor
    """The training images that join the pool where they are not labelled."""
    unlabeled: Tensor


class SelfTrained(Tuned):
    """Self-training, which falls back on `tuned` where held-out labels say that it does harm."""

    def __init__(self, frozen: Frozen) -> None:
        super().__init__(frozen)
        self._projections: dict[tuple[tuple[str, ...], bytes], Projection] = {}
        self._shared: dict[tuple[str, ...], tuple[Tensor, Tensor]] = {}

    def train(self, rows: np.ndarray, split: LabelSplit) -> Model:
        groups, y = split.groups[rows], self.targets(rows)
        tuned = self.choose(rows, groups)
        pooled = self._pooled_rows(split)
        hidden = ~np.isin(pooled, rows)
        if (pool_size := int(hidden.sum()) + len(self.pool_rows)) < len(rows):
            return self.model(tuned.blend, tuned.layer(rows), pool_images=0)
        axes, of_train, of_unlabeled = self._project(tuned.blend, split)
        pool = torch.cat([of_unlabeled, of_train[torch.from_numpy(hidden)]])
        pool = pool[permutation(len(pool), 0, "pool order")]
        x = self._on_axes(tuned.blend, axes, rows, "train")
        calibration = self._try_out(x, y, groups, pool[:SAMPLE], tuned.calibration)
        if calibration is None:
            return self.model(tuned.blend, tuned.layer(rows), pool_images=0)
        weight = self_train(x, y, pool)
        scale = self.scaling.scale(tuned.blend)[:, None]
        layer = scale * (axes @ weight[:-1]), INTERCEPT * weight[-1]
        layer = calibration.applied(*layer)
        predicted = _scores(pool, weight).argmax(dim=1).bincount(minlength=weight.shape[1])
        if predicted.max() > LONG_TAIL * predicted.min():
            # Rare classes then learn from many errors, so `tuned` keeps half of the say.
            plain = tuned.layer(rows)
            layer = (layer[0] + plain[0]) / 2, (layer[1] + plain[1]) / 2
        model = self.model(tuned.blend, layer, pool_images=pool_size)
        model.without_pool = (
            self.model(tuned.blend, tuned.layer(rows)) if len(self.pool_rows) else None
        )
        return model

    def _try_out(
        self, x: Tensor, y: Tensor, groups: np.ndarray, pool: Tensor, tuned: Calibration
    ) -> Calibration | None:
        """Calibrates self-training on folds of the labels. None if `tuned` is to be preferred.

        With few labels self-training is known to help, so it must be two standard errors behind to
        lose. With many it must lead.
        """
        counts = y.bincount()
        many = len(y) >= MANY_LABELS_A_CLASS * len(counts)
        folds = fold_masks(y.cpu().numpy(), groups, CHECK_FOLDS, CHECK_FOLDS)
        if tuned.masked:  # Its soft labels would lack the masked classes.
            return None
        if not folds:
            return tuned
        scores = torch.cat(
            [_scores(x[held], self_train(x[~held], y[~held], pool, ROUNDS // 2)) for held in folds]
        )
        truth = torch.cat([y[held] for held in folds])
        found = Calibration.fit(scores, truth, torch.ones_like(counts))
        error = (tuned.accuracy * (1 - tuned.accuracy) / len(truth) + 1 / len(truth) ** 2) ** 0.5
        return found if found.accuracy > tuned.accuracy - 2 * error * (not many) else None

    def _pooled_rows(self, split: LabelSplit) -> np.ndarray:
        """The training rows that join the pool where they are not labelled."""
        room = max(0, LARGEST_POOL - len(self.pool_rows))
        return split.sample(room, "hidden labels")

    def _project(self, blend: Blend, split: LabelSplit) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the blend's principal axes, and on them the pooled and the unlabeled images."""
        axes, of_train, of_unlabeled = [], [], []
        for readout, share in zip(*blend, strict=True):
            found = self._projection(readout, split)
            axes.append(found.axes)
            of_train.append(share**0.5 * found.train)
            of_unlabeled.append(share**0.5 * found.unlabeled)
        return torch.block_diag(*axes), torch.cat(of_train, dim=1), torch.cat(of_unlabeled, dim=1)

    def _projection(self, readout: tuple[str, ...], split: LabelSplit) -> Projection:
        """Projects the pool onto a readout's principal directions.

        All draws and budgets of a split share it. It sees none of the split's scored images.

        The folds of a split share its axes too, if the unlabeled split alone is enough for them.
        """
        key = readout, split.validation_rows.tobytes()
        if key not in self._projections:
            blend, rows = Blend.of(readout), self._pooled_rows(split)
            shared = self._shared.get(readout)
            is_enough = len(self.pool_rows) >= max(len(rows), SAMPLE // 3)
            if shared is None:
                axes = self._principal_axes(blend, rows[: 0 if is_enough else None])
                shared = axes, self._on_axes(blend, axes, self.pool_rows, "unlabeled")
            if is_enough:
                self._shared[readout] = shared
            of_train = self._on_axes(blend, shared[0], rows, "train")
            self._projections[key] = Projection(shared[0], of_train, shared[1])
        return self._projections[key]

    def _principal_axes(self, blend: Blend, train_rows: np.ndarray) -> Tensor:
        """Finds them from a sample of these training rows and of the unlabeled split."""
        picked = permutation(len(train_rows) + len(self.pool_rows), 0, "directions")[:SAMPLE]
        in_train = picked < len(train_rows)
        of_pool = self.pool_rows[np.sort(picked[~in_train]) - len(train_rows)]
        blocks = [
            *self.scaling.blocks(blend, train_rows[np.sort(picked[in_train])]),
            *self.scaling.blocks(blend, of_pool, self.frozen.features.get("unlabeled")),
        ]
        sample, wanted = torch.cat(blocks).cpu(), DIRECTIONS_A_CLASS * self.truth.num_outputs
        with seeded(0, "directions"):
            count = min(max(DIRECTIONS, wanted), *sample.shape)
            return torch.svd_lowrank(sample, count)[2].to(self.device)

    def _on_axes(self, blend: Blend, axes: Tensor, rows: np.ndarray, split: str) -> Tensor:
        blocks = self.scaling.blocks(blend, rows, self.frozen.features.get(split))
        return torch.cat([block @ axes for block in blocks])


def self_train(x: Tensor, y: Tensor, pool: Tensor, rounds: int = ROUNDS) -> Tensor:
    """Returns ridge weights [features + 1, classes], fitted to the labels and to soft labels.

    Each round scores the pool, and takes softmax(SHARPNESS * scores / their deviation) for its
    labels. An image's weight is its confidence to a power, over the total of its predicted class.
    So every class gets the same weight however common it is, and none is forced to any share.
    """
    num_classes = int(y.max()) + 1
    x, pool = (F.pad(each, (0, 1), value=INTERCEPT) for each in (x, pool))
    weighted = class_weights(y)[:, None] * x
    gram, moments = weighted.T @ x, weighted.T @ (F.one_hot(y) - 1 / num_classes)
    identity = torch.eye(len(gram), device=x.device)
    weight = _solve(gram + SAFE_PENALTY * identity, moments)
    pool_weight = min(max(POOL_WEIGHT * len(y), FEWEST_POOL_LABELS), POOL_IMAGE_WEIGHT * len(pool))
    for _ in range(rounds):
        scores = pool @ weight
        soft = (SHARPNESS * scores / (scores.std() + 1e-12)).softmax(dim=1)
        confidence, predicted = soft.max(dim=1)
        shares = confidence**CONFIDENCE_POWER
        shares /= shares.new_zeros(num_classes).index_add_(0, predicted, shares)[predicted]
        weighted = (pool_weight / shares.sum() * shares)[:, None] * pool
        system = gram + weighted.T @ pool + PENALTY * identity
        weight = _solve(system, moments + weighted.T @ (soft - 1 / num_classes))
    return weight


def _scores(x: Tensor, weight: Tensor) -> Tensor:
    return x @ weight[:-1] + INTERCEPT * weight[-1]


def _solve(system: Tensor, moments: Tensor) -> Tensor:
    return torch.cholesky_solve(moments, torch.linalg.cholesky(system))
