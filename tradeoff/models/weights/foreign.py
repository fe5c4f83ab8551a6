"""A model on the Hugging Face Hub, a snapshot of one, or a checkpoint file."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tradeoff.models.backbones import Backbone, built_in, named
from tradeoff.models.backbones.timm import INSTALL, Timm
from tradeoff.models.card import Card
from tradeoff.models.weights import checkpoints, hub, transformers

if TYPE_CHECKING:
    from torch import nn

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHT_FILES = "model.safetensors", "pytorch_model.bin"
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Foreign:
    place: Path | str
    """A file, a folder, or a repository of the Hub."""
    backbone: str | None = None
    """Its name, if the user gave it."""

    def files(self) -> list[Path]:
        """Of local weights: all that they depend on."""
        found = [self._weights_file(), self._find(CONFIG), self._find(PREPROCESSOR)]
        return [path for path in found if path]

    @cached_property
    def card(self) -> Card:
        """It downloads no weights. Local ones are checked against the backbone."""
        if self.backbone not in built_in() and not find_spec("timm"):
            raise ValueError(f"it {INSTALL}")
        backbone, size, mean, std = self._described()
        if problem := backbone.problem(size):
            raise ValueError(problem)
        if isinstance(self.place, Path):
            checkpoints.weights_for(backbone, self._tensors)
        return Card(backbone, size, backbone.num_features(size), tuple(mean), tuple(std))

    def network(self) -> nn.Module:
        weights = checkpoints.weights_for(self.card.backbone, self._tensors)
        if broken := [name for name, value in weights.items() if not value.isfinite().all()]:
            raise ValueError(f"{broken[0]} holds a NaN or an infinity")
        network = self.card.backbone.build()
        network.load_state_dict({**network.state_dict(), **weights})
        return network

    def _described(self) -> tuple[Backbone, int, Any, Any]:
        """The backbone, its image size, and the mean and deviation of its input."""
        config = self._config
        if self.backbone or not config:
            backbone = self._given() if self.backbone else checkpoints.recognise(self._tensors)
            # Self-supervised code uses ImageNet's, whatever timm's default weights were given.
            is_bare = isinstance(backbone, Timm) and "." not in backbone.name
            return backbone, backbone.image_size, *(IMAGENET if is_bare else backbone.normalisation)
        if "architecture" in config:
            arguments, given = config.get("model_args"), config.get("pretrained_cfg", config)
            text = json.dumps(arguments, sort_keys=True) if arguments else None
            backbone = Timm(f"timm/{config['architecture']}", arguments=text)
            size, mean, std = (
                given.get("input_size", [None])[-1],
                given.get("mean"),
                given.get("std"),
            )
        elif "model_type" in config:
            backbone, given = transformers.backbone_of(config), self._json(PREPROCESSOR)
            size = given.get("crop_size") or given.get("size")
            size = min(size.values()) if isinstance(size, dict) else size
            mean, std = given.get("image_mean"), given.get("image_std")
            mean, std = (mean, std) if given.get("do_normalize", True) else ([0.0] * 3, [1.0] * 3)
        else:
            raise ValueError(f"its {CONFIG} names no architecture. {checkpoints.NAME_IT}")
        if problem := backbone.unknown():
            raise ValueError(problem)
        own_mean, own_std = backbone.normalisation
        size = backbone.image_size if size in (None, backbone.native_size) else size
        return backbone, size, mean or own_mean, std or own_std

    def _given(self) -> Backbone:
        name = self.backbone or ""
        if name not in built_in() and not Timm.accepts(name):
            raise ValueError(f"`{name}` is no backbone. Write `timm/NAME`, or one of {built_in()}")
        if Timm.accepts(name) and (problem := Timm(name).unknown()):
            raise ValueError(problem)
        return named(name)

    @cached_property
    def _config(self) -> dict[str, Any]:
        return self._json(CONFIG)

    @cached_property
    def _tensors(self) -> checkpoints.Tensors:
        path = self._weights_file()
        try:
            tensors = checkpoints.read_tensors(path)
        except ValueError as error:
            remedy = "Delete it, and run again" if isinstance(self.place, str) else "Save it again"
            raise ValueError(f"{error}. {remedy}") from None
        kind = None if "architecture" in self._config else self._config.get("model_type")
        return transformers.with_timm_names(tensors, kind) if kind else tensors

    def _weights_file(self) -> Path:
        if isinstance(self.place, Path) and self.place.is_file():
            return self.place
        if found := next(filter(None, map(self._find, WEIGHT_FILES)), None):
            return found
        raise ValueError(f"found no {' or '.join(WEIGHT_FILES)} there. Check the name")

    def _json(self, name: str) -> dict[str, Any]:
        path = self._find(name)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (ValueError, TypeError):
            raise ValueError(f"{path} is damaged. Delete it and fetch it again") from None

    def _find(self, name: str) -> Path | None:
        if isinstance(self.place, str):
            return hub.download(self.place, name)
        return path if (path := self.place / name).is_file() else None
