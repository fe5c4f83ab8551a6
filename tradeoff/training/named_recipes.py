"""The named recipes. A key holds what a recipe resolves to, never its name."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tradeoff.models.methods.base import MethodSettings
from tradeoff.training.optimizers import Optimizer

SMALLEST_VIEW = 16


@dataclass(frozen=True)
class NamedRecipe:
    """Defaults for `pretrain`."""

    fields: Mapping[str, Any]
    """As a sweep file would write them."""
    rates: Mapping[str, float] = field(default_factory=dict)
    """`learning_rate`, `momentum` and `weight_decay`, which hold for its own optimiser alone."""
    warmup: float | None = None
    steps: int | None = None
    """When the sweep gives neither `steps` nor `epochs`."""
    views: int | None = None
    """For the methods that take more than two."""
    view_share: float = 1.0
    """A view's side, as a share of `image_size`."""
    train_blocks: int | None = None
    """When there is an `init`."""

    def defaults(
        self, method: MethodSettings, optimizer: Optimizer, batch_size: int, image_size: int
    ) -> dict[str, Any]:
        """The fields of a Recipe whose defaults follow from other choices."""
        return {
            "learning_rate": optimizer.default_rate(method.learning_rate, batch_size),
            "warmup": method.warmup if self.warmup is None else self.warmup,
            "momentum": 0.9,
            "weight_decay": optimizer.weight_decay,
            **(self.rates if optimizer.name == self.fields["optimizer"]["name"] else {}),
            "image_size": image_size,
            "views": self.views if method.takes_more_views else None,
            "view_size": max(min(image_size, SMALLEST_VIEW), round(self.view_share * image_size)),
        }


FAST = NamedRecipe(
    fields={
        "method": {"name": "simclr", "temperature": 0.12, "decoupled": True, "one_pass": True}
        | {"head": "none"},
        "backbone": {"name": "convnet"},
        "optimizer": {"name": "muon"},
        "batch_size": 64,
        "decay": "linear",
        "augment": {"crop_area": (0.2, 1.0), "jitter": 0.6, "greyscale": 0.3},
    },
    rates={"learning_rate": 0.05, "weight_decay": 0.02},
    warmup=0.05,
    steps=2000,
    views=4,
    view_share=0.5,
)
RECIPES = {
    "paper": NamedRecipe({"method": {"name": "moco_v2"}, "optimizer": {"name": "sgd"}}),
    "fast": FAST,
    "strong": replace(
        FAST,
        fields={
            **FAST.fields,
            "backbone": {"name": "patchnet"},
            "batch_size": 128,
            "augment": FAST.fields["augment"] | {"flip": 0.0},
        },
        views=3,
        view_share=0.625,
    ),
    "adapt": NamedRecipe(
        fields={
            "method": {"name": "simclr", "temperature": 0.2, "decoupled": True, "one_pass": True}
            | {"head": "none"},
            "optimizer": {"name": "adamw"},
            "batch_size": 64,
            "crop_from": "stored",
            "augment": {"crop_area": (0.3, 1.0), "brightness": 0.2, "contrast": 0.2}
            | {"saturation": 0.2, "hue": 0.02, "greyscale": 0.0},
        },
        rates={"learning_rate": 3e-3},
        warmup=0.05,
        steps=300,
        train_blocks=2,
    ),
}
