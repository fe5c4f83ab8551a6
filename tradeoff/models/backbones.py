"""ResNets for small images, with torchvision's blocks and its names for the weights."""

from collections import OrderedDict

import torch
from torch import nn
from torchvision.models import resnet

from tradeoff.models.settings import ResNetShape


def build_resnet(shape: ResNetShape) -> nn.Module:
    """A 3 x 3 stem with no max-pool, four stages, and the pooled features as output."""
    block, channels = getattr(resnet, shape.block), shape.widths[0]
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=resnet.conv3x3(3, channels, shape.stem_stride),
        bn1=nn.BatchNorm2d(channels),
        relu=nn.ReLU(inplace=True),
    )
    for stage, (depth, width) in enumerate(zip(shape.depths, shape.widths, strict=True)):
        stride, outputs = 2 if stage else 1, width * block.expansion
        shortcut = None
        if stride != 1 or channels != outputs:
            shortcut = nn.Sequential(
                resnet.conv1x1(channels, outputs, stride), nn.BatchNorm2d(outputs)
            )
        first = block(channels, width, stride, shortcut)
        rest = [block(outputs, width) for _ in range(depth - 1)]
        layers[f"layer{stage + 1}"], channels = nn.Sequential(first, *rest), outputs
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())

    backbone = nn.Sequential(layers)
    for module in backbone.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    return backbone


@torch.no_grad()
def count_features(backbone: nn.Module, image_size: int) -> int:
    features = backbone.eval()(torch.zeros(2, 3, image_size, image_size))
    backbone.train()
    if features.ndim != 2:
        raise ValueError(f"a backbone must return [images, features], not {list(features.shape)}")
    return int(features.shape[1])
