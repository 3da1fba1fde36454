"""No backbone at all: the baseline that shows what pretraining buys."""

import math

from torch import Tensor, nn

from audiofeat.backbones.backbone import Backbone
from audiofeat.front_ends.whisper import HOP, WINDOW, WhisperFrontEnd

_BANDS = 80


class NoBackbone(Backbone):
    """Its one "block" is the log-mel spectrogram itself, a frame for a token."""

    is_tunable = False

    def __init__(self) -> None:
        super().__init__(WhisperFrontEnd(_BANDS), _BANDS, (WINDOW + HOP, math.inf), {"bands": _BANDS})
        self.layers, self.final_norm = nn.ModuleList([nn.Identity()]), nn.Identity()

    def operations(self, samples: int) -> float:
        return samples / HOP * WINDOW * _BANDS

    def _grid(self, samples: int) -> tuple[int, int]:
        return 1, samples // HOP

    def _tokens(self, features: Tensor) -> Tensor:
        return features.mT
