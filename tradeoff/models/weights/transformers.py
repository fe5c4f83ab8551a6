"""Models in the layout of Hugging Face's `transformers`, as the same networks in timm."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tradeoff.models.backbones.timm import Timm

if TYPE_CHECKING:
    from tradeoff.models.weights.checkpoints import Tensors

VITS = {
    (192, 12, 3): "tiny",
    (384, 12, 6): "small",
    (768, 12, 12): "base",
    (1024, 24, 16): "large",
    (1280, 32, 16): "huge",
    (1536, 40, 24): "giant",
}
"""By width, depth and heads."""
RESNETS = {(2, 2, 2, 2): 18, (3, 4, 6, 3): 50, (3, 4, 23, 3): 101, (3, 8, 36, 3): 152}
CONVNEXTS = {(96, 9): "tiny", (96, 27): "small", (128, 27): "base", (192, 27): "large"}
"""By the first stage's width and the third's depth."""

VIT_NAMES = {
    r"^embeddings\.(cls_token|class_embedding)": "cls_token",
    r"^embeddings\.register_tokens": "reg_token",
    r"^embeddings\.mask_token": "mask_token",
    r"^embeddings\.position_embedding(s|\.weight)": "pos_embed",
    r"^embeddings\.patch_embedding(s\.projection)?": "patch_embed.proj",
    r"^pre_layrnorm": "norm_pre",
    r"^(post_)?layernorm": "norm",
    r"^encoder\.layers?": "blocks",
    r"attention\.attention\.([qkv])\w+|self_attn\.([qkv])_proj": r"attn.\1\2",
    r"attention\.output\.dense|self_attn\.out_proj": "attn.proj",
    r"layernorm_before|layer_norm1": "norm1",
    r"layernorm_after|layer_norm2": "norm2",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"output\.dense|mlp\.weights_out": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
RESNET_NAMES: dict[str, Any] = {
    r"^embedder\.embedder": "layer.0",
    r"^encoder\.stages\.(\d)\.layers": lambda found: f"layer{int(found[1]) + 1}",
    r"layer\.(\d)\.convolution": lambda found: f"conv{int(found[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda found: f"bn{int(found[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
}
CONVNEXT_NAMES = {
    r"^embeddings\.patch_embeddings": "stem.0",
    r"^embeddings\.layernorm": "stem.1",
    r"^layernorm": "head.norm",
    r"^encoder\.": "",
    "downsampling_layer": "downsample",
    r"\.layers\.": ".blocks.",
    "dwconv": "conv_dw",
    "layernorm": "norm",
    "pwconv": "mlp.fc",
    "layer_scale_parameter": "gamma",
}
RENAMES = {"resnet": RESNET_NAMES, "convnext": CONVNEXT_NAMES}
BODY = re.compile(r"(vit|dinov2\w*|resnet|convnext|vision_model)\.")
"""The prefix of the backbone, in a model that has a head or a text tower as well."""


def backbone_of(config: Mapping[str, Any]) -> Timm:
    """Shapes are checked when the weights load. What they cannot show is checked here."""
    kind, config = config["model_type"], config.get("vision_config") or config
    try:
        name, arguments = _timm_model(kind, config)
    except KeyError:
        raise ValueError(
            f"this `{kind}` model has no counterpart in timm that we know. The usual sizes of ViT, "
            "DINO, MAE, DINOv2, CLIP, ResNet and ConvNeXt do. Look for it as `timm/NAME`"
        ) from None
    return Timm(f"timm/{name}", arguments=json.dumps(arguments) if arguments else None)


def _timm_model(kind: str, config: Mapping[str, Any]) -> tuple[str, dict[str, int]]:
    act = config.get("hidden_act") or {"resnet": "relu", "clip": "quick_gelu"}.get(kind, "gelu")
    if (kind, act) == ("resnet", "relu") and not any(
        "downsample" in n and config[n] for n in config
    ):
        depth = RESNETS[tuple(config["depths"])]
        return f"resnet{34 if (depth, config['layer_type']) == (50, 'basic') else depth}", {}
    if (kind, act) == ("convnext", "gelu"):
        return f"convnext_{CONVNEXTS[config['hidden_sizes'][0], config['depths'][2]]}", {}
    usual = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12}
    size = VITS[tuple(config.get(name, default) for name, default in usual.items())]
    patch, side = config.get("patch_size", 32), config.get("image_size", 224)
    own_patch = 14 if size == "huge" else 16
    name, own_patch, own_side = {
        ("vit", "gelu"): (f"patch{own_patch}_224", own_patch, 224),
        ("vit_mae", "gelu"): (f"patch{own_patch}_224", own_patch, 224),
        ("dinov2", "gelu"): ("patch14_dinov2", 14, 518),
        ("dinov2_with_registers", "gelu"): ("patch14_reg4_dinov2", 14, 518),
        ("clip", "gelu"): (f"patch{patch}_clip_{side}", patch, side),
        ("clip", "quick_gelu"): (f"patch{patch}_clip_quickgelu_{side}", patch, side),
    }[kind.removesuffix("_vision_model"), act]
    arguments = {"patch_size": patch} if patch != own_patch else {}
    return f"vit_{size}_{name}", arguments | ({"img_size": side} if side != own_side else {})


def with_timm_names(tensors: Tensors, kind: str) -> Tensors:
    import torch

    inside = {BODY.sub("", name, 1): value for name, value in tensors.items() if BODY.match(name)}
    renamed = {}
    for name, value in (inside or tensors).items():
        for pattern, replacement in RENAMES.get(kind, VIT_NAMES).items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = value
    renamed.pop("embeddings.position_ids", None)
    for name in [name for name in renamed if ".attn.q." in name]:
        parts = [renamed.pop(name.replace(".q.", f".{part}.")) for part in "qkv"]
        renamed[name.replace(".q.", ".qkv.")] = torch.cat(parts)
    for name in renamed.keys() & {"cls_token", "pos_embed"}:
        renamed[name] = renamed[name].reshape(1, -1, renamed[name].shape[-1])
    if "reg_token" in renamed:  # timm then adds positions to the patches alone.
        renamed["cls_token"] = renamed["cls_token"] + renamed["pos_embed"][:, :1]
        renamed["pos_embed"] = renamed["pos_embed"][:, 1:]
    return renamed
