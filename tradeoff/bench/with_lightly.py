"""Methods from lightly's parts, at our sizes. Importing this needs lightly."""

import copy
from collections.abc import Callable

from lightly.loss import NegativeCosineSimilarity, NTXentLoss
from lightly.models.modules import MoCoProjectionHead, SimCLRProjectionHead, SimSiamPredictionHead
from lightly.models.modules.heads import ProjectionHead
from lightly.models.utils import deactivate_requires_grad, update_momentum
from lightly.transforms.simclr_transform import SimCLRViewTransform
from lightly.transforms.simsiam_transform import SimSiamViewTransform
from PIL import Image
from torch import Tensor, nn

from tradeoff.data.augment import MEAN, STD
from tradeoff.models.heads import head_width
from tradeoff.models.methods.moco import MoCo


def lightly_view(size: int) -> Callable[[Image.Image], Tensor]:
    """With no blur, its defaults are our recipe, which serves both methods."""
    normalize = {"mean": list(MEAN), "std": list(STD)}
    return SimSiamViewTransform(input_size=size, gaussian_blur=0.0, normalize=normalize)


def simclr_view(size: int) -> Callable[[Image.Image], Tensor]:
    """As in lightly's CIFAR-10 benchmark, but with our normalisation."""
    normalize = {"mean": list(MEAN), "std": list(STD)}
    return SimCLRViewTransform(size, cj_strength=0.5, gaussian_blur=0.0, normalize=normalize)


class LightlySimCLR(nn.Module):
    def __init__(self, backbone: nn.Module, num_features: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            backbone, SimCLRProjectionHead(num_features, num_features, 128)
        )
        self.criterion = NTXentLoss()

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.criterion(self.encoder(first), self.encoder(second))


class LightlyMoCo(nn.Module):
    """Symmetric. Like lightly's example, it has no batch-norm groups."""

    def __init__(self, backbone: nn.Module, num_features: int) -> None:
        super().__init__()
        same = MoCo()
        head = MoCoProjectionHead(num_features, head_width(num_features), same.embedding_width)
        self.query = nn.Sequential(backbone, head)
        self.key = copy.deepcopy(self.query)
        deactivate_requires_grad(self.key)
        bank = same.queue_size, same.embedding_width
        self.criterion, self.ema = NTXentLoss(same.temperature, bank), same.ema

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        update_momentum(self.query, self.key, m=self.ema)
        one_way = self.criterion(self.query(first), self.key(second).detach())
        return (one_way + self.criterion(self.query(second), self.key(first).detach())) / 2


class LightlySimSiam(nn.Module):
    def __init__(self, backbone: nn.Module, num_features: int) -> None:
        super().__init__()
        width = head_width(num_features)
        hidden = num_features, width, nn.BatchNorm1d(width), nn.ReLU()
        projector = ProjectionHead(
            [hidden, (width, width, nn.BatchNorm1d(width, affine=False), None)]
        )
        self.encoder = nn.Sequential(backbone, projector)
        self.predictor = SimSiamPredictionHead(width, width // 4, width)
        self.criterion = NegativeCosineSimilarity()

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        z1, z2 = self.encoder(first), self.encoder(second)
        p1, p2 = self.predictor(z1), self.predictor(z2)
        return (self.criterion(z1.detach(), p2) + self.criterion(z2.detach(), p1)) / 2


MODELS = {"moco_v2": LightlyMoCo, "simsiam": LightlySimSiam}
