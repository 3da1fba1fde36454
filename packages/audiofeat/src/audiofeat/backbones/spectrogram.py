"""The one spectrogram transformer: our patch embedding in front of transformers' AST blocks."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.models.audio_spectrogram_transformer.modeling_audio_spectrogram_transformer import (
    ASTConfig,
    ASTLayer,
)

from audiofeat.errors import AudioError

DEFAULT_STRIDE = (10, 10)


@dataclass(frozen=True)
class Pretrained:
    """What an importer makes of a checkpoint.

    Attributes:
        config: The blocks' sizes.
        weights: The state dict of a `Backbone`.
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

    def forward(self, features: Tensor, patchout: float = 0.0) -> Tensor:
        batch, bands, frames = features.shape
        positions = self.fitted_positions(*self.grid(bands, frames))
        patches = (self.projection(features[:, None]) + positions).flatten(2).mT
        if patchout and self.training:
            count = max(1, round(patches.shape[1] * (1 - patchout)))
            kept = torch.rand(patches.shape[:2], device=patches.device).topk(count).indices.sort().values
            patches = patches.take_along_dim(kept[..., None], dim=1)
        return torch.cat([self.special.expand(batch, -1, -1), patches], dim=1)


class Backbone(nn.Module):
    """A pretrained transformer for spectrograms of any size. `load_backbone` makes one.

    Attributes:
        layers: The blocks, each transformers' `ASTLayer`.
        final_norm: The checkpoint's last LayerNorm, which `forward` leaves to the caller.
        width: Features per token.
        special_tokens: How many tokens (class, and distillation if any) come before the patches.
        gradient_checkpointing: Set it to recompute each block in the backward pass, which saves memory.
    """

    def __init__(self, pretrained: Pretrained, patch_stride: int | None = None) -> None:
        super().__init__()
        config = pretrained.config
        config._attn_implementation = "sdpa"
        stride = (pretrained.grid_stride or DEFAULT_STRIDE) if patch_stride is None else (patch_stride, patch_stride)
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
        self.config = config
        self.width: int = config.hidden_size
        self.special_tokens: int = len(self.embeddings.special)
        self.gradient_checkpointing = False

    def forward(self, features: Tensor, *, patchout: float = 0.0, special_only: bool = False) -> Tensor:
        """Features (batch, bands, frames) -> tokens (batch, N, width), special ones first, before `final_norm`.

        Args:
            features: Normalised log-mel features.
            patchout: The share of each item's patches that is dropped at random, in training mode only.
            special_only: Return (batch, special_tokens, width), and run the last block's MLP on those tokens alone.
                That block's sublayers are then called one by one, so hooks on the block itself do not run.
        """
        if not 0 <= patchout < 1:
            raise AudioError(f"patchout must be at least 0 and below 1, got {patchout}")
        tokens = self.embeddings(features, patchout)
        for index, layer in enumerate(self.layers):
            block = self._last_block_for_special_tokens if special_only and index == len(self.layers) - 1 else layer
            if self.gradient_checkpointing and torch.is_grad_enabled():
                tokens = checkpoint(block, tokens, use_reentrant=False)
            else:
                tokens = block(tokens)
        return tokens

    def _last_block_for_special_tokens(self, tokens: Tensor) -> Tensor:
        layer: ASTLayer = self.layers[-1]  # type: ignore[assignment]
        attended = layer.attention(layer.layernorm_before(tokens), None)[0]
        special = tokens[:, : self.special_tokens] + layer.dropout(attended[:, : self.special_tokens])
        return special + layer.dropout(layer.mlp(layer.layernorm_after(special)))
