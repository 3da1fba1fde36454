"""From a name to its backbone. A new kind is a module, and a line in `FAMILIES`."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

from audiofeat.audio.files import StrPath
from audiofeat.backbones import hub
from audiofeat.backbones.backbone import Backbone
from audiofeat.backbones.names import NO_BACKBONE, backbone_names, is_onnx
from audiofeat.backbones.onnx_model import OnnxBackbone
from audiofeat.backbones.untrained import NoBackbone
from audiofeat.backbones.wav2vec2 import Wav2Vec2Backbone, WavLMBackbone
from audiofeat.backbones.whisper import WhisperBackbone
from audiofeat.errors import AudioError, WeightsError, misfit

Config = dict[str, Any]

_KNOWN_BACKBONES = ("MIT/ast-finetuned-audioset-10-10-0.4593", "openai/whisper-tiny", "facebook/dinov2-small")


def _spectrogram(source: str, config: Config, patch_stride: int | None) -> Backbone:
    # Only these need transformers' AST, which is slow to import.
    from audiofeat.backbones.importers import IMPORTERS
    from audiofeat.backbones.spectrogram import SpectrogramBackbone

    if config.get("use_swiglu_ffn"):
        raise AudioError("this DINOv2 has SwiGLU blocks, which AST's blocks cannot hold")
    model = hub.pretrained(source, unused=("pooler.", "embeddings.mask_token"))
    return SpectrogramBackbone(IMPORTERS[config["model_type"]](config, model.state_dict()), patch_stride)


def _whisper(source: str, config: Config, patch_stride: int | None) -> Backbone:
    return WhisperBackbone(hub.pretrained(source, unused=("decoder.",)).encoder)


def _wav2vec2(kind: type[Wav2Vec2Backbone], source: str, config: Config, patch_stride: int | None) -> Backbone:
    model = hub.pretrained(source, unused=("masked_spec_embed", "adapter."))
    return kind(model, hub.read_json(source, "preprocessor_config.json") or {})


# By the `model_type` of config.json.
FAMILIES: dict[str, Callable[[str, Config, int | None], Backbone]] = {
    "audio-spectrogram-transformer": _spectrogram,
    "vit": _spectrogram,
    "dinov2": _spectrogram,
    "whisper": _whisper,
    "wav2vec2": partial(_wav2vec2, Wav2Vec2Backbone),
    "hubert": partial(_wav2vec2, Wav2Vec2Backbone),
    "wavlm": partial(_wav2vec2, WavLMBackbone),
}


def load_backbone(name_or_folder: StrPath, *, patch_stride: int | None = None) -> Backbone:
    """An AST, ViT, DINOv2, Whisper, wav2vec 2.0, HuBERT or WavLM, in float32 and in training mode like any new module.

    A checkpoint that lacks a weight is refused, and so is a DINOv2 with SwiGLU blocks or registers. An AST's position
    grid is cropped about its centre in time, or stretched for a longer clip. An image model's is resized, its patch
    filters are summed over colour, and it sees each segment's top 80 dB, standardised.

    An ONNX model takes floats (batch, samples) or (samples,), with or without an axis for one channel, and gives
    (batch, width) or (batch, time, width). State its `rate` unless its metadata has `sample_rate` or `sampling_rate`,
    or it has Perch 2's signature. State its `output` unless it has only one, or one named `embedding`, `embeddings` or
    `last_hidden_state`; write `_` for a `:` in that name. State its `samples` if it needs a length that it does not
    declare. It runs on torch's number of threads, and on a GPU if the samples are there and onnxruntime can use it.

    Args:
        name_or_folder: A name on the Hugging Face hub, or a folder with config.json and the weights. With ":2" after
            it, only the first two blocks are kept. "none" is a log-mel spectrogram with no model behind it. An ONNX
            file is a frozen model from samples to embeddings, such as "model.onnx:rate=32000,output=embedding".
        patch_stride: For a model with patches, the bands and frames from one to the next. By default an AST's own,
            and 10 for image models.
    """
    if patch_stride is not None and patch_stride < 1:
        raise AudioError(f"patch_stride must be at least 1, got {patch_stride}")
    (source, blocks), *others = backbone_names(name_or_folder)
    if others:
        raise AudioError(f'"{name_or_folder}" names several backbones. Load each of `backbone_names` in turn.')
    backbone: Backbone
    if source == NO_BACKBONE:
        backbone = NoBackbone()
    else:
        backbone = OnnxBackbone(source) if is_onnx(source) else _pretrained(source, patch_stride)
    if blocks is not None:
        if blocks > len(backbone.layers):
            raise AudioError(f'"{source}" has {len(backbone.layers)} blocks, so it cannot be cut to {blocks}.')
        del backbone.layers[blocks:]
    return backbone.train()


def _pretrained(source: str, patch_stride: int | None) -> Backbone:
    # Importing transformers makes many objects and little garbage. Searching them costs a tenth of the start-up.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        if (config := hub.read_json(source, "config.json")) is None:
            raise AudioError("it has no config.json")
        if (model_type := str(config.get("model_type"))) not in FAMILIES:
            raise AudioError(f"its model_type is {model_type}, not one of {', '.join(FAMILIES)}")
        try:
            return FAMILIES[model_type](source, config, patch_stride)
        except (LookupError, RuntimeError, TypeError) as error:
            raise AudioError(f"its weights do not fit its config.json ({misfit(error)})") from error
    except AudioError as error:
        others = ", ".join(name for name in _KNOWN_BACKBONES if name != source)
        instead = "connect once" if isinstance(error, hub.NoNetworkError) else f"one of {others}"
        raise WeightsError(
            f'cannot load the backbone "{source}": {error}. '
            f"Give a folder with config.json and model.safetensors, or {instead}."
        ) from error
    finally:
        if was_collecting:
            gc.enable()
