"""Any model of the timm library, named as `timm/MODEL`."""

from __future__ import annotations

import difflib
import inspect
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tradeoff.models.backbones import Backbone, Footprint
from tradeoff.specs import later

if TYPE_CHECKING:
    from torch import nn

USUAL_SIZE, USUAL_FLOPS = 224, 4e9
STEM = re.compile("stem|act|bn|conv")
"""How the layers before the first stage are named. `timm_network` must stand alone."""
INSTALL = 'needs timm. Install it with `pip install ".[timm]"` in the checkout'


def timm_model(name: str) -> str | None:
    """The model in `timm/MODEL`. Not timm's `hf-hub:` or `local-dir:`, which name other places."""
    found = re.fullmatch(r"timm/([\w.-]+)", name)
    return found[1] if found else None


def timm_network(card: dict[str, Any], pretrained: bool = False) -> nn.Module:
    import contextlib
    import functools
    import json
    import re

    import timm
    import torch

    name, options = card["backbone"].removeprefix("timm/"), card.get("backbone_options", {})
    arguments = json.loads(options.get("arguments", "{}")) | {"num_classes": 0}
    config, patch = timm.get_pretrained_cfg(name), re.search(r"_patch(\d+)_", name)
    network: Any = None
    # A model whose patches do not divide its own size would then refuse that size.
    if config and config.fixed_input_size and not (patch and config.input_size[-1] % int(patch[1])):
        with contextlib.suppress(TypeError):  # Only some transformers can take other sizes.
            network = timm.create_model(name, pretrained, **arguments | {"dynamic_img_size": True})
    if network is None:
        network = timm.create_model(name, pretrained, **arguments)
    if keep := options.get("keep_blocks"):
        stems = sum(bool(re.match("stem|act|bn|conv", at["module"])) for at in network.feature_info)
        has_tokens = hasattr(network, "num_prefix_tokens")  # Its norm and pooling fit any block.
        network.prune_intermediate_layers([stems + keep - 1], not has_tokens, not has_tokens)
        network.feature_info = network.feature_info[: stems + keep]
        if not has_tokens:
            sides = (1, 2) if getattr(network, "output_fmt", "") == "NHWC" else (2, 3)
            network.forward_head = functools.partial(torch.mean, dim=sides)
    return network


