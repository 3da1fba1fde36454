"""Kaldi's filter-bank features, on which the AudioSet AST was trained."""

import torch
from torch import Tensor

from audiofeat.front_ends.filters import kaldi_filters
from audiofeat.front_ends.front_end import SpectralFrontEnd
from audiofeat.front_ends.spectra import Spectra
from audiofeat.settings import FeatureSettings

# The statistics of these features over AudioSet. AST was trained on (x - mean) / (2 * deviation).
_AUDIOSET_MEAN, _AUDIOSET_DEVIATION = -4.2677393, 4.5689974


class KaldiSpectra(Spectra):
    def __init__(self, settings: FeatureSettings) -> None:
        fft_size = 1 << (settings.window_samples - 1).bit_length()
        filters = kaldi_filters(settings.bands, fft_size, settings.sample_rate, *settings.frequency_range)
        super().__init__(torch.hann_window(settings.window_samples, periodic=False), settings.frame_samples, filters)

    def forward(self, waveforms: Tensor) -> Tensor:
        # Kaldi removes the mean and applies pre-emphasis within each frame, which `torch.stft` cannot do.
        frames = waveforms.float().unfold(-1, len(self.window), self.hop)
        frames = frames - frames.mean(-1, keepdim=True)
        frames = frames.sub(torch.cat([frames[..., :1], frames[..., :-1]], -1), alpha=0.97)
        return self.band_powers(torch.fft.rfft(frames * self.window.float(), self.fft_size))

    def of_windows(self, samples: Tensor, windows: Tensor, hop: int) -> Tensor:
        if not self.can_share(windows, hop):
            return self(windows)
        frames = 1 + (windows.shape[1] - len(self.window)) // self.hop
        return self(samples[None])[0].unfold(1, frames, hop // self.hop)[:, : len(windows)].transpose(0, 1)


def natural_logs(powers: Tensor) -> Tensor:
    return powers.clamp(min=torch.finfo(torch.float32).eps).log()


class AudioSetFrontEnd(SpectralFrontEnd):
    def __init__(self) -> None:
        super().__init__(KaldiSpectra(FeatureSettings("kaldi")))

    def scaled(self, powers: Tensor) -> Tensor:
        return (natural_logs(powers) - _AUDIOSET_MEAN) / (2 * _AUDIOSET_DEVIATION)
