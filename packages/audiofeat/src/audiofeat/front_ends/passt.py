"""PaSST's log-mel features."""

import torch
from torch import Tensor, nn

from audiofeat.front_ends.filters import BandPowers, kaldi_filters

SAMPLE_RATE = 32000


class PasstMel(nn.Module):
    """Waveforms (batch, samples) at 32 kHz -> normalised log-mel features (batch, 128, frames), a frame every 10 ms."""

    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(800, periodic=False), persistent=False)
        self.band_powers = BandPowers(kaldi_filters(128, 1024, SAMPLE_RATE, 0, 15000))

    def forward(self, waveforms: Tensor) -> Tensor:
        emphasised = waveforms[:, 1:] - 0.97 * waveforms[:, :-1]
        spectrum = torch.stft(emphasised, 1024, 320, 800, self.window, return_complex=True).mT
        return ((self.band_powers(spectrum) + 1e-5).log() + 4.5) / 5