@dataclass(frozen=True)
class Timm(Backbone):
    arguments: str | None = later(None)
    """JSON of what a published model passes to its architecture, such as another patch size."""

    @classmethod
    def accepts(cls, name: str) -> bool:
        return timm_model(name) is not None

    def build(self) -> nn.Module:
        return timm_network({"backbone": self.name, "backbone_options": self.options})

    def loader(self) -> Callable[..., nn.Module]:
        return timm_network

    def forward_flops(self, image_size: int) -> float:
        """Counted. A finished sweep can be read without timm, and then a guess stands in."""
        if self.problem(image_size):
            return USUAL_FLOPS * (image_size / USUAL_SIZE) ** 2
        return _count_flops(self, image_size)

    def footprint(self, image_size: int) -> Footprint:
        if self.problem(image_size):
            return super().footprint(image_size // 4)  # Its stem would shrink the image so.
        return _count_values(self, image_size)

    @property
    def num_blocks(self) -> int:
        if not hasattr(self._network, "prune_intermediate_layers"):
            return 0
        return sum(not STEM.match(at["module"]) for at in self._network.feature_info)

    def blocks(self) -> list[list[str]]:
        """timm's own coarse groups: stages, or a transformer's blocks."""
        from timm.models import group_parameters

        network = self._network
        groups = list(group_parameters(network, network.group_matcher(coarse=True)).values())
        sizes = dict(network.named_parameters())
        if len(groups) > 1 and all(sizes[name].ndim < 2 for name in groups[-1]):
            groups[-2:] = [groups[-2] + groups[-1]]  # A last norm is no block of its own.
        return groups

    def stages(self, network: nn.Module) -> dict[str, str | int]:
        """A plain transformer's blocks, or else the stages, of which the stem may be the 0th."""
        if not hasattr(network, "forward_intermediates"):
            return {}
        layers: Any = network.feature_info
        if len({layer["reduction"] for layer in layers}) == 1 and hasattr(network, "blocks"):
            return {f"block{n + 1}": n for n in range(len(network.get_submodule("blocks")))}  # type: ignore[arg-type]
        first = 0 if len(layers) > 4 or layers[0]["reduction"] == 2 else 1
        return {f"stage{n + first}": n for n in range(len(layers))}

    def readouts(self, network: nn.Module) -> list[list[str]]:
        """Of a transformer: the mean patch and any class token, at each quarter of its depth."""
        names = list(self.stages(network))
        if not names or not names[0].startswith("block"):
            return super().readouts(network)
        reads = inspect.signature(network.forward_intermediates).parameters  # type: ignore[arg-type]
        tokens = "return_prefix_tokens" in reads and getattr(network, "cls_token", None) is not None
        early, middle, late, last = (names[max(0, len(names) * n // 4 - 1)] for n in (1, 2, 3, 4))
        half, most = ([name, *[f"{name}:class"] * tokens] for name in (middle, late))
        top = ["output", last]
        listed = [[*most, *top], ["output"], top, [*half, *most, *top], [*half, *most]]
        return [list(dict.fromkeys(r)) for r in (*listed, [f"{late}:2x2"], [f"{early}:2x2"])]

    def config(
        self, image_size: int, mean: Sequence[float], std: Sequence[float], stretch: bool
    ) -> dict[str, Any]:
        """The `config.json` from which timm builds the network, and a transform of its input."""
        network = replace(self, keep_blocks=None)._network
        fields = {n: v for n, v in network.pretrained_cfg.items() if n not in ("url", "hf_hub_id")}
        arguments = json.loads(self.arguments or "{}")
        if fields.get("fixed_input_size"):  # Or timm would build it for the size that it is fed.
            arguments.setdefault("img_size", fields["input_size"][1:])
        if getattr(network, "dynamic_img_size", False):
            arguments["dynamic_img_size"] = True
        if self.keep_blocks:  # Only plain transformers take this.
            arguments["depth"] = self.keep_blocks
        fields |= {"mean": mean, "std": std, "interpolation": "bilinear", "fixed_input_size": False}
        fields |= dict.fromkeys(("input_size", "test_input_size"), (3, image_size, image_size))
        fields |= dict.fromkeys(("crop_pct", "test_crop_pct"), 1.0)
        return {
            "architecture": fields["architecture"],
            "num_classes": 0,
            "model_args": arguments,
            "pretrained_cfg": fields | {"crop_mode": "squash" if stretch else "center"},
        }

    def problem(self, image_size: int) -> str | None:
        return self.unknown() or _refusal(self, image_size)

    def unknown(self) -> str | None:
        """Why timm cannot build it."""
        if not find_spec("timm"):
            return f"`{self.name}` {INSTALL}"
        import timm

        model = self.name.removeprefix("timm/")
        published = _published()
        if model in published or ("." not in model and timm.is_model(model)):
            # These would have timm load weights from wherever a stranger's file says.
            odd = re.search(r'"(pretrained|checkpoint_path|cache_dir)\w*"', self.arguments or "")
            return f"{odd[0]} is no argument of an architecture" if odd else None
        near = difflib.get_close_matches(model, published, n=3, cutoff=0.5)
        guess = "Did you mean " + " or ".join(f"`timm/{name}`" for name in near) + "? " * bool(near)
        return f"timm has no `{model}`. {guess if near else ''}`timm.list_pretrained()` lists them"

    @property
    def native_size(self) -> int:
        return USUAL_SIZE if self.unknown() else self._network.pretrained_cfg["input_size"][-1]

    @property
    def image_size(self) -> int:
        """Its own, but 224 for a model that takes that too: DINOv2's own 518 costs 7 times more."""
        smaller = self.native_size > USUAL_SIZE and not self.problem(USUAL_SIZE)
        return USUAL_SIZE if smaller else self.native_size

    @property
    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        config = self._network.pretrained_cfg
        return tuple(config["mean"]), tuple(config["std"])

    @property
    def _network(self) -> Any:
        return self.skeleton()


@cache
def _refusal(backbone: Timm, image_size: int) -> str | None:
    name = backbone.label
    try:
        _count_flops(backbone, image_size)
    except (AssertionError, RuntimeError) as error:
        sides = getattr(getattr(backbone.skeleton(), "patch_embed", None), "patch_size", 1)
        patch = sides if isinstance(sides, int) else sides[0]
        if not image_size % patch:
            reason = (str(error) or "its size is fixed").splitlines()[0]
            return f"`{name}` cannot take {image_size}-pixel images: {reason}"
        below = max(patch, image_size - image_size % patch)
        return (
            f"`{name}` cuts images into patches of {patch} pixels, which do not divide "
            f"{image_size}. Use {below} or {below + patch}"
        )
    return None


@cache
def _count_values(backbone: Timm, image_size: int) -> Footprint:
    import torch

    from tradeoff.models.activations import output_sizes

    network, image = backbone.skeleton(), torch.empty(1, 3, image_size, image_size, device="meta")
    with torch.device("meta"):
        return Footprint(
            sum(map(torch.numel, network.parameters())), sum(output_sizes(network, image))
        )


@cache
def _count_flops(backbone: Timm, image_size: int) -> float:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    network = backbone.skeleton()
    with FlopCounterMode(display=False) as counter, torch.device("meta"):
        if network(torch.empty(1, 3, image_size, image_size)).ndim != 2:
            raise RuntimeError("its output is not pooled")
    return float(counter.get_total_flops())


@cache
def _published() -> list[str]:
    """Planning asks for this at every step, and timm sorts its whole registry each time."""
    import timm

    return timm.list_pretrained()
