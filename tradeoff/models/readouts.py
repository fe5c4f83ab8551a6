"""Readouts: what a probe reads of an encoder, as one or more parts side by side.

A part is `output`, a stage pooled whole (`stage3`), a stage pooled on a grid (`stage3:2x2`), or
the class token of a transformer's block (`block9:class`). A readout's name joins its parts by `+`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tradeoff.models.encoder import Encoder

OUTPUT = "output"


def read_parts(
    network: Any, images: Tensor, parts: list[str], stages: dict[str, Any]
) -> list[Tensor]:
    """Each part as [B, width], from one forward pass. `stages` says where each stage is."""
    names = [name for name in stages if any(part.split(":")[0] == name for part in parts)]
    found: dict[str, Any] = {}
    if names and isinstance(stages[names[0]], int):
        tokens = {"return_prefix_tokens": True} if any(":class" in part for part in parts) else {}
        indices = [stages[name] for name in names]
        # Most models stop early only if asked, but Hiera does unless it is told not to.
        ends = {"stop_early": "output" not in parts, "intermediates_only": "output" not in parts}
        result = network.forward_intermediates(images, indices=indices, **ends, **tokens)
        last, maps = result if "output" in parts else (None, result)
        found = dict(zip(names, maps, strict=True))
        output = None if last is None else network.forward_head(last)
    else:
        hooks = [
            network.get_submodule(stages[name]).register_forward_hook(
                lambda module, inputs, result, name=name: found.update({name: result})
            )
            for name in names
        ]
        try:
            output = network(images)
        finally:
            for hook in hooks:
                hook.remove()
        for name in set(names) - found.keys():
            found[name] = network.get_submodule(stages[name])(images)

    def read(part: str) -> Tensor:
        name, _, how = part.partition(":")
        if name == "output" and output is not None:
            return output
        grid, token = found[name] if isinstance(found[name], tuple) else (found[name], None)
        if token is not None and how == "class":
            return token[:, 0]
        return nn.functional.adaptive_avg_pool2d(grid, int(how.split("x")[0] or 1)).flatten(1)

    return [read(part) for part in parts]


class Reader(nn.Module):
    """Maps normalised images to some parts of an encoder, side by side."""

    def __init__(self, encoder: Encoder, parts: Sequence[str]) -> None:
        super().__init__()
        self.network, self.stages, self.parts = encoder.backbone, encoder.stages, list(parts)

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat(read_parts(self.network, images, self.parts, self.stages), dim=1)


@torch.no_grad()
def plan_readouts(encoder: Encoder, extra_width: int) -> tuple[dict[str, int], list[list[str]]]:
    """The width of each part, and the readouts that fit in `extra_width` besides the output."""
    kept, readouts = {OUTPUT: encoder.num_features}, list[list[str]]()
    wanted = encoder.card.backbone.readouts(encoder.backbone) if extra_width else []
    if parts := list(dict.fromkeys(part for readout in wanted for part in readout)):
        image = torch.zeros(1, 3, encoder.image_size, encoder.image_size)
        found = read_parts(encoder.backbone.eval(), image, parts, encoder.stages)
        widths = {part: values.shape[1] for part, values in zip(parts, found, strict=True)}
    for readout in wanted:
        more = kept | {part: widths[part] for part in readout}
        if sum(more.values()) <= kept[OUTPUT] + extra_width and readout not in readouts:
            kept, readouts = more, [*readouts, readout]
    return kept, readouts or [[OUTPUT]]
