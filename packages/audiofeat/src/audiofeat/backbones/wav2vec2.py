"""wav2vec 2.0, HuBERT, WavLM and the models in their format: convolutions over the samples, then a transformer."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import parametrize

from audiofeat.backbones.backbone import Backbone
from audiofeat.front_ends.waveform import WaveformFrontEnd


class Wav2Vec2Backbone(Backbone):
    """Time masking and LayerDrop belong to pretraining, and are left out."""

    def __init__(self, model: Any, preprocessor: dict[str, Any]) -> None:
        config, encoder = model.config, model.encoder
        self._convolutions = list(zip(config.conv_kernel, config.conv_stride, strict=True))
        shortest = 2
        for kernel, stride in reversed(self._convolutions):
            shortest = (shortest - 1) * stride + kernel
        standardises = bool(preprocessor.get("do_normalize", True))
        facts = {"blocks": [config.num_attention_heads, config.hidden_act, config.do_stable_layer_norm, standardises]}
        super().__init__(WaveformFrontEnd(standardises), config.hidden_size, (shortest, math.inf), facts)
        self.sample_rate = int(preprocessor.get("sampling_rate", 16000))
        self.stem = nn.Sequential(*model.feature_extractor.conv_layers)
        self.projection, self.positions = model.feature_projection, encoder.pos_conv_embed
        if parametrize.is_parametrized(self.positions.conv):
            # Weight normalisation would be worked out again at every call, and cannot be pickled.
            old = self.positions.conv
            plain = nn.Conv1d(self.width, self.width, old.kernel_size, 1, old.padding, 1, old.groups, device="meta")
            del plain.weight  # The identity has it after the bias.
            plain.bias, plain.weight, self.positions.conv = old.bias, nn.Parameter(old.weight.detach()), plain
        # The one LayerNorm outside the blocks comes after them in the large models, and before them in the base ones.
        self.first_norm: nn.Module = nn.Identity() if config.do_stable_layer_norm else encoder.layer_norm
        self.final_norm = encoder.layer_norm if config.do_stable_layer_norm else nn.Identity()
        self.layers = encoder.layers

    def _lengths(self, samples: int) -> list[int]:
        lengths = [samples]
        for kernel, stride in self._convolutions:
            lengths.append((lengths[-1] - kernel) // stride + 1)
        return lengths[1:]

    def _grid(self, samples: int) -> tuple[int, int]:
        return 1, self._lengths(samples)[-1]

    def _stem_operations(self, samples: int) -> float:
        lengths = self._lengths(samples)
        layers = zip([*self.stem, self.positions], [*lengths, lengths[-1]], strict=True)
        return 2.0 * sum(layer.get_parameter("conv.weight").numel() * length for layer, length in layers)

    def _tokens(self, features: Tensor) -> Tensor:
        projected = self.projection(self.stem(features[:, None]).mT)
        tokens = projected[0] if isinstance(projected, tuple) else projected
        return self.first_norm(tokens + self.positions(tokens))

    def _steps(self, special_only: bool = False) -> list[Callable[[Tensor], Tensor]]:
        return [partial(layer, attention_mask=None) for layer in self.layers]


class WavLMBackbone(Wav2Vec2Backbone):
    """Every block adds the first one's relative position bias to its attention."""

    def _steps(self, special_only: bool = False) -> list[Callable[[Tensor], Tensor]]:
        return [partial(self._block, layer) for layer in self.layers]

    def _block(self, layer: nn.Module, tokens: Tensor) -> Tensor:
        # Looked up again for each block, so that a block is a function of its tokens and can be recomputed.
        first: Any = self.layers[0].attention
        bias = first.compute_bias(tokens.shape[1], tokens.shape[1]).repeat(tokens.shape[0], 1, 1)
        return layer(tokens, attention_mask=None, position_bias=bias)[0]
