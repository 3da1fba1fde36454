"""Generated checkpoints, for tests that should download nothing."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from audiofeat.audio.files import StrPath

__all__ = ["write_tiny_backbone", "write_tiny_onnx", "write_tiny_passt", "write_tiny_whisper"]


def _random_layers(shapes: dict[str, tuple[int, ...]], generator: torch.Generator) -> dict[str, torch.Tensor]:
    weights = {}
    for name, shape in shapes.items():
        noise = torch.randn(shape, generator=generator)
        # Scaled by fan-in, so that the special tokens depend strongly on the input and a probe can learn from them.
        weights[f"{name}.weight"] = 1 + 0.02 * noise if len(shape) == 1 else noise / noise[0].numel() ** 0.5
        weights[f"{name}.bias"] = 0.02 * torch.randn(shape[0], generator=generator)
    return weights


def write_tiny_backbone(folder: StrPath, *, width: int = 32, blocks: int = 2, seed: int = 0) -> Path:
    """Write an AST of random weights, with the files and tensor names of the hub's AudioSet checkpoint.

    The global random state is left alone. Heads are 16 wide, or 64 from a width of 384, so 768 x 12 is AST-base.
    """
    head_width = 64 if width >= 384 else 16
    config = {
        "architectures": ["ASTForAudioClassification"],
        "model_type": "audio-spectrogram-transformer",
        "hidden_size": width,
        "num_hidden_layers": blocks,
        "num_attention_heads": width // head_width if width % head_width == 0 else 1,
        "intermediate_size": 4 * width,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-12,
        "qkv_bias": True,
        "patch_size": 16,
        "frequency_stride": 10,
        "time_stride": 10,
        "num_mel_bins": 128,
        "max_length": 1024,
        "id2label": {str(label): f"LABEL_{label}" for label in range(527)},
    }
    body = "audio_spectrogram_transformer"
    layers: dict[str, tuple[int, ...]] = {f"{body}.embeddings.patch_embeddings.projection": (width, 1, 16, 16)}
    for block in range(blocks):
        prefix = f"{body}.encoder.layer.{block}"
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{prefix}.attention.{name}"] = (width, width)
        layers[f"{prefix}.intermediate.dense"] = (4 * width, width)
        layers[f"{prefix}.output.dense"] = (width, 4 * width)
        layers[f"{prefix}.layernorm_before"] = layers[f"{prefix}.layernorm_after"] = (width,)
    layers |= {f"{body}.layernorm": (width,), "classifier.layernorm": (width,), "classifier.dense": (527, width)}

    generator = torch.Generator().manual_seed(seed)
    weights = {
        f"{body}.embeddings.{name}": 0.1 * torch.randn(1, tokens, width, generator=generator)
        for name, tokens in (("cls_token", 1), ("distillation_token", 1), ("position_embeddings", 12 * 101 + 2))
    }
    return _write_checkpoint(folder, config, weights | _random_layers(layers, generator))


def _write_checkpoint(folder: StrPath, config: dict[str, Any], weights: dict[str, torch.Tensor]) -> Path:
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
    safetensors.torch.save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def write_tiny_passt(
    path: StrPath, *, width: int = 32, blocks: int = 2, time_positions: int = 99, seed: int = 0
) -> Path:
    """Write a `.pt` file of random weights with PaSST's tensor names. The 30 s model has 300 time positions."""
    layers: dict[str, tuple[int, ...]] = {"patch_embed.proj": (width, 1, 16, 16), "norm": (width,)}
    layers |= {"head.0": (width,), "head.1": (527, width), "head_dist": (527, width)}
    for block in range(blocks):
        layers |= {
            f"blocks.{block}.norm1": (width,),
            f"blocks.{block}.attn.qkv": (3 * width, width),
            f"blocks.{block}.attn.proj": (width, width),
            f"blocks.{block}.norm2": (width,),
            f"blocks.{block}.mlp.fc1": (4 * width, width),
            f"blocks.{block}.mlp.fc2": (width, 4 * width),
        }
    tables = {
        "cls_token": (1, 1, width),
        "dist_token": (1, 1, width),
        "new_pos_embed": (1, 2, width),
        "freq_new_pos_embed": (1, width, 12, 1),
        "time_new_pos_embed": (1, width, 1, time_positions),
    }
    generator = torch.Generator().manual_seed(seed)
    weights = {name: 0.1 * torch.randn(shape, generator=generator) for name, shape in tables.items()}
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(weights | _random_layers(layers, generator), path)
    return path


def write_tiny_whisper(folder: StrPath, *, width: int = 32, blocks: int = 2, seed: int = 0) -> Path:
    """Write a Whisper encoder of random weights, with the files and tensor names of the hub's. It has no decoder."""
    heads = max(1, width // 16)
    config = {"model_type": "whisper", "d_model": width, "encoder_layers": blocks, "encoder_ffn_dim": 4 * width}
    config |= {"encoder_attention_heads": heads, "decoder_attention_heads": heads, "decoder_layers": 0}
    config |= {"vocab_size": 4} | {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
    layers: dict[str, tuple[int, ...]] = {"conv1": (width, 80, 3), "conv2": (width, width, 3), "layer_norm": (width,)}
    for block in range(blocks):
        shapes = {f"self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
        shapes |= {"fc1": (4 * width, width), "fc2": (width, 4 * width)}
        layers |= {f"layers.{block}.{name}": shape for name, shape in shapes.items()}
        layers |= {f"layers.{block}.{name}_layer_norm": (width,) for name in ("self_attn", "final")}
    generator = torch.Generator().manual_seed(seed)
    weights = {name: each for name, each in _random_layers(layers, generator).items() if "k_proj.bias" not in name}
    weights["embed_positions.weight"] = 0.1 * torch.randn(1500, width, generator=generator)
    return _write_checkpoint(folder, config, {f"model.encoder.{name}": each for name, each in weights.items()})


def write_tiny_onnx(path: StrPath, *, seed: int = 0) -> Path:
    """Write an ONNX model of random weights with Perch 2's signature. Its embedding tells pitches apart.

    `inputs` is (batch, 160000), and among its outputs `embedding` is (batch, 1536).
    """
    import onnx
    import onnx.parser

    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        tiny (float[batch, 160000] inputs) => (float[batch, 500, 64] spectrogram, float[batch, 1536] embedding)
        <int64[3] shape = {0, 500, 320}, float floor = {0.0001}> {
            frames = Reshape(inputs, shape)
            bands = MatMul(frames, filters)
            squares = Mul(bands, bands)
            power = Add(squares, floor)
            spectrogram = Log(power)
            mean = ReduceMean<axes = [1], keepdims = 0>(spectrogram)
            embedding = MatMul(mean, projection)
        }""")
    filters = np.hanning(320)[:, None] * np.cos(np.outer(np.arange(320), np.geomspace(0.02, 3, 64)))
    weights = {"filters": filters, "projection": np.random.default_rng(seed).normal(0, 1 / 8, (64, 1536))}
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path
