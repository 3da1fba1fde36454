"""PaSST, with the outputs of its authors' hear21passt package."""

from pathlib import Path

import torch
from torch import Tensor

from audiofeat.encoders.passt_weights import URLS, load_passt
from audiofeat.encoders.waveform import Waveform
from audiofeat.encoders.windowed import WindowedEncoder
from audiofeat.errors import AudioError
from audiofeat.front_ends.passt import SAMPLE_RATE, PasstMel
from audiofeat.settings import EncoderSettings

_MS = SAMPLE_RATE // 1000
_TIMESTAMP_HOP = 50 * _MS
_TIMESTAMP_WINDOWS = {
    "base": [160 * _MS],
    "base2level": [160 * _MS, 800 * _MS],
    "base2levelmel": [160 * _MS, 640 * _MS],
}
_MEL_WINDOW, _MEL_WIDTH = 60 * _MS, 128 * 6


class PasstEncoder(WindowedEncoder):
    """A window's embedding is its 527 AudioSet logits, then the mean of the special tokens."""

    sample_rate = SAMPLE_RATE
    shortest_window = 160 * _MS

    @staticmethod
    def accepts(name: str) -> bool:
        return name in URLS or Path(name).suffix.lower() in (".pt", ".pth")

    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        super().__init__(settings, device)
        if settings.patch_stride not in (None, 10):
            raise AudioError(f"PaSST's patch_stride is fixed at 10, got {settings.patch_stride}")
        self.backbone, self.head = load_passt(settings.name)
        self.log_mel = PasstMel()
        # Ten positions a second, and the last patch of a whole second does not fit: 99 positions hold 10 s.
        seconds = max(1, (self.backbone.embeddings.positions.shape[2] + 1) // 10)
        self.longest_window = seconds * SAMPLE_RATE
        # The authors' hops: 2.5 s for the 10 s model, and 10 s for the 30 s model.
        self.scene_hop = self.longest_window // (4 if seconds <= 10 else 3)
        summary = len(self.head.get_parameter("1.bias")) + self.backbone.width
        self.width = {
            "sequence": self.backbone.width,
            "scene": summary,
            "base": summary,
            "base2level": 2 * summary,
            "base2levelmel": 2 * summary + _MEL_WIDTH,
        }[settings.output]
        self._freeze("passt", self.head, self.log_mel)

    def features(self, windows: Tensor) -> Tensor:
        return self.log_mel(windows)

    def summarise(self, windows: Tensor) -> Tensor:
        pooled = super().summarise(windows)
        return torch.cat([self.head(pooled), pooled], dim=1)

    def output(self, waveform: Waveform) -> Tensor:
        if self.settings.output not in _TIMESTAMP_WINDOWS:
            return super().output(waveform)
        levels = [(self.summarise, length) for length in _TIMESTAMP_WINDOWS[self.settings.output]]
        if self.settings.output == "base2levelmel":
            levels.append((self._flat_features, _MEL_WINDOW))
        positions = self.settings.positions
        return torch.cat([self.centred(level, waveform, size, _TIMESTAMP_HOP, positions) for level, size in levels], 1)

    def _flat_features(self, windows: Tensor) -> Tensor:
        return self.features(windows).flatten(1)
