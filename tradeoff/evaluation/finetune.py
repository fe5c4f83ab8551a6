"""Fine-tuning as one more objective for the training loop, and the model that it leaves."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tradeoff.data.mixture import Mixture, Reader
from tradeoff.evaluation.extraction import extract
from tradeoff.evaluation.fit import Model, SplitName
from tradeoff.evaluation.task import Truth
from tradeoff.models.classifier import Classifier
from tradeoff.models.method import Method, Output

MIRRORED_HITS = 0.85
Loss = Callable[[Tensor, Tensor], Tensor]
"""From a batch's outputs and targets to the loss of each image."""


class FineTune(Method):
    """The task's loss on one view, plus `contrastive_weight` times the method's own loss.

    `targets` holds the target of each position in the labelled subset.
    """

    labels: Tensor

    def __init__(
        self,
        pretrained: Method,
        targets: Tensor,
        num_outputs: int,
        task_loss: Loss,
        contrastive_weight: float,
    ) -> None:
        super().__init__(pretrained.backbone, pretrained.num_features)
        self.classifier = nn.Linear(self.num_features, num_outputs)
        self.regulariser = pretrained if contrastive_weight else None
        self.num_views = pretrained.num_views if contrastive_weight else 1
        self.task_loss, self.contrastive_weight = task_loss, contrastive_weight
        self.register_buffer("labels", targets)

    def forward(self, views: list[Tensor], positions: Tensor) -> Output:
        if self.regulariser is None:
            features = self.backbone(views[0])
            return Output(self._supervised(features, positions), features, features)
        own = self.regulariser.loss(views)
        loss = self._supervised(own.features, positions) + self.contrastive_weight * own.loss
        return Output(loss, own.features, own.features, own.keys)

    def _supervised(self, features: Tensor, positions: Tensor) -> Tensor:
        targets = self.labels.index_select(0, positions)
        return self.task_loss(self.classifier(features).float(), targets).mean()

    def after_step(self, keys: Tensor | None, progress: Tensor) -> None:
        if self.regulariser is not None:
            self.regulariser.after_step(keys, progress)


class NetworkModel(Model):
    """A whole network, which answers by reading the images."""

    def __init__(
        self,
        network: Classifier,
        images: Mapping[str, Reader],
        device: torch.device,
        truth: Truth,
        offset: np.ndarray,
        **columns: Any,
    ) -> None:
        super().__init__(truth, offset, calibrated=False, **columns)
        self._network, self._images, self._device = network, images, device

    def outputs(self, split: SplitName, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.zeros((0, self.truth.num_outputs), np.float32)
        [card] = self._network.cards
        chunks = Mixture([(self._images[split], rows)], card.image_size).chunks()
        return extract(self._network, chunks, card.mean, card.std, self._device).cpu().numpy()

    def network(self) -> Classifier:
        return self._network.cpu()


def balanced_rows(rows: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Repeats the rows of each stratum that has fewer than the mean, until it has that many."""
    own = [rows[strata[rows] == stratum] for stratum in np.unique(strata[rows])]
    return np.concatenate([np.resize(each, max(len(each), len(rows) // len(own))) for each in own])


def mirror_keeps_the_label(images: Tensor, strata: np.ndarray, groups: np.ndarray) -> bool:
    """Tests whether uint8 images [n, S, S, 3] may be mirrored, as animals may and digits may not.

    Each image looks up its nearest neighbour in another group, as it is and mirrored. If mirroring
    keeps the label, both find the same label about equally often.
    """
    x = images.float() - images.float().mean(dim=(1, 2, 3), keepdim=True)
    plain, mirrored = (nn.functional.normalize(each.flatten(1)) for each in (x, x.flip(2)))
    same_group = torch.from_numpy(groups[:, None] == groups)
    hits = [
        np.sum(
            strata[(each @ plain.T).masked_fill_(same_group, -2).argmax(dim=1).numpy()] == strata
        )
        for each in (plain, mirrored)
    ]
    return bool(hits[1] >= MIRRORED_HITS * hits[0])
