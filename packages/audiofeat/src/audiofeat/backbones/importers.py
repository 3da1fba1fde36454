"""From the hub's AST, ViT and DINOv2 checkpoints to the weights of our backbone."""

import math
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import ASTConfig

from audiofeat.backbones.spectrogram import Pretrained

Config = dict[str, Any]
Weights = dict[str, Tensor]

# Checkpoints on disk use the names of transformers 4; a state dict of transformers 5 already has most of ours.
_RENAMES = {
    r"^(audio_spectrogram_transformer|vit|dinov2)\.": "",
    r"^encoder\.layer\.": "layers.",
    r"attention\.attention\.(q|k|v)(uery|ey|alue)": r"attention.\1_proj",
    r"attention\.output\.dense": "attention.o_proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"\.norm1\.": ".layernorm_before.",
    r"\.norm2\.": ".layernorm_after.",
    r"^layernorm\.": "final_norm.",
    r"patch_embeddings\.": "",
}
_UNUSED = ("classifier.", "pooler.", "embeddings.mask_token")
_BLOCK_OPTIONS = (
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "intermediate_size",
    "hidden_act",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    "layer_norm_eps",
    "qkv_bias",
)


def _renamed(checkpoint: Weights) -> Weights:
    weights = {}
    for name, weight in checkpoint.items():
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        if not name.startswith(_UNUSED):
            weights[name] = weight.float()
    return weights


def _block_config(config: Config) -> ASTConfig:
    return ASTConfig.from_dict(
        {name: config[name] for name in _BLOCK_OPTIONS if name in config}, attn_implementation="sdpa"
    )


def _split_positions(weights: Weights, special_names: list[str], rows: int) -> None:
    special = torch.cat([weights.pop(f"embeddings.{name}")[0] for name in special_names])
    positions = weights.pop("embeddings.position_embeddings")[0]
    weights["embeddings.special"] = special + positions[: len(special)]
    weights["embeddings.positions"] = positions[len(special) :].T.unflatten(1, (rows, -1))


def import_ast(config: Config, checkpoint: Weights) -> Pretrained:
    weights = _renamed(checkpoint)
    stride = config.get("frequency_stride", 10), config.get("time_stride", 10)
    rows = (config.get("num_mel_bins", 128) - weights["embeddings.projection.weight"].shape[2]) // stride[0] + 1
    _split_positions(weights, ["cls_token", "distillation_token"], rows)
    return Pretrained(_block_config(config), weights, stride)


def import_vit(config: Config, checkpoint: Weights) -> Pretrained:
    weights = _renamed(checkpoint)
    # A spectrogram is a grey image: the same in every colour, so the colours' filters add.
    weights["embeddings.projection.weight"] = weights["embeddings.projection.weight"].sum(1, keepdim=True)
    _split_positions(weights, ["cls_token"], math.isqrt(weights["embeddings.position_embeddings"].shape[1] - 1))
    return Pretrained(_block_config(config), weights)


def import_dinov2(config: Config, checkpoint: Weights) -> Pretrained:
    intermediate_size = int(config["hidden_size"] * config.get("mlp_ratio", 4))
    pretrained = import_vit({"layer_norm_eps": 1e-6, **config, "intermediate_size": intermediate_size}, checkpoint)
    weights = pretrained.weights
    for block in range(pretrained.config.num_hidden_layers):
        for layer_scale, projection in (("layer_scale1", "attention.o_proj"), ("layer_scale2", "mlp.fc2")):
            scale, prefix = weights.pop(f"layers.{block}.{layer_scale}.lambda1"), f"layers.{block}.{projection}"
            weights[f"{prefix}.weight"] = scale[:, None] * weights[f"{prefix}.weight"]
            weights[f"{prefix}.bias"] = scale * weights[f"{prefix}.bias"]
    return pretrained


# By the `model_type` of config.json.
IMPORTERS: dict[str, Callable[[Config, Weights], Pretrained]] = {
    "audio-spectrogram-transformer": import_ast,
    "vit": import_vit,
    "dinov2": import_dinov2,
}
