"""The spectrogram transformer: our patch embedding in front of transformers' AST blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import ASTConfig
from transformers.models.audio_spectrogram_transformer.modeling_audio_spectrogram_transformer import ASTLayer

from audiofeat.backbones.backbone import Backbone
from audiofeat.errors import AudioError
from audiofeat.front_ends.kaldi import AudioSetFrontEnd
from audiofeat.front_ends.paper import ImageFrontEnd
from audiofeat.settings import FeatureSettings

DEFAULT_STRIDE = (10, 10)


@dataclass(frozen=True)
class Pretrained:
    """What an importer makes of a checkpoint.

    Attributes:
        config: The blocks' sizes.
        weights: The state dict of a `SpectrogramBackbone`.
        grid_stride: The (frequency, time) stride at which the position grid was learned on audio. None for images.
        crop: Which time positions a shorter clip takes from an audio grid.
    """

    config: ASTConfig
    weights: dict[str, Tensor]
    grid_stride: tuple[int, int] | None = None
    crop: Literal["centre", "start"] = "centre"


class PatchEmbedding(nn.Module):
    """Features (batch, bands, frames) of any size -> tokens (batch, special + patches, width), frequency-major."""

    def __init__(self, pretrained: Pretrained, stride: tuple[int, int]) -> None:
        super().__init__()
        width, _, *patch = pretrained.weights["embeddings.projection.weight"].shape
        self.patch, self.stride = (patch[0], patch[1]), stride
        self.grid_stride, self.crop = pretrained.grid_stride, pretrained.crop
        self.projection = nn.Conv2d(1, width, self.patch, stride)
        # (special_tokens, width) with their positions added in, and (width, frequency, time).
        self.special = nn.Parameter(torch.empty(pretrained.weights["embeddings.special"].shape))
        self.positions = nn.Parameter(torch.empty(pretrained.weights["embeddings.positions"].shape))

    def grid(self, bands: int, frames: int) -> tuple[int, int]:
        """Patches along frequency and along time."""
        if bands < self.patch[0] or frames < self.patch[1]:
            raise AudioError(
                f"features of {bands} bands x {frames} frames are smaller than the backbone's patch of "
                f"{self.patch[0]} x {self.patch[1]}. Use longer segments or more bands."
            )
        return (bands - self.patch[0]) // self.stride[0] + 1, (frames - self.patch[1]) // self.stride[1] + 1

    def fitted_positions(self, rows: int, columns: int) -> Tensor:
        """(width, rows, columns). Time is cropped from an audio grid that is long enough; all else is resized."""
        positions: Tensor = self.positions
        if self.grid_stride is not None:
            learned = positions.shape[2]
            spanned = min(learned, round((columns - 1) * self.stride[1] / self.grid_stride[1]) + 1)
            first = learned // 2 - spanned // 2 if self.crop == "centre" else 0
            positions = positions[:, :, first : first + spanned]
        if positions.shape[1:] == (rows, columns):
            return positions
        mode = "bicubic" if self.grid_stride is None else "bilinear"
        return F.interpolate(positions[None].float(), (rows, columns), mode=mode)[0].to(positions.dtype)

    def forward(self, features: Tensor) -> Tensor:
        batch, bands, frames = features.shape
        positions = self.fitted_positions(*self.grid(bands, frames))
        patches = (self.projection(features[:, None]) + positions).flatten(2).mT
        return torch.cat([self.special.expand(batch, -1, -1), patches], dim=1)


class SpectrogramBackbone(Backbone):
    """An AST takes the features that it was trained on. An image model sees each segment's standardised decibels."""

    def __init__(self, pretrained: Pretrained, patch_stride: int | None = None) -> None:
        config, is_image_model = pretrained.config, pretrained.grid_stride is None
        stride = (pretrained.grid_stride or DEFAULT_STRIDE) if patch_stride is None else (patch_stride, patch_stride)
        own = FeatureSettings("paper" if is_image_model else "kaldi")
        patch_frames = pretrained.weights["embeddings.projection.weight"].shape[3]
        super().__init__(
            ImageFrontEnd() if is_image_model else AudioSetFrontEnd(),
            config.hidden_size,
            (own.window_samples + (patch_frames - 1) * own.frame_samples, math.inf),
            {"stride": stride, "blocks": [config.num_attention_heads, config.hidden_act, config.layer_norm_eps]},
        )
        # On the meta device no time, and none of the caller's random numbers, go on weights about to be replaced.
        with torch.device("meta"):
            self.embeddings = PatchEmbedding(pretrained, stride)
            self.layers = nn.ModuleList(ASTLayer(config) for _ in range(config.num_hidden_layers))
            self.final_norm = nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)
        weights = {
            name: weight.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
            for name, weight in pretrained.weights.items()
        }
        self.load_state_dict(weights, assign=True)
        self.config, self._own_features = config, own
        self.special_tokens = len(self.embeddings.special)

    def _grid(self, samples: int) -> tuple[int, int]:
        return self.embeddings.grid(self._own_features.bands, self._own_features._framing.frames(samples))

    def _stem_operations(self, samples: int) -> float:
        return 2.0 * math.prod(self._grid(samples)) * self.embeddings.projection.weight.numel()

    def _tokens(self, features: Tensor) -> Tensor:
        return self.embeddings(features)

    def _steps(self, special_only: bool = False) -> list[Callable[[Tensor], Tensor]]:
        *earlier, last = self.layers
        return [*earlier, self._last_block_for_special_tokens if special_only else last]

    def _last_block_for_special_tokens(self, tokens: Tensor) -> Tensor:
        layer: ASTLayer = self.layers[-1]  # type: ignore[assignment]
        attended = layer.attention(layer.layernorm_before(tokens), None)[0]
        special = tokens[:, : self.special_tokens] + layer.dropout(attended[:, : self.special_tokens])
        return special + layer.dropout(layer.mlp(layer.layernorm_after(special)))
