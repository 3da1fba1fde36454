"""Whisper's encoder, on the real frames alone. Its own `forward` insists on 30 s."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from audiofeat.backbones.backbone import Backbone
from audiofeat.front_ends.whisper import HOP, WINDOW, WhisperFrontEnd


class WhisperBackbone(Backbone):
    def __init__(self, encoder: Any) -> None:
        config = encoder.config
        lengths = (WINDOW + HOP, 2 * HOP * config.max_source_positions)
        facts = {"blocks": [config.encoder_attention_heads, config.activation_function]}
        super().__init__(WhisperFrontEnd(config.num_mel_bins), config.d_model, lengths, facts)
        self.stem = nn.ModuleList([encoder.conv1, encoder.conv2])
        self.positions = nn.Parameter(encoder.embed_positions.weight.detach(), requires_grad=False)
        self.layers, self.final_norm = encoder.layers, encoder.layer_norm

    def _grid(self, samples: int) -> tuple[int, int]:
        return 1, (samples // HOP + 1) // 2

    def _stem_operations(self, samples: int) -> float:
        first, second = (layer.get_parameter("weight").numel() for layer in self.stem)
        return 2.0 * (samples // HOP * first + self._grid(samples)[1] * second)

    def _tokens(self, features: Tensor) -> Tensor:
        for convolution in self.stem:
            features = F.gelu(convolution(features))
        # Contiguous, or every block's residual sum would keep the convolution's layout and be copied for each product.
        return features.mT.contiguous() + self.positions[: features.shape[2]]

    def _steps(self, special_only: bool = False) -> list[Callable[[Tensor], Tensor]]:
        return [partial(layer, attention_mask=None) for layer in self.layers]
