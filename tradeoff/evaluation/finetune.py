"""Fine-tuning as one more objective for the training loop."""

import torch.nn.functional as F
from torch import Tensor, nn

from tradeoff.models.method import Method, Output


class FineTune(Method):
    """Cross-entropy on one view, plus `contrastive_weight` times the method's own loss.

    `labels` holds the label of each position in the labelled subset.
    """

    labels: Tensor

    def __init__(
        self, pretrained: Method, labels: Tensor, num_classes: int, contrastive_weight: float
    ) -> None:
        super().__init__(pretrained.backbone, pretrained.num_features)
        self.classifier = nn.Linear(self.num_features, num_classes)
        self.regulariser = pretrained if contrastive_weight else None
        self.num_views = pretrained.num_views if contrastive_weight else 1
        self.contrastive_weight = contrastive_weight
        self.register_buffer("labels", labels)

    def forward(self, views: list[Tensor], positions: Tensor) -> Output:
        if self.regulariser is None:
            features = self.backbone(views[0])
            return Output(self._cross_entropy(features, positions), features, features)
        own = self.regulariser.loss(views)
        loss = self._cross_entropy(own.features, positions) + self.contrastive_weight * own.loss
        return Output(loss, own.features, own.features, own.keys)

    def _cross_entropy(self, features: Tensor, positions: Tensor) -> Tensor:
        labels = self.labels.index_select(0, positions)
        return F.cross_entropy(self.classifier(features).float(), labels)

    def after_step(self, keys: Tensor | None, progress: Tensor) -> None:
        if self.regulariser is not None:
            self.regulariser.after_step(keys, progress)

    def network(self) -> nn.Module:
        """From a normalised image to its logits."""
        return nn.Sequential(self.backbone, self.classifier)
