"""ResNets for small images, with torchvision's blocks and its names for the weights."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from tradeoff.models.backbones import Backbone, Footprint

if TYPE_CHECKING:
    from torch import nn


class Shape(NamedTuple):
    block: str
    depths: tuple[int, ...]
    widths: tuple[int, ...]
    stem_stride: int
    forward_flops: tuple[float, ...]
    """For one 32 x 32 image, up to the end of each stage."""


SHAPES = {
    "resnet_tiny": Shape(
        "BasicBlock", (1, 1, 1, 1), (16, 32, 64, 128), 2, (2.58e6, 4.42e6, 6.25e6, 8.09e6)
    ),
    "resnet18": Shape(
        "BasicBlock", (2, 2, 2, 2), (64, 128, 256, 512), 1, (3.06e8, 5.74e8, 8.42e8, 1.11e9)
    ),
    "resnet50": Shape(
        "Bottleneck", (3, 4, 6, 3), (64, 128, 256, 512), 1, (4.40e8, 1.11e9, 2.07e9, 2.60e9)
    ),
}
FOOTPRINTS = {
    "resnet_tiny": Footprint(0.31e6, 6.9e4),
    "resnet18": Footprint(11.2e6, 1.79e6),
    "resnet50": Footprint(23.5e6, 9.8e6),
}
"""At 32 x 32."""


@dataclass(frozen=True)
class ResNet(Backbone):
    """A 3 x 3 stem with no max-pool, four stages, and the pooled features as output."""

    names = tuple(SHAPES)

    def build(self) -> nn.Module:
        from torch import nn
        from torchvision.models import resnet

        shape = SHAPES[self.name]
        block, channels = getattr(resnet, shape.block), shape.widths[0]
        layers: OrderedDict[str, nn.Module] = OrderedDict(
            conv1=resnet.conv3x3(3, channels, shape.stem_stride),
            bn1=nn.BatchNorm2d(channels),
            relu=nn.ReLU(inplace=True),
        )
        for stage in range(self.num_blocks):
            depth, width = shape.depths[stage], shape.widths[stage]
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

        network = nn.Sequential(layers)
        for module in network.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
        return network

    def forward_flops(self, image_size: int) -> float:
        return SHAPES[self.name].forward_flops[self.num_blocks - 1] * (image_size / 32) ** 2

    def footprint(self, image_size: int) -> Footprint:
        weights, activations = FOOTPRINTS[self.name]
        return Footprint(weights, activations * (image_size / 32) ** 2)

    @property
    def num_blocks(self) -> int:
        return self.keep_blocks or 4

    def blocks(self) -> list[list[str]]:
        return [["conv1", "bn1"], *([f"layer{stage}"] for stage in range(1, self.num_blocks + 1))]

    def stages(self, network: nn.Module) -> dict[str, str | int]:
        return {f"stage{stage}": f"layer{stage}" for stage in range(1, self.num_blocks + 1)}

    def card_fields(self) -> dict[str, Any]:
        block, depths, widths, stride, _ = SHAPES[self.name]
        stem = {"kernel_size": 3, "stride": stride, "channels": widths[0], "max_pool": False}
        return {"stem": stem, "block": block, "depths": depths, "widths": widths}

    def loader(self) -> Callable[..., nn.Module]:
        return torchvision_resnet


def torchvision_resnet(card: dict[str, Any]) -> nn.Module:
    from torch import nn
    from torchvision.models import resnet

    block, stem = getattr(resnet, card["block"]), card["stem"]
    model = resnet.ResNet(block, card["depths"])
    model.inplanes = stem["channels"]
    model.conv1 = nn.Conv2d(3, model.inplanes, 3, stem["stride"], padding=1, bias=False)
    model.bn1 = nn.BatchNorm2d(model.inplanes)
    model.maxpool = model.fc = nn.Identity()
    for stage, (width, depth) in enumerate(zip(card["widths"], card["depths"], strict=True), 1):
        kept = stage <= card.get("backbone_options", {}).get("keep_blocks", stage)
        layer = model._make_layer(block, width, depth, min(stage, 2)) if kept else nn.Identity()
        setattr(model, f"layer{stage}", layer)
    return model
