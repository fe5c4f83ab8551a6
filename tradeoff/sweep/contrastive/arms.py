"""The encoders that a sweep compares, and the steps that make them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from tradeoff.data.order import quotas
from tradeoff.sweep.contrastive.outside import Outside
from tradeoff.sweep.contrastive.pretrain import Pretrain
from tradeoff.sweep.contrastive.sizes import Part
from tradeoff.sweep.graph import Input, Step, Unordered

OUTSIDE_FLOPS = 4e9


@dataclass(frozen=True)
class Arm:
    """One encoder under one mixture's name."""

    step: Step
    columns: Mapping[str, Any]
    """`mixture`, `method`, `backbone`, `seed`, and every other grid axis."""
    forward_flops: float
    pretrain: Pretrain | None = None
    """None for the untrained baseline and for outside encoders."""
    parts: tuple[Part, ...] = ()
    updates: int = 0

    @property
    def images(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def quotas(self) -> list[int]:
        """Each source's samples in one epoch."""
        weights = [part.source.weight or 0 for part in self.parts]
        return quotas([part.size for part in self.parts], weights if any(weights) else None)

    @property
    def samples(self) -> int:
        return self.updates * self.pretrain.given.batch_size if self.pretrain else 0

    @property
    def passes(self) -> dict[str, float]:
        """How often training sees each distinct image, by source."""
        return {
            part.source.dataset: self.samples * quota / self.images / part.distinct
            for part, quota in zip(self.parts, self.quotas, strict=True)
        }

    @property
    def classes(self) -> int | None:
        """The classes that its sources were limited to."""
        return sum(part.source.classes or 0 for part in self.parts) or None


def pretrained_arm(mixture: str, parts: tuple[Part, ...], point: Pretrain, seed: int) -> Arm:
    recipe = point.recipe(seed)
    updates = recipe.num_steps(sum(part.size for part in parts))
    total_weight = sum(part.source.weight or 0 for part in parts) if len(parts) > 1 else 0
    columns = _columns(mixture, point.method.label, point.backbone.name, seed) | dict(point.axes)
    step = Step(
        kind="pretrain",
        version=1,
        runner="tradeoff.steps.pretrain:run",
        settings={
            "sources": Unordered(_source(part, total_weight) for part in parts),
            "method": point.method.keyed(),
            "backbone": point.backbone.keyed(),
            "recipe": asdict(recipe),
        },
        labels=columns,
        work=updates * recipe.batch_size * point.method.defaults.passes * point.forward_flops,
        gpus=1,
        alike=[point.method.keyed(), point.backbone.name, recipe.batch_size, recipe.image_size],
    )
    return Arm(step, columns, point.forward_flops, point, parts, updates)


def untrained_arm(name: str, point: Pretrain, seed: int) -> Arm:
    """The weights that pre-training starts from. All methods and mixtures share it."""
    size = point.given.image_size
    columns = _columns(name, "none", point.backbone.name, seed)
    columns |= {"image_size": size} if "image_size" in point.axes else {}
    settings = {"backbone": point.backbone.keyed(), "image_size": size, "seed": seed}
    step = Step("untrained", 1, "tradeoff.steps.encoders:untrained", settings, columns)
    return Arm(step, columns, point.forward_flops)


def outside_arm(name: str, outside: Outside, weights: Input | None) -> Arm:
    columns = _columns(name, "outside", outside.source, None)
    settings = {"weights": weights or Input(outside.source, None), "image_size": outside.image_size}
    step = Step("outside", 1, "tradeoff.steps.encoders:outside", settings, columns)
    return Arm(step, columns, OUTSIDE_FLOPS * ((outside.image_size or 224) / 224) ** 2)


def _columns(mixture: str, method: str, backbone: str, seed: int | None) -> dict[str, Any]:
    return {"mixture": mixture, "method": method, "backbone": backbone, "seed": seed}


def _source(part: Part, total_weight: float) -> dict[str, Any]:
    """A seed enters only where something is drawn, and weights only as shares."""
    source = part.source
    keyed: dict[str, Any] = {}
    if source.needs_subset:
        keyed["subset"] = _subset(part)
        if source.if_short == "repeat" and source.images:
            keyed |= {"repeat_to": source.images, "seed": part.seed}
    else:
        keyed["data"] = part.facts.input("train")
        if source.fraction < 1:
            keyed |= {"fraction": source.fraction, "seed": part.seed}
    if total_weight:
        keyed["weight"] = float(f"{(source.weight or 0) / total_weight:.12g}")
    return keyed


def _subset(part: Part) -> Step:
    drawn = {"classes": part.source.classes, "images": part.source.images, "seed": part.seed}
    return Step(
        kind="subset",
        version=1,
        runner="tradeoff.steps.subset:run",
        settings={"data": part.facts.input("train"), "fraction": part.source.fraction, **drawn},
        labels={"dataset": part.source.dataset, **drawn},
        work=1e7 * part.distinct,
    )
