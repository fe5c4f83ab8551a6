"""The ways to pre-train that the benchmark compares."""

from dataclasses import dataclass, replace
from typing import Any

from tradeoff.bench.images import IMAGE_SIZE
from tradeoff.data.augment import Augment
from tradeoff.models.backbones import Backbone, named
from tradeoff.models.methods import MethodSpec
from tradeoff.training.named_recipes import RECIPES
from tradeoff.training.optimizers import optimizers
from tradeoff.training.recipe import Recipe


@dataclass(frozen=True)
class Side:
    method: MethodSpec
    backbone: Backbone
    recipe: Recipe

    @property
    def flops_an_image(self) -> float:
        return self.recipe.flops_an_image(self.backbone, self.method.settings)


def recipe_side(name: str, on_gpu: bool, **backbone: Any) -> Side:
    """A named recipe. A GPU gets a larger batch, which is not tuned."""
    preset = RECIPES[name]
    fields: dict[str, Any] = dict(preset.fields) | ({"batch_size": 512} if on_gpu else {})
    method, network, optimizer = (dict(fields.pop(n)) for n in ("method", "backbone", "optimizer"))
    spec = MethodSpec(method.pop("name"), method)
    chosen = optimizers()[optimizer["name"]](**optimizer)
    fields |= preset.defaults(spec.settings, chosen, fields["batch_size"], IMAGE_SIZE)
    fields["augment"] = Augment(**fields["augment"])
    return Side(spec, named(**network | backbone), Recipe(**fields, seed=0, optimizer=chosen))


def fast_side(on_gpu: bool) -> Side:
    return recipe_side("fast", on_gpu, width=4.0 if on_gpu else 1.0)


def strong_side(on_gpu: bool, flops: float) -> Side:
    """With the network that a run of so many FLOPs would choose."""
    side = recipe_side("strong", on_gpu)
    sizes = (replace(side, backbone=side.backbone.sized_for(int(1.1**n))) for n in range(250))
    return next(each for n, each in enumerate(sizes) if 1.1**n * each.flops_an_image >= flops)


def released_side(on_gpu: bool) -> Side:
    """The best that `recipe: paper`'s parts were tuned to. The GPU's choice is not tuned."""
    method = MethodSpec("simclr", {"temperature": 0.12})
    if on_gpu:
        return Side(method, named("resnet18"), Recipe(512, 32, 0.3, 0.05, 0.9, 5e-4, Augment(), 0))
    recipe = Recipe(128, 24, 0.3, 0.05, 0.9, 5e-4, Augment(jitter=0.6, greyscale=0.3), 0)
    return Side(method, named("resnet_tiny"), recipe)


def lightly_side(on_gpu: bool) -> Side:
    """Its CIFAR-10 benchmark's SimCLR, at the smaller of that benchmark's batches on a CPU."""
    batch_size = 512 if on_gpu else 128
    augment = Augment()  # Unused: lightly makes its own views.
    recipe = Recipe(batch_size, 32, 0.06 * batch_size / 128, 0.0, 0.9, 5e-4, augment, 0)
    return Side(MethodSpec("simclr", {}), named("resnet18"), recipe)
