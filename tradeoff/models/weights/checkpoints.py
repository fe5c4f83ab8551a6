"""Reading a checkpoint without running any of it, and finding a backbone's weights in it."""

from __future__ import annotations

import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tradeoff.models.backbones import Backbone, named

if TYPE_CHECKING:
    from torch import Tensor

    Tensors = Mapping[str, Tensor]

RECOGNISED = "resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "resnext50_32x4d"
"""Told by their shapes. A transformer's shapes hide its number of heads and its activation."""
HEADS = re.compile(r"fc\.|head|classif|proj|pred|prototypes|decoder|mask_token|pooler|queue")
"""What may stand beside a backbone's weights without belonging to it."""
SLOW_COPIES = re.compile(r"momentum|encoder_k|key_|target|(\b|_)ema(\b|_)")
RESNET_CHILDREN = {"0": "conv1", "1": "bn1"} | {str(n + 3): f"layer{n}" for n in (1, 2, 3, 4)}
NAME_IT = "Name its backbone, as in `{source: FILE, backbone: timm/resnet50}`"


class Inert:
    """Stands in for each class or function that a checkpoint names, such as its trainer's."""

    def __init__(self, *ignored: object) -> None: ...

    def __setstate__(self, ignored: object) -> None: ...


class InertDict:
    """The same for a kind of dict, since torch's loader fills only plain ones."""

    def __new__(cls, *ignored: object) -> Any:
        return OrderedDict()


def read_tensors(path: Path) -> Tensors:
    """Every tensor in the file, named by its path through any nested dicts."""
    import safetensors.torch
    import torch
    from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        is_zip = zipfile.is_zipfile(path)
        names = get_unsafe_globals_in_checkpoint(path) if is_zip else []
        stand_ins = [(InertDict if n.lower().endswith("dict") else Inert, n) for n in names]
        with safe_globals(stand_ins):  # type: ignore[arg-type]
            return dict(_flatten(torch.load(path, "cpu", weights_only=True, mmap=is_zip)))
    except Exception:  # Junk makes an unpickler raise nearly anything.
        raise ValueError(
            f"{path} is damaged, or is no state dict that loads without running code"
        ) from None


def _flatten(value: object, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    import torch

    if isinstance(value, torch.Tensor):
        yield prefix.removesuffix("."), value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _flatten(item, f"{prefix}{name}.")


def recognise(tensors: Tensors) -> Backbone:
    for name in RECOGNISED:
        try:
            weights_for(backbone := named(f"timm/{name}"), tensors)
        except ValueError:
            continue
        return backbone
    raise ValueError(f"it holds {_some(list(tensors))}, which are no plain ResNet's. {NAME_IT}")


def weights_for(backbone: Backbone, tensors: Tensors) -> Tensors:
    """All of the backbone's weights under its own names. Any that is missing or odd is an error."""
    shapes = {name: value.shape for name, value in backbone.skeleton().state_dict().items()}
    wanted = [name for name in shapes if not name.endswith("num_batches_tracked")]
    tensors = _with_resnet_names(tensors)
    prefixes = [
        name.removesuffix(wanted[0]) for name in tensors if f".{name}".endswith(f".{wanted[0]}")
    ]
    matches = {prefix: sum(prefix + name in tensors for name in wanted) for prefix in prefixes}
    fullest = [prefix for prefix in prefixes if matches[prefix] == max(matches.values())]
    prefix = _trained_copy(fullest or [""], tensors, wanted[0])
    found = {n.removeprefix(prefix): value for n, value in tensors.items() if n.startswith(prefix)}
    problems = {
        "it lacks": [name for name in wanted if name not in found],
        "the backbone has no": [n for n in found if n not in shapes and not HEADS.match(n)],
        "the shapes differ for": [
            f"{name} ({list(found[name].shape)}, not {list(shapes[name])})"
            for name in wanted
            if name in found and found[name].shape != shapes[name]
        ],
    }
    if said := [f"{problem} {_some(names)}" for problem, names in problems.items() if names]:
        raise ValueError(f"its weights are not those of `{backbone.label}`: {'; '.join(said)}")
    return {name: found[name] for name in shapes if name in found}


def _with_resnet_names(tensors: Tensors) -> Tensors:
    """Undoes `nn.Sequential(*resnet.children())`, which numbers the layers."""
    telling = "4.0.conv1.weight"
    prefixes = [n.removesuffix(telling) for n in tensors if f".{n}".endswith(f".{telling}")]
    if not prefixes:
        return tensors
    numbered = re.compile(f"^({'|'.join(map(re.escape, prefixes))})([014-7])(?=\\.)")
    return {numbered.sub(lambda m: m[1] + RESNET_CHILDREN[m[2]], n): v for n, v in tensors.items()}


def _trained_copy(prefixes: Sequence[str], tensors: Tensors, first: str) -> str:
    """The copy that a method's authors evaluate: DINO's teacher, else the one with gradients."""
    teachers = [prefix for prefix in prefixes if "teacher" in prefix]
    best, *others = teachers or [p for p in prefixes if not SLOW_COPIES.search(p)] or prefixes
    if any(not tensors[other + first].equal(tensors[best + first]) for other in others):
        raise ValueError(f"it holds several networks, under {_some([best, *others])}. Save one")
    return best


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more if names else "no weights"
